package workflow_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/workflow"
)

func agent(output string) stageworker.Handler {
	return stageworker.Text(func(context.Context, string) (string, error) { return output, nil })
}

func TestNamedConditionsAreInTheHistoryByName(t *testing.T) {
	t.Parallel()
	began := time.Now()
	w := workflow.New("gate")
	w.State("sort").
		When(func(*step) bool { return false }, "in", workflow.Named("member")).
		When(func(s *step) bool { return s.Started().After(began.Add(-time.Second)) }, "in", workflow.Named("new"))
	w.End("in")
	result, err := w.Run(t.Context(), "")
	check(t, err)
	var verdicts []string
	for _, e := range result.History {
		if e.Type == schemas.EventDecided {
			verdicts = append(verdicts, fmt.Sprint(e.Agent, " ", *e.Holds))
		}
	}
	want(t, "the verdicts", verdicts, []string{"gate.sort.if-member false", "gate.sort.if-new true"})
}

func TestACalleeIsChosenAtRunTimeAmongItsChoicesOnly(t *testing.T) {
	t.Parallel()
	w := workflow.New("switchboard").Agent("sales", agent("sold")).Agent("repairs", agent("mended")).Agent("vault", agent("opened"))
	w.State("greet").Parallel(workflow.Call("vault"), workflow.Do("hello", say(""))).UndoBy("sales").Then("connect")
	w.State("connect").CallOneOf("{{ input }}", "sales", "repairs").Then("done")
	w.End("done")
	result, err := w.Run(t.Context(), "repairs")
	check(t, err)
	want(t, "the output", result.Output, "mended")
	result, _ = w.Run(t.Context(), "vault")
	want(t, "the error", result.Run.Error.Kind, schemas.KindExpression)
}

func TestAgentsAndMachinesOfTheMeshTakeAndGiveVariables(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	m.Apply(`
fsm:
  name: count
  initialState: done
  context: { things: { type: list, input: true } }
  states: { done: { terminal: true, output: "{{ size(context.things) }}" } }`)
	w := workflow.New("basket").Agent("picker", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		input, err := call.Input()
		return stageworker.Result{Set: map[string]any{"fruit": strings.Fields(input)}}, err
	})
	fruit := workflow.NewVar[[]string](w, "fruit").Schema(`{"maxItems": 2}`)
	w.State("pick").Call("picker").Writes(fruit).Then("count")
	w.State("count").Call("count").With("things", "{{ context.fruit }}").Then("done")
	w.End("done")
	check(t, w.Apply(t.Context(), m.Client(), m.Worker()))
	want(t, "the output", *m.Run("basket", "fig plum").Output, "2")
	want(t, "the error", m.Run("basket", "fig plum pear").Error.Kind, schemas.KindInvalidOutput)
}

func TestEachVisitAsksAnewUnlessAValueIsKept(t *testing.T) {
	t.Parallel()
	w := workflow.New("form").Agent("clerk", agent("fresh"))
	stale := workflow.NewVar[string](w, "stale").Default("old")
	kept := workflow.NewVar[string](w, "kept").Default("old")
	w.State("fill").Require(stale, "clerk").Ask(kept, "", workflow.Keep()).
		Ask(workflow.NewVar[string](w, "remark"), "", workflow.Optional()).Then("done")
	w.End("done").Output("{{ context.stale }} {{ context.kept }}")
	result, err := w.Run(t.Context(), "")
	check(t, err)
	want(t, "the output", result.Output, "fresh old")
}

func TestRunAnswersTheWorkflowThatOwnsTheVariable(t *testing.T) {
	t.Parallel()
	child := workflow.New("inner")
	inner := workflow.NewVar[string](child, "name")
	child.State("ask-inner").Ask(inner, "").Then("done")
	child.End("done").Output("{{ context.name }}")
	w := workflow.New("outer")
	outer := workflow.NewVar[string](w, "name")
	w.State("child").Child(child).Then("ask-outer")
	w.State("ask-outer").Ask(outer, "").Then("done")
	w.End("done").Output("{{ output }} {{ context.name }}")
	result, err := w.Run(t.Context(), "", outer.Of("out"), inner.Of("in"))
	check(t, err)
	want(t, "the output", result.Output, "in out")
}

func TestWithDoesNotStopACallToAnAgent(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	m.Apply(`agents: [{ id: filer, type: external }]`)
	w := workflow.New("office").Agent("filer", agent("filed"))
	w.State("file").Call("filer").With("copies", 3).Then("done")
	w.End("done")
	check(t, w.Apply(t.Context(), m.Client(), m.Worker()))
	want(t, "the output", *m.Run("office", "").Output, "filed")
}
