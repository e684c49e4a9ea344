package workflow_test

import (
	"context"
	"fmt"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/workflow"
)

func ExampleWorkflow_fields() {
	w := workflow.New("billing")
	customer := workflow.NewVar[string](w, "customer").Input().Default("acme")
	pay := func(_ context.Context, s *workflow.Step) (string, error) { return "charged " + customer.Get(s), nil }
	refund := func(context.Context, *workflow.Step) error { return nil }

	w.Schedule.Cron = "0 6 * * *"
	w.Policy.Concurrency.Key = "{{ context.customer }}"
	w.Policy.OnFailure = "hold"

	charge := w.State("charge").Do(pay).Undo(refund).Then("done")
	charge.Limit = schemas.Limit{Concurrency: 4, Rate: "10/s"}
	charge.Compensate.Attempts = 10
	charge.Leaving = []workflow.Effect{{Emit: "charged", Value: "{{ context.customer }}"}}
	w.End("done")

	result, err := w.Run(context.Background(), "")
	if err != nil {
		panic(err)
	}
	fmt.Println(result.Output)
	// Output: charged acme
}
