package workflow_test

import (
	"context"
	"testing"

	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/workflow"
)

func TestAnInputMayBeAMapOrAStructAndAnErrorHasItsCode(t *testing.T) {
	type charge struct {
		Order string `json:"order"`
		Cents int64  `json:"cents"`
	}
	var charged, undone string
	w := workflow.New("till")
	s := w.State("charge").Input(charge{"{{ input }}", 1<<53 + 1}).Do(func(_ context.Context, s *workflow.Step) (string, error) {
		charged = s.Input()
		return "", &schemas.Error{Code: "no_line", Unknown: true}
	}).Undo(func(_ context.Context, s *workflow.Step) error {
		undone = s.Input()
		return nil
	}).Then("done").OnError("failed", workflow.Only("error.code == 'no_line'"))
	s.Compensate.Input = map[string]any{"of": []any{"{{ json(undo.input).order }}"}}
	w.End("done")
	w.End("failed").Fail("{{ error.code }}")

	m := meshtest.New(t)
	if err := w.Apply(t.Context(), m.Client(), m.Worker()); err != nil {
		t.Fatal(err)
	}
	run := m.Run("till", `a"b`)
	if run.Error == nil || run.Error.Message != "no_line" || charged != `{"cents":9007199254740993,"order":"a\"b"}` || undone != `{"of":["a\"b"]}` {
		t.Errorf("got %v, after %s and %s", run.Error, charged, undone)
	}
}
