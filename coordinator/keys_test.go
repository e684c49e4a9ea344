package coordinator_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

// orders has a key for the first letter of each input.
func orders(concurrency string) string {
	return fmt.Sprintf(`
fsm:
  name: order
  initialState: pay
  context: { note: { type: string } }
  policy: { concurrency: { key: "{{ input.substring(0, 1) }}", %s } }
  states:
    pay: { call: clerk, transitions: [{ toState: ship }] }
    ship: { requires: [{ name: note, from: event, required: false }], transitions: [{ toState: done }] }
    done: { terminal: true }
`, concurrency)
}

func (r *rig) await(id string, status schemas.Status) *schemas.Run {
	r.t.Helper()
	run := must(r.Until(r.ctx, id, func(run *schemas.Run) bool { return run.Status == status }))(r.t)
	if run.Status != status {
		r.t.Fatalf("run %s is %s, want it %s", id, schemas.JSON(run), status)
	}
	return run
}

func TestAKeysRunsBeginInTheOrderOfTheirAcknowledgement(t *testing.T) {
	r := newRig(t)
	leader := r.lead(orders("max: 1"))
	clerk := r.counter("clerk", 8)
	var want []string
	add := func(n int, bySubject bool) {
		for range n {
			id := fmt.Sprint("a", 1000-len(want))
			want = append(want, id)
			if bySubject {
				r.publish(ns.Input("order", id), id)
			} else {
				r.start("order", id)
			}
		}
	}
	for range 5 {
		add(3, true)
		add(2, false)
	}
	r.start("order", "b")
	if got := slices.Sorted(slices.Values([]string{receive(r, clerk.began), receive(r, clerk.began)})); !slices.Equal(got, []string{want[0], "b"}) {
		t.Fatalf("%v have begun", got)
	}
	if run := r.await(want[1], schemas.StatusQueued); run.Delay != schemas.DelayKey || !slices.Equal(run.Behind, want[:1]) {
		t.Errorf("the second is %s", schemas.JSON(run))
	}
	r.check(r.Answer(r.ctx, client.Answer{Run: want[1], Text: map[string]string{"note": "early"}}))
	r.check(r.Cancel(r.ctx, want[2]))
	r.await(want[2], schemas.StatusCancelled)
	want = slices.Delete(want, 2, 3)
	want = append(want, "a-rest")
	r.start("order", "a-rest")

	leader.Close()
	add(700, true) // more than the inbox takes of one machine at a time
	r.lead("")
	add(2, false)
	clerk.end(want[0]) <- nil
	if got := clerk.serve(len(want) - 1); !slices.Equal(got, want[1:]) {
		t.Errorf("got %v, want %v", got, want[1:])
	}
	if note := r.await(want[1], schemas.StatusCompleted).Context["note"]; note != "early" {
		t.Errorf("the event that came while it was queued is %v", note)
	}
}

func TestRetriesAndForksQueueAndAHigherMaxHoldsAtOnce(t *testing.T) {
	r := newRig(t)
	r.lead(orders("max: 1"))
	clerk := r.counter("clerk", 8)
	r.start("order", "a1")
	r.start("order", "a2")
	clerk.next("a1")
	clerk.end("a1") <- errors.New("declined")
	clerk.next("a2")
	r.start("order", "a3")
	r.check(r.Retry(r.ctx, client.Retry{Run: "a1"}))
	fork := must(r.Fork(r.ctx, client.Fork{Run: "a2", At: "pay"}))(t)
	r.await("a1", schemas.StatusQueued)
	r.await(fork, schemas.StatusQueued)
	must(r.Apply(r.ctx, r.sources(orders("max: 2"))...))(t)
	for _, input := range []string{"a3", "a1", "a2"} {
		clerk.next(input)
		clerk.end(input) <- nil
	}
}

func TestTheTimeoutBeginsWhenARunLeavesTheQueue(t *testing.T) {
	r := newRig(t)
	r.lead(gate + "  policy: { timeout: 300ms, concurrency: { max: 1 } }")
	r.start("gate", "first")
	r.start("gate", "second")
	first, second := r.await("first", schemas.StatusFailed), r.await("second", schemas.StatusFailed)
	if took := second.Updated.Sub(first.Updated).Milliseconds(); took < 300 {
		t.Errorf("the second timed out %d ms after the first", took)
	}
}

func TestABusyKeyRejectsAllButARepeat(t *testing.T) {
	r := newRig(t)
	r.lead(orders("max: 1, busy: reject"))
	clerk := r.counter("clerk", 8)
	r.start("order", "a0")
	clerk.next("a0")
	clerk.end("a0") <- errors.New("declined")
	r.await("a0", schemas.StatusFailed)
	for i := 1; i < 20; i++ {
		r.publish(ns.Input("order", fmt.Sprint("a", i)), fmt.Sprint("a", i))
	}
	clerk.next("a1")
	r.start("order", "a1")
	_, errStart := r.Start(r.ctx, client.Start{Machine: "order", ID: "a-late", Input: "a"})
	for _, err := range []error{errStart, r.Retry(r.ctx, client.Retry{Run: "a0"})} {
		if schemas.CodeOf(err) != schemas.CodeRefused || !strings.Contains(err.Error(), "policy.concurrency") {
			t.Errorf("got %v", err)
		}
	}
	if n := r.count(); n != 2 {
		t.Errorf("there are %d runs", n)
	}
	clerk.end("a1") <- nil
	r.await("a1", schemas.StatusCompleted)
	r.check(r.Retry(r.ctx, client.Retry{Run: "a0"}))
	clerk.next("a0")
}

func TestALaterRunReplacesTheOlderOnceTheyAreUndone(t *testing.T) {
	r := newRig(t)
	r.lead(strings.Replace(orders("max: 1, busy: replace"), "call: clerk", "call: clerk, compensate: refund", 1))
	clerk, refund := r.counter("clerk", 8), r.counter("refund", 8)
	r.start("order", "a1")
	clerk.next("a1")
	r.start("order", "a2")
	refund.next("a1")
	r.start("order", "a3")
	r.await("a2", schemas.StatusCancelled)
	r.await("a3", schemas.StatusQueued)
	refund.end("a1") <- nil
	clerk.next("a3")
	r.await("a1", schemas.StatusCancelled)
}

func TestABlankKeyOrShareRefusesTheStart(t *testing.T) {
	r := newRig(t)
	r.lead(gate + `  policy: { share: "{{ input }}", concurrency: { key: "{{ run.thread.replace('-', '') }}" } }`)
	for setting, start := range map[string]client.Start{"policy.share": {Input: " "}, "policy.concurrency.key": {Input: "x", Thread: "-"}} {
		start.Machine = "gate"
		if _, err := r.Start(r.ctx, start); err == nil || !strings.Contains(err.Error(), setting) || !strings.Contains(err.Error(), "blank") {
			t.Errorf("got %v", err)
		}
	}
	if n := r.count(); n != 0 {
		t.Errorf("there are %d runs", n)
	}
}

const approved = `
fsm:
  name: %s
  initialState: before
  context: { ok: { type: bool } }
  policy: { %s }
  states:
    before: { call: clerk, input: "{{ input }} before", transitions: [{ toState: ask }] }
    ask: { requires: [{ name: ok, from: user }], transitions: [{ toState: after }] }
    after: { call: clerk, input: "{{ input }} after", transitions: [{ toState: done }] }
    done: { terminal: true }
`

func TestARunThatLendsItsPlaceGoesFirstWhenItIsAnswered(t *testing.T) {
	const lend = "concurrency: { max: 1, lend: true }"
	for name, yaml := range map[string]string{
		"itself": fmt.Sprintf(approved, "chat", lend),
		"a grandchild": fmt.Sprintf(approved, "inner", "") + `
agents: [{ id: middle, type: sequential, sub_agents: [inner] }]
---
fsm:
  name: chat
  initialState: a
  policy: { ` + lend + ` }
  states: { a: { call: middle, transitions: [{ toState: done }] }, done: { terminal: true } }`,
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			leader := r.lead(yaml)
			clerk := r.counter("clerk", 8)
			for _, id := range []string{"one", "two", "three"} {
				r.start("chat", id)
			}
			clerk.next("one before")
			clerk.end("one before") <- nil
			clerk.next("two before")
			r.check(r.Answer(r.ctx, client.Answer{Run: "one", Text: map[string]string{"ok": "true"}}))
			r.await("one", schemas.StatusQueued)
			leader.Close()
			r.lead("")
			clerk.end("two before") <- nil
			if got, want := clerk.serve(2), []string{"one after", "three before"}; !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			r.wantOutput("one", "one after")
			r.check(r.Cancel(r.ctx, "two"))
			r.await("two", schemas.StatusCancelled)
		})
	}
}

func TestAPausedMachineQueuesItsNewRunsAndChildren(t *testing.T) {
	r := newRig(t)
	leader := r.lead(desk)
	clerk := r.counter("clerk", 8)
	r.start("errand", "old")
	clerk.next("old")
	r.check(r.Pause(r.ctx, "errand"))
	r.start("errand", "new")
	r.start("urgent", "parent")
	clerk.end("old") <- nil
	r.wantOutput("old", "old")
	leader.Close()
	r.lead("")
	r.start("errand", "newer")
	r.await("new", schemas.StatusQueued)
	r.wantDelay("newer", schemas.DelayPause)
	if len(clerk.began) > 0 {
		t.Fatalf("%s has begun", <-clerk.began)
	}
	r.check(r.Resume(r.ctx, "errand"))
	clerk.serve(3)
	for _, id := range []string{"new", "newer", "parent"} {
		r.wantOutput(id, id)
	}
}

func TestUndoingAgainReplacesNobody(t *testing.T) {
	r := newRig(t)
	r.lead(strings.Replace(orders("max: 1, busy: replace"), "call: clerk", "call: clerk, compensate: refund", 1))
	clerk, refund := r.counter("clerk", 8), r.counter("refund", 8)
	r.start("order", "a1")
	clerk.next("a1")
	r.start("order", "a2")
	refund.next("a1")
	refund.end("a1") <- errors.New("down")
	clerk.next("a2")
	if ends := r.history("a1", schemas.EventCancelled); !strings.Contains(ends[0].Reason, "replaced") {
		t.Errorf("the first ends with %s", schemas.JSON(ends))
	}
	r.check(r.Retry(r.ctx, client.Retry{Run: "a1", Undo: true}))
	clerk.end("a2") <- nil
	r.await("a2", schemas.StatusCompleted)
	refund.next("a1")
}

func TestRunsThatMigrateToAKeyTakeTurns(t *testing.T) {
	r := newRig(t)
	r.lead(fmt.Sprintf(approved, "chat", ""))
	clerk := r.counter("clerk", 8)
	ids := []string{"one", "two", "three"}
	for _, id := range ids {
		r.start("chat", id)
		clerk.serve(1)
		r.await(id, schemas.StatusWaiting)
	}
	must(r.Apply(r.ctx, r.sources(fmt.Sprintf(approved, "chat", "concurrency: { max: 1 }"))...))(t)
	if _, err := r.Migrate(r.ctx, schemas.MigrateRequest{Run: "one", Map: map[string]string{"asc": "ask"}}); schemas.CodeOf(err) != schemas.CodeInvalid {
		t.Errorf("a map from a state that never was gives %v", err)
	}
	for _, id := range ids {
		must(r.Migrate(r.ctx, schemas.MigrateRequest{Run: id}))(t)
		r.check(r.Answer(r.ctx, client.Answer{Run: id, Text: map[string]string{"ok": "true"}}))
	}
	r.await("two", schemas.StatusQueued)
	if got, want := clerk.serve(3), []string{"one after", "two after", "three after"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestQueuedRunsMigrateToAKeyAndKeepTheirTimeout(t *testing.T) {
	r := newRig(t)
	r.lead(fmt.Sprintf(approved, "chat", ""))
	clerk := r.counter("clerk", 8)
	r.check(r.Pause(r.ctx, "chat"))
	r.start("chat", "one")
	r.start("chat", "two")
	r.start("chat", "-")
	must(r.Apply(r.ctx, r.sources(fmt.Sprintf(approved, "chat", `timeout: 1h, concurrency: { key: "{{ input == '-' ? '' : 'k' }}" }`))...))(t)
	for id, want := range map[string]schemas.MigrationOutcome{"one": schemas.MigrationMoved, "two": schemas.MigrationMoved, "-": schemas.MigrationStuck} {
		if got := must(r.Migrate(r.ctx, schemas.MigrateRequest{Run: id}))(t); got.Outcome != want {
			t.Errorf("got %+v", got)
		}
	}
	r.check(r.Cancel(r.ctx, "-"))
	r.check(r.Resume(r.ctx, "chat"))
	clerk.next("one before")
	if run := r.await("two", schemas.StatusQueued); run.Delay != schemas.DelayKey || run.Due != 0 {
		t.Errorf("the second is %s", schemas.JSON(run))
	}
}

func TestARunLendsOnceACallThatWasCutOffCanNoLongerBeOut(t *testing.T) {
	r := newRig(t)
	r.lead(strings.Replace(fmt.Sprintf(approved, "chat", "concurrency: { lend: true }"), "transitions: [{ toState: ask }]",
		"compensate: refund, transitions: [{ toState: ask, after: 100ms }]", 1))
	for _, id := range []string{"one", "two"} {
		r.start("chat", id)
	}
	r.await("two", schemas.StatusWaiting)
}
