//go:build unix

package integration

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

const sagaYAML = `
fsm:
  name: play
  initialState: one
  states:
    one:   { call: mark, input: one, compensate: undo, transitions: [{ toState: two }] }
    two:   { call: mark, input: two, compensate: undo, transitions: [{ toState: three }] }
    three: { call: mark, input: three, compensate: undo, transitions: [{ toState: last }] }
    last:  { call: mark, input: "{{ input }}", compensate: undo, transitions: [{ toState: done }] }
    done:  { terminal: true }`

func (s *scene) wantOrder(want string) {
	s.t.Helper()
	var names []string
	for _, call := range s.Began() {
		names = append(names, call.Stage)
	}
	if got := strings.Join(names, " "); got != want {
		s.t.Errorf("the calls began in the order\n%s\nwant\n%s", got, want)
	}
}

// awaitGone returns once the processes of a call's latest try have ended.
func (s *scene) awaitGone(calls ...string) {
	s.t.Helper()
	for _, name := range calls {
		tries := s.Began(name)
		rig.Await(s.t, "the process of "+name+" to end", func() bool {
			return errors.Is(syscall.Kill(tries[len(tries)-1].Worker, 0), syscall.ESRCH)
		})
	}
}

func TestCrashInTheMiddleOfUndoing(t *testing.T) {
	t.Parallel()
	s := newScene(t, sagaYAML)
	release := s.Hold("undo-two+")
	s.start("bad")
	s.crashIn("undo-two+")
	release()
	run := s.wantEnd(schemas.StatusFailed, "one", "two", "three", "last")
	if e := run.Error; e.State != "last" || !strings.Contains(e.Message, "no bad today") || len(e.Uncompensated) > 0 {
		t.Errorf("the error is %s", schemas.JSON(e))
	}
	s.wantOrder("one two three bad undo-three+ undo-two+ undo-two+ undo-one+")
}

// The step that is cut off is undone with its input. Its worker never says that it has stopped.
func TestCrashRightAfterASagaIsCancelled(t *testing.T) {
	t.Parallel()
	s := newScene(t, sagaYAML)
	s.Hold("four")
	s.start("four")
	s.AwaitBegan("four", 1)
	s.worker.Signal(syscall.SIGSTOP)
	noError(t, s.client.Cancel(s.ctx, sceneRun))
	s.restart()
	s.wantEnd(schemas.StatusCancelled, "one", "two", "three", "last")
	s.wantOrder("one two three four undo-four undo-three+ undo-two+ undo-one+")
}

func TestCancelReachesEveryDescendantAndProcess(t *testing.T) {
	t.Parallel()
	for name, before := range map[string]func(s *scene, calls ...string){
		"at once":       func(*scene, ...string) {},
		"after a crash": (*scene).crashIn,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t, `
fsm:
  name: play
  initialState: fan
  states:
    fan:
      parallel: [{ call: mark, input: own }, { call: act }, { call: interval }]
      transitions: [{ toState: done }]
    done: { terminal: true }
---
fsm:
  name: interval
  initialState: sleep
  states:
    sleep: { transitions: [{ toState: done, after: 1h }] }
    done:  { terminal: true }
---
fsm:
  name: act
  initialState: book
  states:
    book: { call: mark, input: hall, compensate: undo, transitions: [{ toState: each }] }
    each: { forEach: "['left', 'right']", call: wing, transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - { id: wing, type: sequential, sub_agents: [mark] }`)
			held := []string{"own", "left", "right"}
			for _, call := range held {
				s.Hold(call)
			}
			s.start("")
			for _, call := range held {
				s.AwaitBegan(call, 1)
			}
			before(s, held...)

			noError(t, s.client.Cancel(s.ctx, sceneRun))
			s.wantEnd(schemas.StatusCancelled, "fan")
			runs := s.runs()
			if len(runs) != 5 || slices.ContainsFunc(runs, func(r schemas.Summary) bool { return r.Status != schemas.StatusCancelled }) {
				t.Errorf("want five cancelled runs, got %+v", runs)
			}
			wantCalls(t, s.Pipeline, 1, "hall", "undo-hall+")
			s.awaitGone(held...)
		})
	}
}
