package workflow

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// everything says each key of fsm once or more.
func everything() *Workflow {
	act := func(context.Context, *Step) (string, error) { return "", nil }
	hook := func(context.Context, *Step) error { return nil }
	child := New("child")
	NewVar[string](child, "given").Input()
	NewVar[string](child, "note")
	child.End("done")

	w := New("all").Timeout(time.Hour).MaxVisits(5).Budget(1000, 1).Retention(time.Hour).Agent("scribe", stageworker.Text(nil))
	w.Version, w.Description = "1", "Everything."
	w.Schedule.Cron, w.Schedule.Timezone, w.Schedule.Input = "@daily", "Europe/Oslo", "tick"
	p := &w.Policy
	p.Share, p.Priority, p.OnFailure = "{{ input }}", schemas.PriorityHigh, "hold"
	p.Concurrency.Key, p.Concurrency.Max, p.Concurrency.Busy, p.Concurrency.Lend = "{{ run.thread }}", 2, "queue", true
	p.MaxExchangesPerStage, p.MaxExchangesPerAgentPerStage, p.CheckpointEvery = 9, 3, 2

	note := NewVar[string](w, "note").Input().Index().Describe("A note.").Default("none")
	items := NewVar[[]string](w, "items").Private().Schema(`{"maxItems": 9}`)
	verdict := NewEnum(w, "verdict", "yes", "no")
	effects := []Effect{{Assign: note, Value: "{{ input }}"}, {Append: items, Value: "one"}, {Emit: "noted", Value: 1}}
	edge := []EdgeOption{Priority(1), Causing(effects...), OnlyWhen(func(*Step) bool { return true })}

	w.State("ask").Describe("Decide.").Ask(verdict, "Well?", Optional(), Keep()).Require(note, "scribe").After(time.Hour, "work", edge...)
	s := w.State("work").Do(act).OnEnter(hook).MapInput(act).MapOutput(hook).OnExit(hook).Undo(hook).Retry(2, time.Second).Timeout(time.Minute).
		Then("each").OnError("failed", edge...)
	s.Entering, s.Leaving, s.MaxBackoff = effects, effects, time.Minute
	s.Limit = schemas.Limit{Concurrency: 2, Rate: "10/s", Tokens: "1000/m"}
	undo := &s.Compensate
	undo.Input, undo.Attempts, undo.Backoff, undo.MaxBackoff, undo.Timeout = "{{ undo.key }}", 3, time.Second, time.Minute, time.Minute
	w.State("each").Child(child).With("given", "{{ item }}").Input("{{ item }}").ForEach(items.Expr()).Concurrency(2).Settled().Then("again")
	w.State("again").CallOneOf("{{ context.note }}", "scribe").Into(note).Writes(verdict).Loop(3, "output == ''").Then("both")
	branch := Call("scribe").Into(note).Writes(verdict)
	scan := NewVar[[]byte](w, "scan").Input()
	branch.Name, branch.Attach = "first", []Field{scan}
	w.State("both").Parallel(branch, Child(child).With("given", "x").Input("y")).Then("look")
	w.State("look").Call("scribe").Then("pay").Attach = []Field{scan}
	paid := NewVar[string](w, "paid")
	w.State("pay").Await(paid).Then("done")
	w.Triggers = []Trigger{
		{Name: "made", Stream: "ORDERS", Subject: "orders.made", ID: "o-{{ message.id }}", Input: "{{ message }}", Thread: "t", Set: map[Field]any{note: "{{ message.id }}"}},
		{Name: "paid", Verify: "stripe", SecretEnv: "SECRET", When: "message.paid", Where: map[Field]any{note: "{{ message.id }}"}, Submitted: true, Set: map[Field]any{paid: "yes"}},
		{Name: "told", Machine: "other", Event: "completed", Run: "{{ message.thread }}", Set: map[Field]any{paid: "yes"}},
	}
	w.End("done").Output("fine")
	w.End("failed").Fail("no")
	return w
}

// keys notes the path of each key of a type, and whether some value has it.
func keys(found map[string]bool, path string, v reflect.Value) {
	switch t := v.Type(); {
	case t.Kind() == reflect.Pointer && v.IsNil(), t.Kind() == reflect.Slice && v.Len() == 0:
		keys(found, path, reflect.Zero(t.Elem()))
	case t.Kind() == reflect.Pointer:
		keys(found, path, v.Elem())
	case t.Kind() == reflect.Slice:
		for i := range v.Len() {
			keys(found, path, v.Index(i))
		}
	case t.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			at := path
			if key, _, _ := strings.Cut(field.Tag.Get("json"), ","); key != "" {
				at += "." + key
				found[at] = found[at] || !value.IsZero()
			}
			keys(found, at, value)
		}
	}
}

func TestEveryKeyOfAMachineCanBeSaidInGo(t *testing.T) {
	w := everything()
	b := w.build()
	if err := b.findings.Err(); err != nil {
		t.Fatal(err)
	}
	found := map[string]bool{}
	fresh := &build{handlers: maps.Clone(w.agents), limits: map[string]limit{}}
	keys(found, "fsm", reflect.ValueOf(fresh.fsm(w)))
	keys(found, "limit", reflect.ValueOf(fresh.limits["all.work.do"].Limit))
	if !found["fsm.states.compensate.retry.maxBackoff"] || b.set.Callee("all.work.do").Concurrency != 2 {
		t.Fatalf("the keys or the limit have not been reached: %v", found)
	}
	delete(found, "fsm.states.onError.after") // which the check refuses in any machine
	delete(found, "fsm.triggers.submitted")   // which is another way to write the answer's
	for _, key := range slices.Sorted(maps.Keys(found)) {
		if !found[key] {
			t.Errorf("%s has no way to be said, or the workflow of this test does not say it", key)
		}
	}
}

func TestAWorkflowSaysOnFailureAsADefinitionDoes(t *testing.T) {
	for word, want := range map[string][2]bool{"": {}, "hold": {true, false}, "undo": {false, true}} {
		w := New("child")
		w.End("done")
		w.Policy.OnFailure = word
		m, err := w.Machine()
		if err != nil || [2]bool{m.Policy.Hold, m.Policy.NeverHold} != want {
			t.Errorf("%q gives %+v: %v", word, m, err)
		}
	}
}
