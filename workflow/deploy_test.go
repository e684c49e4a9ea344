package workflow_test

import (
	"context"
	"strings"
	"sync"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/workflow"
)

func pricing(output string) *workflow.Workflow {
	w := workflow.New("price")
	w.State("work").Do(say("")).Then("done")
	w.End("done").Output(output)
	return w
}

func TestServingAgainUndoesNoApply(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	served := func(w *workflow.Workflow) string {
		ctx, stop := context.WithCancel(t.Context())
		var serving sync.WaitGroup
		defer serving.Wait()
		defer stop()
		serving.Go(func() { _ = w.Serve(ctx, m.Conn(), stageworker.Config{}) })
		for { // its first run shows that it has applied, since only it has the function
			if run, err := m.Client().Run(ctx, client.Start{Machine: "price"}); err == nil {
				return *m.Run(run.Machine, "").Output
			}
		}
	}
	served(pricing("faulty"))
	check(t, pricing("mended").Apply(t.Context(), m.Client(), nil))
	if got := served(pricing("faulty")); got != "mended" {
		t.Errorf("after a restart, the output is %q", got)
	}
	if got := served(pricing("edited")); got != "edited" {
		t.Errorf("with a new build, the output is %q", got)
	}
}

func TestALaterBuildLiftsItsOwnLimitAndNoOther(t *testing.T) {
	t.Parallel()
	m := meshtest.New(t)
	limited := func() bool {
		source, err := m.Client().Source(t.Context(), "price.work.do", 0)
		check(t, err)
		return strings.Contains(source.Text, "concurrency")
	}
	w := pricing("done")
	w.State("work").Limit = schemas.Limit{Concurrency: 1}
	check(t, w.Apply(t.Context(), m.Client(), m.Worker()))
	if run := m.Run("price", ""); !limited() || run.Status != schemas.StatusCompleted {
		t.Fatalf("with a limit, the run is %s", schemas.JSON(run))
	}
	check(t, pricing("done").Apply(t.Context(), m.Client(), nil))
	if limited() {
		t.Error("the limit has outlasted its line")
	}
	m.Apply("agents: [{id: price.work.do, type: external, limit: {concurrency: 3}}]\n---\n" + sourceOf(t, m, "price"))
	check(t, pricing("done").Apply(t.Context(), m.Client(), nil))
	if !limited() {
		t.Error("an operator's limit has been lifted")
	}
}

func sourceOf(t *testing.T, m *meshtest.Mesh, name string) string {
	source, err := m.Client().Source(t.Context(), name, 0)
	check(t, err)
	return source.Text
}

func TestSettingsThatCanHaveNoEffectAreFindings(t *testing.T) {
	w := workflow.New("slips")
	s := w.State("work").Call("elsewhere").Then("done")
	s.Limit.Rate, s.Compensate.Attempts = "1/s", 3
	w.State("done").Do(say("")).Then("end").Limit.Rate = "often"
	w.End("end")
	for _, want := range []string{"has a Limit, but", "has a Compensate, but", "often"} {
		if err := w.Check().Err(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the findings lack %q: %v", want, err)
		}
	}
}
