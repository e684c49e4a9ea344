package consumer

import (
	"context"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/workflow"
)

func TestAWorkflowCallsAWorker(t *testing.T) {
	w := workflow.New("announce")
	w.State("word").Do(func(_ context.Context, s *workflow.Step) (string, error) {
		return s.Input() + ", please", nil
	}).Then("call")
	w.State("call").Call("shout").Then("done")
	w.End("done")

	m := meshtest.New(t)
	m.Handle("shout", stageworker.Text(func(_ context.Context, in string) (string, error) {
		return strings.ToUpper(in), nil
	}))
	if err := w.Apply(t.Context(), m.Client(), m.Worker()); err != nil {
		t.Fatal(err)
	}
	if run := m.Run("announce", "places"); run.Output == nil || *run.Output != "PLACES, PLEASE" {
		t.Errorf("got %+v", run)
	}
}
