//go:build unix

package integration

import (
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

// Each test here kills every process while a run is in one kind of state. Only a call that was under way
// may begin twice.

// A run cannot rest in a decision, so the kills fall on both sides of the chain.
func TestCrashInCallsAroundDecisions(t *testing.T) {
	t.Parallel()
	s := newScene(t, `
fsm:
  name: play
  initialState: first
  context:
    trail: { type: list }
  states:
    first: { call: mark, transitions: [{ toState: marked }] }
    marked:
      onEnter: [{ append: { trail: marked } }]
      transitions: [{ toState: short, guards: ["output.endsWith('+')"] }, { toState: wrong }]
    short:
      onEnter: [{ append: { trail: short } }]
      transitions: [{ toState: wrong, guards: ["size(output) > 2"] }, { toState: second }]
    second: { call: mark, transitions: [{ toState: done }] }
    done:  { terminal: true, output: "{{ output }} {{ context.trail }}" }
    wrong: { terminal: true }`)
	first, second := s.Hold("a"), s.Hold("a+")
	s.start("a")
	s.crashIn("a")
	first()
	s.crashIn("a+")
	second()
	s.wantOutput(`a++ ["marked","short"]`, "first", "marked", "short", "second", "done")
	s.wantBegan(began{"a": 2, "a+": 2})
}

func TestCrashWhileAgentsOweFields(t *testing.T) {
	t.Parallel()
	s := newScene(t, `
fsm:
  name: play
  initialState: gather
  context:
    quick: { type: string }
    slow:  { type: string }
  states:
    gather:
      requires: [{ name: quick, from: { agent: mark } }, { name: slow, from: { agent: tardy } }]
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ context.quick }} {{ context.slow }}" }
agents:
  - { id: tardy, type: command, command: [sh, mark.sh, late-] }`)
	release := s.Hold("late-a")
	s.start("a")
	s.await(schemas.EventWritten, 1)
	s.crashIn("late-a")
	release()
	s.wantOutput("a+ late-a+", "gather", "done")
	s.wantBegan(began{"a": 1, "late-a": 2})
}

func TestCrashBetweenTwoAnswers(t *testing.T) {
	t.Parallel()
	for _, from := range []string{"user", "event"} {
		t.Run(from, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, strings.ReplaceAll(`
fsm:
  name: play
  initialState: work
  context:
    colour: { type: string }
    count:  { type: int }
  states:
    work: { call: mark, transitions: [{ toState: ask }] }
    ask:
      requires: [{ name: colour, from: WRITER }, { name: count, from: WRITER }]
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ output }} {{ context.count }} {{ context.colour }}" }`, "WRITER", from))
			s.start("a")
			s.await(schemas.EventWaiting, 1)
			s.answer("colour", "teal")
			s.restart()
			s.answer("count", 4)
			s.wantOutput("a+ 4 teal", "work", "ask", "done")
			s.wantBegan(began{"a": 1})
		})
	}
}

func TestCrashOneBranchShortOfAJoin(t *testing.T) {
	t.Parallel()
	s := newScene(t, `
fsm:
  name: play
  initialState: fan
  states:
    fan:
      parallel:
        - { name: slow, call: mark, input: slow }
        - { name: broken, call: mark, input: bad }
        - { name: quick, call: mark, input: quick }
        - { name: stuck, call: mark, input: stuck }
      join: 2
      transitions: [{ toState: done }]
    done: { terminal: true }`)
	release := s.Hold("slow")
	s.Hold("stuck")
	s.start("")
	s.await(schemas.EventWritten, 1)
	s.await(schemas.EventErrored, 1)
	s.crashIn("slow", "stuck")
	release()
	s.wantOutput("slow+\n\nquick+", "fan", "done")
	s.wantBegan(began{"quick": 1, "bad": 1, "slow": 2, "stuck": 2})
	s.awaitGone("stuck")
}

// At the kill two items are done, two are out, and two have not been sent.
func TestCrashInForEach(t *testing.T) {
	t.Parallel()
	s := newScene(t, `
fsm:
  name: play
  initialState: each
  context:
    marked: { type: list }
  states:
    each: { forEach: "input.split('')", call: mark, concurrency: 2, into: marked, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ context.marked.join(' ') }}" }`)
	b, d := s.Hold("b"), s.Hold("d")
	s.start("abcdef")
	s.crashIn("b", "d")
	d()
	s.await(schemas.EventWritten, 5)
	b()
	s.wantOutput("a+ b+ c+ d+ e+ f+", "each", "done")
	s.wantBegan(began{"a": 1, "b": 2, "c": 1, "d": 2, "e": 1, "f": 1})
}

func TestCrashInALoop(t *testing.T) {
	t.Parallel()
	s := newScene(t, `
fsm:
  name: play
  initialState: again
  states:
    again: { call: mark, loop: { until: "iteration == 4", max: 4 }, transitions: [{ toState: done }] }
    done:  { terminal: true }`)
	release := s.Hold("a++")
	s.start("a")
	s.crashIn("a++")
	release()
	s.wantOutput("a++++", "again", "done")
	s.wantBegan(began{"a": 1, "a+": 1, "a++": 2, "a+++": 1})
}

func TestCrashInAGrandchild(t *testing.T) {
	t.Parallel()
	s := newScene(t, `
fsm:
  name: play
  initialState: delegate
  states:
    delegate: { call: act, with: { title: "{{ input }}-side" }, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ output }} {{ data.title }}" }
---
fsm:
  name: act
  initialState: delegate
  context:
    title: { type: string, input: true }
  states:
    delegate: { call: twice, transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - { id: twice, type: sequential, sub_agents: [mark, { id: last, type: command, command: [sh, mark.sh] }] }`)
	release := s.Hold("a+")
	s.start("a")
	s.crashIn("a+")
	release()
	s.wantOutput("a++ a-side", "delegate", "done")
	s.wantBegan(began{"a": 1, "a+": 2})
	if runs := s.runs(); len(runs) != 3 {
		t.Errorf("want a run, its child and its grandchild, got %+v", runs)
	}
}

func (s *scene) runs() (runs []schemas.Summary) {
	s.t.Helper()
	for run, err := range s.client.List(s.ctx, client.Filter{}) {
		noError(s.t, err)
		runs = append(runs, run)
	}
	return runs
}

// pause is how long the deadlines below are.
const pause = 6 * time.Second

// outages keep a mesh down for part of a pause that ends at due, or beyond it.
var outages = map[string]func(due time.Time){
	"back before the deadline": func(due time.Time) { time.Sleep(time.Until(due.Add(-pause / 2))) },
	"back after the deadline":  func(due time.Time) { time.Sleep(time.Until(due.Add(time.Second))) },
}

// sitOut has an outage across a deadline, and checks the time of the event that the deadline causes. A wait
// that began again at the restart would be late by half a pause or more.
func (s *scene) sitOut(outage func(due time.Time), due time.Time, fired func() schemas.Event) {
	s.t.Helper()
	s.kill()
	outage(due)
	s.restart()
	back := time.Now()
	at := fired().Time.Std()
	s.t.Logf("back %s from the deadline, and fired %s from it", back.Sub(due), at.Sub(due))
	if at.Before(due) || min(at.Sub(due), at.Sub(back)) > pause/3 {
		s.t.Errorf("it was due at %s, the mesh was back at %s, and it fired at %s", due, back, at)
	}
}

func TestCrashBeforeATimer(t *testing.T) {
	t.Parallel()
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, `
fsm:
  name: play
  initialState: sleep
  states:
    sleep: { transitions: [{ toState: wake, after: `+pause.String()+` }] }
    wake:  { call: mark, transitions: [{ toState: done }] }
    done:  { terminal: true }`)
			s.start("a")
			due := s.await(schemas.EventEntered, 1).Time.Std().Add(pause)
			s.sitOut(outage, due, func() schemas.Event { return s.await(schemas.EventEntered, 2) })
			s.wantOutput("a+", "sleep", "wake", "done")
			s.wantBegan(began{"a": 1})
		})
	}
}

func TestCrashBetweenTwoAttempts(t *testing.T) {
	t.Parallel()
	for name, outage := range outages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, `
fsm:
  name: play
  initialState: try
  states:
    try:  { call: mark, retry: { attempts: 2, backoff: `+pause.String()+` }, transitions: [{ toState: done }] }
    done: { terminal: true }`)
			s.start("flaky")
			due := s.await(schemas.EventRetrying, 1).Due.Std()
			s.sitOut(outage, due, func() schemas.Event { return s.await(schemas.EventDelegate, 2) })
			s.wantOutput("flaky+", "try", "done")
			s.wantBegan(began{"flaky": 2})
		})
	}
}

func TestAChangedFileIsForNewRunsOnly(t *testing.T) {
	t.Parallel()
	const definition = `
fsm:
  name: play
  initialState: work
  states:
    work:  { call: mark, transitions: [{ toState: close }] }
    close: { call: curtain, transitions: [{ toState: done }] }
    done:  { terminal: true, output: "{{ output }}, EDITION play" }
---
fsm:
  name: curtain
  initialState: done
  states:
    done: { terminal: true, output: "EDITION curtain" }`
	s := newScene(t, strings.ReplaceAll(definition, "EDITION", "old"))
	release := s.Hold("a")
	s.start("a")
	s.AwaitBegan("a", 1)

	changed := rig.Write(t, t.TempDir(), "play.yaml", strings.ReplaceAll(definition, "EDITION", "new"))
	s.mesh.Stagebell("apply", changed).Output(t)
	run, err := s.client.Run(s.ctx, client.Start{Machine: sceneRun, Input: "b"})
	noError(t, err)
	if run.Revision != 2 || schemas.JSON(run.Output) != `"new curtain, new play"` {
		t.Errorf("a new run gave %s", schemas.JSON(run))
	}
	release()
	s.wantOutput("old curtain, old play", "work", "close", "done")
	s.wantBegan(began{"a": 1, "b": 1})
}
