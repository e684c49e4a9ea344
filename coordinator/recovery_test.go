package coordinator_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestALostQueueIsRebuiltFromTheRecords(t *testing.T) {
	losses := map[string]func(*rig) error{
		"deleted": func(r *rig) error { return r.js.DeleteStream(r.ctx, topology.SummonStream(ns)) },
		"purged":  func(r *rig) error { return must(r.js.Stream(r.ctx, topology.SummonStream(ns)))(r.t).Purge(r.ctx) },
	}
	for name, lose := range losses {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.lead(pipeline)
			var calls atomic.Int32
			began, finish := make(chan struct{}, 2), make(chan struct{})
			r.serve("first", stageworker.Text(func(_ context.Context, in string) (string, error) {
				if in == "busy" {
					calls.Add(1)
					began <- struct{}{}
					<-finish
				}
				return in + "1", nil
			}))
			delegated := r.events(schemas.EventDelegate)
			r.start("line", "busy")
			r.start("line", "queued")
			receive(r, began)
			for agent := ""; agent != "second"; {
				agent = receive(r, delegated).Agent
			}
			r.check(lose(r))
			r.serve("second", suffix("2"))
			r.wantOutput("queued", "queued12")
			close(finish)
			r.wantOutput("busy", "busy12")
			if calls.Load() != 1 {
				t.Errorf("the call that was under way began %d times", calls.Load())
			}
		})
	}
}

func TestAPurgedSummonIsFoundWhileOtherRunsKeepTheQueueBusy(t *testing.T) {
	r := newRig(t)
	r.lead(pipeline + "  - { id: busy, type: sequential, sub_agents: [other] }")
	r.serve("other", suffix(""))
	r.start("line", "r")
	queue := must(r.js.Stream(r.ctx, topology.SummonStream(ns)))(t)
	// Twice, since the first loss is found by the confirmation that every summon gets.
	for range 2 {
		r.check(queue.Purge(r.ctx))
		for found := false; !found; {
			must(r.Run(r.ctx, client.Start{Machine: "busy"}))(t)
			_, err := queue.GetLastMsgForSubject(r.ctx, topology.Summon(ns, "first", "r", "*"))
			found = err == nil
		}
	}
}

func TestOnlyTheCallsOwnAgentMayWriteAndOnlyOnce(t *testing.T) {
	r := newRig(t)
	r.lead(pipeline)
	delegated := r.events(schemas.EventDelegate)
	r.start("line", "r")
	token := receive(r, delegated).Call
	result := func(token, output string) protocol.Write {
		return protocol.Write{Token: token, Holder: "h", Output: &schemas.Value{Inline: output}}
	}
	for _, step := range []struct {
		agent string
		write protocol.Write
		want  protocol.Verdict
	}{
		{"second", result(token, "foreign"), protocol.VerdictInvalid},
		{"first", result("x"+token, "stale"), protocol.VerdictDone},
		{"first", protocol.Write{Op: "dance", Token: token}, protocol.VerdictInvalid},
		{"first", result(token, "right"), protocol.VerdictDone},
		{"first", result(token, "twice"), protocol.VerdictDone},
		{"first", protocol.Write{Op: protocol.OpGet, Token: token, ID: "u1"}, protocol.VerdictDone},
	} {
		if reply := r.write(step.agent, "r", step.write); reply.Verdict != step.want || reply.Bytes != nil {
			t.Errorf("%s wrote %+v: the reply is %+v, want %s", step.agent, step.write, reply, step.want)
		}
	}
	r.serve("second", suffix("2"))
	r.wantOutput("r", "right2")
}

func TestRunsKeepTheRevisionsThatTheyStartedOn(t *testing.T) {
	definition := func(version string) string {
		return gate + `---
fsm:
  name: outer
  initialState: wait
  states:
    wait: { call: gate, transitions: [{ toState: call }] }
    call: { call: inner, transitions: [{ toState: done }] }
    done: { terminal: true, output: "outer ` + version + `, {{ output }}" }
---
fsm:
  name: inner
  initialState: done
  states: { done: { terminal: true, output: inner ` + version + ` } }
`
	}
	r := newRig(t)
	leader := r.lead(definition("one"))
	r.start("outer", "old")
	r.standBy(definition("two")) // a standby's definitions count at once
	r.start("outer", "new")
	leader.Close()
	for id, want := range map[string]string{"old": "outer one, inner one", "new": "outer two, inner two"} {
		run := must(r.Until(r.ctx, id, func(run *schemas.Run) bool { return run.Status == schemas.StatusWaiting }))(t)
		r.check(r.Answer(r.ctx, client.Answer{Run: run.Waiting[0].Run, Text: map[string]string{"verdict": "go"}}))
		r.wantOutput(id, want)
	}
	applied := must(r.Apply(r.ctx, r.sources(definition("one"))...))(t)
	if got := fmt.Sprint(applied[0].Changed, applied[1].Changed, applied[1].Revision); got != "false true 1" {
		t.Errorf("going back to the first content gave %+v", applied)
	}
}

func TestAnUnreadableRecordBlocksNoOtherRun(t *testing.T) {
	r := newRig(t)
	r.lead(pipeline)
	r.serve("first", suffix("1"))
	r.serve("second", suffix("2"))
	bucket := must(r.js.KeyValue(r.ctx, "stagebell_runs"))(t)
	for key, value := range map[string][]byte{
		"noise":  []byte("\xc1 not a record"),
		"newer":  codec.Pack(&stored.Record{V: stored.Format + 1, ID: "newer"}),
		"orphan": codec.Pack(&stored.Record{V: 1, ID: "orphan", Machine: "unknown"}),
		"undead": codec.Pack(&stored.Record{
			V: 1, ID: "undead", Machine: "line", Status: schemas.StatusFailed, State: "gone", Calls: []stored.Call{{N: 1, Callee: "first"}},
		}),
		"a.b":     []byte("x"),
		"twisted": codec.Pack(&stored.Record{V: 1, ID: "twisted", Machine: "line", State: "gone", Calls: []stored.Call{{N: 1, Callee: "first"}}}),
	} {
		must(bucket.Put(r.ctx, key, value))(t)
	}
	r.publish(topology.Catalog(ns), "a stray message")
	must(r.Apply(r.ctx, r.sources(gate)...))(t)
	must(bucket.Put(r.ctx, "bare", codec.Pack(&stored.Record{V: 1, ID: "bare", Machine: "line", Input: schemas.Value{Inline: "x"}})))(t)
	r.wantOutput("bare", "x12")
	if _, err := r.Show(r.ctx, "newer"); err == nil || !strings.Contains(err.Error(), "version 3") {
		t.Errorf("a newer record gave %v", err)
	}
	if run := must(r.Wait(r.ctx, "twisted"))(t); run.Status != schemas.StatusFailed {
		t.Errorf("a record in no state of its machine is %s", run.Status)
	}
}

func TestTheOutboxHasEachEndingAndEmittedEventOnceAcrossLeaders(t *testing.T) {
	r := newRig(t)
	const leaders, each = 3, 40
	for i := range leaders {
		leader := r.lead(`
fsm:
  name: herald
  initialState: done
  states: { done: { terminal: true, onEnter: [{ emit: { type: hark, data: { from: "{{ input }}" } } }] } }
`)
		for j := range each {
			r.start("herald", fmt.Sprintf("r%d-%d", i, j))
		}
		leader.Close()
	}
	r.lead("")
	r.start("herald", "last")
	messages := must(must(r.js.OrderedConsumer(r.ctx, topology.OutboxStream(ns), jetstream.OrderedConsumerConfig{}))(t).Messages())(t)
	defer messages.Stop()
	seen := map[string]int{}
	for seen["last completed"] == 0 {
		var e schemas.Event
		r.check(json.Unmarshal(must(messages.Next(jetstream.NextContext(r.ctx)))(t).Data(), &e))
		seen[e.Run+" "+string(e.Type)]++
		if e.Type == "hark" && string(e.Data) != `{"from":"`+e.Run+`"}` {
			t.Errorf("run %s emitted %s", e.Run, e.Data)
		}
	}
	for event, n := range seen {
		if n != 1 {
			t.Errorf("%s is there %d times", event, n)
		}
	}
	if want := 2 * (leaders*each + 1); len(seen) != want {
		t.Errorf("the outbox has %d events, want %d", len(seen), want)
	}
}

func TestANewLeaderListsEveryRunAndKeepsTheHistory(t *testing.T) {
	r := newRig(t)
	leader := r.lead(gate)
	const runs = 1100 // more than a page
	for i := range runs {
		r.start("gate", fmt.Sprint("r", i))
	}
	r.check(r.Cancel(r.ctx, "r7"))
	leader.Close()
	r.lead("")
	next := runs - 1
	for run, err := range r.List(r.ctx, client.Filter{}) {
		r.check(err)
		if run.ID != fmt.Sprint("r", next) || (run.Status == schemas.StatusCancelled) != (next == 7) {
			t.Fatalf("in the place of r%d is %+v", next, run)
		}
		next--
	}
	if next != -1 {
		t.Errorf("the list ends before r%d", next)
	}
	if events := r.history("r7", schemas.EventCancelled); len(events) != 1 || events[0].Seq != 4 {
		t.Errorf("the history has %+v", events)
	}
}

func TestACallIsNotChargedForAWorkerThatDiesWhileItMakesRoom(t *testing.T) {
	r := newRig(t)
	r.lead(pipeline)
	delegated := r.events(schemas.EventDelegate)
	r.start("line", "r")
	token := receive(r, delegated).Call
	// Each holder goes silent. The first two have the call, and the others only hear that they must make room.
	for i, want := range []protocol.Verdict{protocol.VerdictGo, protocol.VerdictGo, protocol.VerdictClear, protocol.VerdictClear, protocol.VerdictClear} {
		claim := protocol.Write{Op: protocol.OpClaim, Token: token, Holder: fmt.Sprint("h", i), Again: true, Redelivered: true, Shared: true}
		reply := r.write("first", "r", claim)
		for reply.Verdict == protocol.VerdictLater || reply.Verdict == protocol.VerdictTaken {
			r.check(task.Pause(r.ctx))
			reply = r.write("first", "r", claim)
		}
		if reply.Verdict != want {
			t.Fatalf("claim %d got %+v, want %s", i, reply, want)
		}
	}
	if lost := r.history("r", schemas.EventLost); len(lost) != 2 {
		t.Errorf("the call was lost %d times", len(lost))
	}
}
