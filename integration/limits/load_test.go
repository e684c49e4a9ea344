//go:build linux

package limits

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// costlyGuard spends most of what one expression may, in time and in memory.
const costlyGuard = `lists.range(1200).map(i, lists.range(1000).map(j, i + j)).size() > 0`

const neighbours = `
fsm:
  name: costly
  initialState: weigh
  states:
    weigh: { transitions: [{ toState: done, guards: ["` + costlyGuard + `"] }] }
    done: { terminal: true }
---
fsm:
  name: costly-later
  initialState: nap
  states:
    nap: { transitions: [{ toState: weigh, after: 2s }] }
    weigh: { transitions: [{ toState: done, guards: ["` + costlyGuard + `"] }] }
    done: { terminal: true }
---
fsm:
  name: nap
  initialState: nap
  states:
    nap: { transitions: [{ toState: done, after: 2s }] }
    done: { terminal: true, output: awake }
---
fsm:
  name: echo
  initialState: listen
  context: { words: { type: list }, over: { type: bool } }
  states:
    listen:
      requires: [{ name: words, from: event, required: false }, { name: over, from: event }]
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ input }}{{ context.words }}" }
---
fsm:
  name: unserved
  initialState: call
  states:
    call: { call: nobody, transitions: [{ toState: done }] }
    done: { terminal: true }
`

// scene is a mesh with the neighbours.
type scene struct {
	*client.Client
	t           testing.TB
	ctx         context.Context
	js          jetstream.JetStream
	coordinator *rig.Process
}

func newScene(t testing.TB, yaml string) *scene {
	m := unsynced(t)
	s := &scene{t: t, coordinator: coordinator(t, m, define(t, yaml)), js: jetStream(t, m)}
	s.ctx, s.Client = m.Client()
	return s
}

func (s *scene) send(subject, body string) {
	s.t.Helper()
	_, err := s.js.Publish(s.ctx, subject, []byte(body))
	check(s.t, err)
}

// flood queues n starts, with the ids that a format gives, or with none.
func (s *scene) flood(machine, idFormat string, n int) {
	s.t.Helper()
	for i := range n {
		id := idFormat
		if id != "" {
			id = fmt.Sprintf(idFormat, i)
		}
		if i%1000 == 999 || i == n-1 {
			s.send(ns.Input(machine, id), id)
		} else {
			check(s.t, s.js.Conn().Publish(ns.Input(machine, id), []byte(id)))
		}
	}
}

func (s *scene) wantOutput(id, want string) {
	s.t.Helper()
	rig.Await(s.t, "run "+id, func() bool {
		_, err := s.Show(s.ctx, id)
		return err == nil
	})
	run, err := s.Wait(s.ctx, id)
	check(s.t, err)
	if run.Output == nil || *run.Output != want {
		s.t.Fatalf("want the output %q, got %s", want, schemas.JSON(run))
	}
}

// passBy takes a run from its start to its end through the inbox.
func (s *scene) passBy(id string) {
	s.t.Helper()
	s.send(ns.Input("echo", id), id)
	s.send(ns.Answer(id, "words"), "hello")
	s.send(ns.Answer(id, "over"), "yes")
	s.wantOutput(id, id+`["hello"]`)
}

func (s *scene) count(filter client.Filter) (n int) {
	s.t.Helper()
	for _, err := range s.List(s.ctx, filter) {
		check(s.t, err)
		n++
	}
	return n
}

// queued counts the calls that wait for a worker.
func (s *scene) queued() (n int) {
	s.t.Helper()
	for agent, err := range s.Workers(s.ctx) {
		check(s.t, err)
		n += agent.Queued
	}
	return n
}

// wantOvertaken checks that most of a machine's runs have yet to end, and that they do end well.
func (s *scene) wantOvertaken(machine string, most int) {
	s.t.Helper()
	completed := client.Filter{Machine: machine, Status: schemas.StatusCompleted}
	if n := s.count(completed); n > most {
		s.t.Errorf("%d runs of %s went first", n, machine)
	}
	rig.Await(s.t, "a run of "+machine, func() bool { return s.count(completed) > 2 })
}

func TestAFloodOfCostlyRunsIsOvertaken(t *testing.T) {
	s := newScene(t, neighbours)
	s.flood("costly", "", 5000)
	s.passBy("late")
	s.wantOvertaken("costly", 100)
	within(t, "the coordinator", peakMiB(t, s.coordinator), 1000)
}

func TestCostlyTimersAreOvertaken(t *testing.T) {
	s := newScene(t, neighbours)
	s.flood("costly-later", "", 500)
	rig.Await(t, "the starts", func() bool { return s.count(client.Filter{}) == 500 })
	s.send(ns.Input("nap", "late"), "")
	s.wantOutput("late", "awake")
	s.wantOvertaken("costly-later", 100)
}

func TestCallersOfOneMachineAreTurnedAway(t *testing.T) {
	s := newScene(t, neighbours)
	nc := s.js.Conn()
	replies, err := nc.SubscribeSync(nc.NewInbox())
	check(t, err)
	for i := range 300 {
		body := fmt.Sprintf(`{"machine": "costly", "id": "r%d", "input": %q}`, i, strings.Repeat("x", 300<<10))
		check(t, nc.PublishRequest("stagebell.api.control.start", replies.Subject, []byte(body)))
		check(t, nc.Flush())
	}
	for busy := false; !busy; {
		reply, err := replies.NextMsgWithContext(s.ctx)
		check(t, err)
		busy = reply.Header.Get(protocol.CodeHeader) == string(schemas.CodeUnavailable)
	}
	reply, err := nc.RequestWithContext(s.ctx, "stagebell.api.control.start", fmt.Appendf(nil, `{"machine": "echo", "id": "other", "input": %q}`, strings.Repeat("x", 400<<10)))
	check(t, err)
	if reply.Header.Get(protocol.CodeHeader) != "" {
		t.Errorf("another machine's caller got %s", reply.Data)
	}
	within(t, "the coordinator", peakMiB(t, s.coordinator), 1000)
}

func TestABacklogKeepsEachRunsOrderThroughACrash(t *testing.T) {
	const n = 6000
	s := newScene(t, neighbours)
	s.coordinator.Kill()
	s.flood("echo", "r%d", n)
	s.send(ns.Input("echo", fmt.Sprint("r", n-1)), "another input")
	for i := n - 1; i > 0; i -= 100 {
		id := fmt.Sprint("r", i)
		s.send(ns.Answer(id, "words"), "one")
		s.send(ns.Answer(id, "words"), "two")
		s.send(ns.Answer(id, "over"), "yes")
	}
	s.coordinator.Restart().Expect(rig.Leading)
	rig.Await(t, "some runs", func() bool { return stateOf(t, s.js, topology.RunStream(ns)).Msgs > n/4 })
	s.coordinator.Restart().Expect(rig.Leading)
	rig.Await(t, "an empty inbox", func() bool { return stateOf(t, s.js, topology.InboxStream(ns)).Msgs == 0 })

	for i := n - 1; i > 0; i -= 100 {
		s.wantOutput(fmt.Sprint("r", i), fmt.Sprint("r", i, `["one","two"]`))
	}
	if runs := s.count(client.Filter{}); runs != n {
		t.Errorf("there are %d runs, want %d", runs, n)
	}
	var refused []string
	for refusal, err := range s.Refused(s.ctx) {
		check(t, err)
		refused = append(refused, string(refusal.Body))
	}
	if len(refused) != 1 || refused[0] != "another input" {
		t.Errorf("these were refused: %q", refused)
	}
}

// Else the next leader would take the start again, and find no run to tell it that it has been done.
func TestARunIsPurgedOnlyOnceItsStartHasLeftTheInbox(t *testing.T) {
	s := newScene(t, neighbours)
	s.passBy("r")
	check(t, s.Purge(s.ctx, "r"))
	if left := stateOf(t, s.js, topology.InboxStream(ns)).Msgs; left > 0 {
		t.Errorf("the inbox has %d messages", left)
	}
}

func TestABacklogForAnAgentThatNobodyServes(t *testing.T) {
	const n = 20_000
	s := newScene(t, neighbours)
	s.flood("unserved", "", n)
	rig.Await(t, "the calls", func() bool { return s.queued() == n })
	s.passBy("late")
	within(t, "the coordinator", peakMiB(t, s.coordinator), 300)
}

func TestManyReadersOfALargeValue(t *testing.T) {
	s := newScene(t, `
fsm:
  name: large
  initialState: ask
  context: { text: { type: string, input: true }, ok: { type: bool } }
  states:
    ask:
      requires: [{ name: ok, from: user, label: "{{ context.text.startsWith('x') }}" }]
      transitions: [{ toState: done }]
    done: { terminal: true }`)
	_, err := s.Start(s.ctx, client.Start{Machine: "large", ID: "r", Files: map[string]io.Reader{"text": textOf(schemas.MaxValueBytes)}})
	check(t, err)
	var readers sync.WaitGroup
	for range 16 {
		readers.Go(func() {
			// The client would go on to load the value itself.
			reply, err := s.js.Conn().RequestWithContext(s.ctx, "stagebell.api.read.show", []byte(`{"run": "r"}`))
			if err != nil || !strings.Contains(string(reply.Data), `"label":"true"`) {
				t.Errorf("show gave %v, %v", reply, err)
			}
		})
	}
	readers.Wait()
	within(t, "the coordinator", peakMiB(t, s.coordinator), 1000)
}

// BenchmarkBehindAFlood times a run's start and two answers, all through the inbox, behind a flood for
// another machine. The first has to be found among the flood; the later ones only share the processors.
func BenchmarkBehindAFlood(b *testing.B) {
	for _, flood := range []struct {
		machine string
		n       int
	}{{"unserved", 0}, {"unserved", 100_000}, {"costly", 5000}} {
		b.Run(fmt.Sprint(flood.machine, "-", flood.n), func(b *testing.B) {
			s := newScene(b, neighbours)
			s.coordinator.Kill()
			s.flood(flood.machine, "", flood.n)
			s.coordinator.Restart().Expect(rig.Leading)
			began := time.Now()
			s.passBy("first")
			first := time.Since(began)
			for i := 0; b.Loop(); i++ {
				s.passBy(fmt.Sprint("late-", i))
			}
			if flood.machine == "unserved" {
				rig.Await(b, "the calls", func() bool { return s.queued() >= flood.n })
				b.ReportMetric(time.Since(began).Seconds(), "drain-s")
			}
			b.ReportMetric(first.Seconds(), "first-s")
			b.ReportMetric(float64(peakMiB(b, s.coordinator)), "peak-MiB")
		})
	}
}
