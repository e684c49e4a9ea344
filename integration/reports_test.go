//go:build unix

package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

// These are faults that engines of this kind are known for, and that only a whole mesh can show.

func TestOneOfTwentyRivalAnswersCounts(t *testing.T) {
	t.Parallel()
	p, m := rig.NewPipeline(t), rig.Single(t)
	writeScene(t, p, `
fsm:
  name: play
  initialState: vote
  context:
    side: { type: enum, values: [heads, tails] }
  states:
    vote:
      requires: [{ name: side, from: user }]
      transitions: [{ toState: heads, guards: ["context.side == 'heads'"] }, { toState: tails }]
    heads: { call: mark, input: heads, transitions: [{ toState: done }] }
    tails: { call: mark, input: tails, transitions: [{ toState: done }] }
    done:  { terminal: true }`)
	m.Coordinator(p.Dir)
	m.Coordinator(p.Dir)
	s := &scene{Pipeline: p, t: t, mesh: m, worker: m.Worker(p.Dir)}
	s.ctx, s.client = m.Client()
	s.start("")

	sides, verdicts := []string{"heads", "tails"}, make([]error, 20)
	var voters sync.WaitGroup
	off := make(chan struct{})
	for i := range verdicts {
		ctx, c := m.Client()
		voters.Go(func() {
			<-off
			verdicts[i] = c.Answer(ctx, client.Answer{Run: sceneRun, Text: map[string]string{"side": sides[i%2]}})
		})
	}
	close(off)
	voters.Wait()

	var winners []string
	for i, err := range verdicts {
		if refusal, is := errors.AsType[*schemas.APIError](err); err == nil {
			winners = append(winners, sides[i%2])
		} else if !is || refusal.Code != schemas.CodeRefused {
			t.Errorf("answer %d: %v", i, err)
		}
	}
	if len(winners) != 1 {
		t.Fatalf("the answers that were taken are %v", winners)
	}
	s.wantOutput(winners[0]+"+", "vote", winners[0], "done")
	s.wantBegan(began{winners[0]: 1})
}

// The first worker is frozen with a finished result in hand, which is its own PID.
func TestALateResultChangesNothing(t *testing.T) {
	t.Parallel()
	for name, overtake := range map[string]func(s *scene){
		"another worker's result": func(s *scene) {
			second := s.mesh.Worker(s.Dir)
			s.wantOutput(fmt.Sprint(second.PID()), "sign", "done")
		},
		"a cancellation": func(s *scene) {
			noError(s.t, s.client.Cancel(s.ctx, sceneRun))
			s.wantEnd(schemas.StatusCancelled, "sign")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, `
fsm:
  name: play
  initialState: sign
  states:
    sign: { call: signer, transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - { id: signer, type: command, command: [sh, -c, 'sh mark.sh >/dev/null; echo $PPID'] }`)
			release := s.Hold("a")
			s.start("a")
			s.AwaitBegan("a", 1)
			s.worker.Signal(syscall.SIGSTOP)
			release()
			s.awaitGone("a")
			overtake(s)
			outcome := func() string {
				run, err := s.client.Show(s.ctx, sceneRun)
				noError(t, err)
				return schemas.JSON([]any{run.Status, run.Output, s.events(schemas.EventWritten), s.events(schemas.EventCompleted)})
			}
			before := outcome()

			s.worker.Signal(syscall.SIGCONT)
			s.worker.Stop()
			if after := outcome(); after != before {
				t.Errorf("the outcome went from\n%s\nto\n%s", before, after)
			}
		})
	}
}

func TestAnEarlyEventOutlivesACrashAndCountsOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t, `
fsm:
  name: play
  initialState: work
  context:
    parcel: { type: map }
    first:  { type: int }
  states:
    work: { call: mark, transitions: [{ toState: expect }] }
    expect:
      requires: [{ name: parcel, from: event }]
      transitions: [{ toState: again, onTransition: [{ assign: { first: "{{ context.parcel.grams }}", parcel: "" } }] }]
    again:
      requires: [{ name: parcel, from: event }]
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ context.first }} then {{ context.parcel.grams }}" }`)
	release := s.Hold("a")
	s.start("a")
	s.answer("parcel", map[string]int{"grams": 250})
	s.crashIn("a")
	release()
	if waiting := s.await(schemas.EventWaiting, 1); waiting.State != "again" {
		t.Fatalf("the run waits in %s", waiting.State)
	}
	s.answer("parcel", map[string]int{"grams": 900})
	s.wantOutput("250 then 900", "work", "expect", "again", "done")
}

// The number is the first that a float cannot hold.
func TestALargeIntegerKeepsItsDigits(t *testing.T) {
	t.Parallel()
	const serial = "9007199254740993"
	s := newScene(t, `
fsm:
  name: play
  initialState: copy
  context:
    given:  { type: int, input: true }
    copied: { type: json }
  states:
    copy: { call: copier, writes: [copied], transitions: [{ toState: pause }] }
    pause:
      call: mark
      input: "{{ context.copied.n }}"
      transitions:
        - { toState: rounded, guards: ["context.given == 9007199254740992 || context.copied.n == 9007199254740992"] }
        - { toState: done, guards: ["context.copied.n == `+serial+`"] }
    rounded: { terminal: true }
    done: { terminal: true, output: "{{ output }} {{ context.copied }}" }
agents:
  - { id: copier, type: command, format: json, command: [sed, -E, 's/.*"given":([0-9]+).*/{"set":{"copied":{"n":\1}}}/'] }`)
	release := s.Hold(serial)
	s.mesh.Stagebell("start", sceneRun, "--id", sceneRun, "--set", "given="+serial).Output(t)
	s.crashIn(serial)
	release()
	s.wantOutput(serial+`+ {"n":`+serial+`}`, "copy", "pause", "done")
	if shown := s.mesh.Stagebell("show", sceneRun, "--json").Output(t); !strings.Contains(shown, `"given":`+serial) {
		t.Errorf("show prints %s", shown)
	}
}

func TestBadResultsLeaveARunReadable(t *testing.T) {
	t.Parallel()
	s := newScene(t, `
fsm:
  name: play
  initialState: halve
  context:
    note:   { type: json }
    labels: { type: list, default: [red], schema: { type: array, items: { type: string } } }
  states:
    halve: { call: halver, writes: [note], transitions: [{ toState: spoil }] }
    spoil: { call: spoiler, writes: [labels], transitions: [{ toState: done }] }
    done:  { terminal: true }
agents:
  - { id: halver, type: command, format: json, command: [printf, '%s', '{"set":{"note":{"text":"half \ud83c"}}}'] }
  - { id: spoiler, type: command, format: json, command: [echo, '{"set":{"labels":["blue",null]}}'] }`)
	s.start("")
	s.await(schemas.EventFailed, 1)
	s.restart()

	run := s.wantEnd(schemas.StatusFailed, "halve", "spoil")
	if run.Error.Kind != schemas.KindInvalidOutput || !strings.Contains(run.Error.Message, "labels[2]") {
		t.Errorf("the error is %s", schemas.JSON(run.Error))
	}
	if got, want := schemas.JSON(run.Context), `{"labels":["red"],"note":{"text":"half `+"\uFFFD"+`"}}`; got != want {
		t.Errorf("the context is %s, want %s", got, want)
	}
	if written := s.events(schemas.EventWritten); len(written) != 1 || !slices.Equal(written[0].Fields, []string{"note"}) {
		t.Errorf("the history has the writes %s", schemas.JSON(written))
	}
}
