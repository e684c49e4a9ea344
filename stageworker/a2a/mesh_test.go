package a2a_test

import (
	"strings"
	"testing"
	"time"

	protocol "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

type rig struct {
	*meshtest.Mesh
	t   *testing.T
	far *agent
}

// newRig applies a machine whose one working state has the settings in state.
func newRig(t *testing.T, state string) rig {
	t.Parallel()
	r := rig{meshtest.New(t), t, newAgent(t, protocol.TransportProtocolJSONRPC)}
	r.Apply(`
fsm:
  name: errand
  initialState: ask
  context: { count: { type: int } }
  states:
    ask: { ` + state + `, transitions: [ { toState: end } ] }
    end: { terminal: true }
`)
	return r
}

// serve starts a worker, and returns the way to abort it.
func (r rig) serve() (abort func()) {
	worker := stageworker.New(r.Conn(), stageworker.Config{})
	worker.Handle("far", handler(r.t, r.far.URL))
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = worker.Run(r.t.Context())
	}()
	abort = func() {
		worker.Abort()
		<-done
	}
	r.t.Cleanup(abort)
	return abort
}

// begin starts a run, and returns once its remote task is being followed.
func (r rig) begin() string {
	id, err := r.Client().Start(r.t.Context(), client.Start{Machine: "errand", Input: "go"})
	if err != nil {
		r.t.Fatal(err)
	}
	next(r.t, r.far.polled)
	return id
}

func (r rig) wantOutput(run *schemas.Run, err error, output string, messages int) {
	r.t.Helper()
	if err != nil || !strings.Contains(schemas.JSON(run), `"output":"`+output+`"`) || len(r.far.messages) != messages {
		r.t.Fatalf("after %d messages the run is %s, %v", len(r.far.messages), schemas.JSON(run), err)
	}
}

func next[T any](t *testing.T, from chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(30 * time.Second):
		t.Fatal("the remote agent heard nothing")
	}
	return v
}

func TestALongTaskIsFollowedThroughAnOutage(t *testing.T) {
	r := newRig(t, "call: far")
	r.serve()
	id := r.begin()
	r.far.outage.Store(3)
	r.far.endings <- completed("at last")
	run, err := r.Client().Wait(t.Context(), id)
	r.wantOutput(run, err, "at last", 1)
}

func TestCancellingARunCancelsTheTask(t *testing.T) {
	r := newRig(t, "call: far")
	r.serve()
	if err := r.Client().Cancel(t.Context(), r.begin()); err != nil {
		t.Fatal(err)
	}
	next(t, r.far.cancelled)
}

func TestATimeoutCancelsTheTaskAndTheRetryBeginsAnother(t *testing.T) {
	r := newRig(t, "call: far, timeout: 2s, retry: { attempts: 2, backoff: 1ms }")
	r.serve()
	id := r.begin()
	next(t, r.far.cancelled)
	first, second := next(t, r.far.messages), next(t, r.far.messages)
	if first.ID == second.ID {
		t.Error("the new task has the message id of the cancelled one")
	}
	r.far.endings <- completed("in time")
	run, err := r.Client().Wait(t.Context(), id)
	r.wantOutput(run, err, "in time", 0)
}

func TestAReplacementWorkerFollowsTheSameTask(t *testing.T) {
	r := newRig(t, "call: far")
	abort := r.serve()
	id := r.begin()
	abort()
	if len(r.far.cancelled) > 0 {
		t.Fatal("the worker that left cancelled the task")
	}
	r.serve()
	r.far.endings <- completed("carried on")
	run, err := r.Client().Wait(t.Context(), id)
	r.wantOutput(run, err, "carried on", 1)
}

func TestAnAnswerThatDoesNotFitIsNotTakenAgain(t *testing.T) {
	r := newRig(t, "call: far, into: count, retry: { attempts: 2, backoff: 1ms }")
	r.serve()
	r.far.endings <- completed("many")
	r.far.endings <- completed("7")
	r.wantOutput(r.Run("errand", "go"), nil, "7", 2)
}

func TestARetryWithAnotherInputIsAnotherMessage(t *testing.T) {
	r := newRig(t, `call: far, input: "{{ context.count }}"`)
	r.serve()
	r.far.endings <- ending{state: protocol.TaskStateFailed, said: "how many?"}
	r.far.endings <- completed("two it is")
	id := r.Run("errand", "go").ID
	if err := r.Client().Retry(t.Context(), client.Retry{Run: id, Text: map[string]string{"count": "2"}}); err != nil {
		t.Fatal(err)
	}
	run, err := r.Client().Wait(t.Context(), id)
	r.wantOutput(run, err, "two it is", 2)
	if first, second := next(t, r.far.messages), next(t, r.far.messages); first.ID == second.ID || second.Parts[0].Text() != "2" {
		t.Errorf("the messages are %s and %s", schemas.JSON(first), schemas.JSON(second))
	}
}

func TestARequiresStateSendsTheObjectiveAndTheRefusal(t *testing.T) {
	r := newRig(t, "description: Count the boats., input: three masts, requires: [ { name: count, from: { agent: far } } ]")
	r.serve()
	r.far.endings <- completed("several")
	r.far.endings <- ending{state: protocol.TaskStateCompleted, said: "3"}
	if run := schemas.JSON(r.Run("errand", "go")); !strings.Contains(run, `"count":3`) {
		t.Fatalf("the run is %s", run)
	}
	first, second := next(t, r.far.messages), next(t, r.far.messages)
	const asked = "Count the boats.\n\nthree masts"
	if first.Parts[0].Text() != asked || !strings.HasPrefix(second.Parts[0].Text(), asked+"\n\nYour last answer was refused: ") || first.ID == second.ID {
		t.Errorf("the messages are %s and %s", schemas.JSON(first), schemas.JSON(second))
	}
}

func TestTasksThatDoNotComplete(t *testing.T) {
	for state, c := range map[protocol.TaskState]struct {
		says           string
		tasks, cancels int
	}{
		protocol.TaskStateFailed:       {"failed", 2, 0},
		protocol.TaskStateCanceled:     {"was cancelled at the other end", 2, 0},
		protocol.TaskStateRejected:     {"was rejected", 1, 0},
		protocol.TaskStateAuthRequired: {"needs authorization, which a call cannot give", 1, 1},
	} {
		t.Run(string(state), func(t *testing.T) {
			r := newRig(t, "call: far, retry: { attempts: 2, backoff: 1ms }")
			r.serve()
			for range 2 {
				r.far.endings <- ending{state: state, said: "which harbour?"}
			}
			run := r.Run("errand", "go")
			if run.Error == nil || !strings.Contains(run.Error.Message, c.says+": which harbour?") ||
				len(r.far.messages) != c.tasks || len(r.far.cancelled) != c.cancels {
				t.Errorf("after %d tasks and %d cancellations the run is %s", len(r.far.messages), len(r.far.cancelled), schemas.JSON(run))
			}
		})
	}
}

// asked waits for a question with a label, and returns its field.
func (r rig) asked(id, label string) string {
	r.t.Helper()
	run, err := r.Client().WaitParked(r.t.Context(), id)
	if err != nil || len(run.Waiting) != 1 || run.Waiting[0].Label != label || run.Waiting[0].From != schemas.FromUser {
		r.t.Fatalf("want the question %q, got %s, %v", label, schemas.JSON(run), err)
	}
	return run.Waiting[0].Field
}

func (r rig) answer(id, field, text string) {
	r.t.Helper()
	if err := r.Client().Answer(r.t.Context(), client.Answer{Run: id, Text: map[string]string{field: text}}); err != nil {
		r.t.Fatal(err)
	}
}

func TestARemoteQuestionIsAQuestionOfTheRun(t *testing.T) {
	r := newRig(t, "call: far")
	abort := r.serve()
	id := r.begin()
	next(t, r.far.messages)
	ids, tasks := map[string]bool{}, map[protocol.TaskID]bool{}
	for range 2 { // the same words may be another question, and have the same answer
		r.far.endings <- ending{state: protocol.TaskStateInputRequired, said: "which harbour?"}
		field := r.asked(id, "which harbour?")
		abort()
		r.answer(id, field, "Brest")
		abort = r.serve()
		sent := next(t, r.far.messages)
		if sent.Parts[0].Text() != "Brest" || sent.TaskID == "" {
			t.Fatalf("the answer went as %s", schemas.JSON(sent))
		}
		ids[sent.ID], tasks[sent.TaskID] = true, true
	}
	r.far.endings <- completed("moored")
	run, err := r.Client().Wait(t.Context(), id)
	r.wantOutput(run, err, "moored", 0)
	if len(ids) != 2 || len(tasks) != 1 || len(r.far.cancelled) > 0 {
		t.Errorf("the messages %v went to the tasks %v, and %d were cancelled", ids, tasks, len(r.far.cancelled))
	}
}

func TestAnAnswerWhoseReplyIsLostDoesNotAnswerTheNextQuestion(t *testing.T) {
	r := newRig(t, "call: far, retry: { attempts: 2, backoff: 1ms }")
	r.serve()
	id := r.begin()
	for range 2 {
		r.far.endings <- ending{state: protocol.TaskStateInputRequired, said: "are you sure?"}
	}
	first := r.asked(id, "are you sure?")
	r.far.unheard.Store(1)
	r.answer(id, first, "yes")
	if second := r.asked(id, "are you sure?"); second == first || len(r.far.messages) != 2 {
		t.Errorf("after %d messages, %s was followed by %s", len(r.far.messages), first, second)
	}
}

func TestATaskThatEndsWhileItsQuestionWaitsFailsTheAttempt(t *testing.T) {
	r := newRig(t, "call: far")
	r.serve()
	id := r.begin()
	r.far.endings <- ending{state: protocol.TaskStateInputRequired, said: "which harbour?"}
	field := r.asked(id, "which harbour?")
	if _, err := r.far.tasks.CancelTask(t.Context(), &protocol.CancelTaskRequest{ID: next(t, r.far.begun)}); err != nil {
		t.Fatal(err)
	}
	r.answer(id, field, "Brest")
	run, err := r.Client().Wait(t.Context(), id)
	if err != nil || run.Error == nil || !strings.Contains(run.Error.Message, "cancelled at the other end") || len(r.far.messages) != 1 {
		t.Errorf("after %d messages the run is %s, %v", len(r.far.messages), schemas.JSON(run), err)
	}
}

func TestTheMessageIDFollowsTheKey(t *testing.T) {
	t.Parallel()
	far := newAgent(t, protocol.TransportProtocolJSONRPC)
	var ids []string
	for _, key := range []string{"a", "a", "b"} {
		far.endings <- completed("ok")
		c := call("x")
		c.Key = key
		if _, err := handler(t, far.URL)(t.Context(), c); err != nil {
			t.Fatal(err)
		}
		ids = append(ids, next(t, far.messages).ID)
	}
	if ids[0] != ids[1] || ids[0] == ids[2] {
		t.Errorf("the keys a, a and b gave %v", ids)
	}
}
