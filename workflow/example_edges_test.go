package workflow_test

import (
	"context"
	"fmt"

	"github.com/stagebell/stagebell/workflow"
)

func ExampleNamed() {
	w := workflow.New("expense")
	amount := workflow.NewVar[float64](w, "amount").Input()
	small := func(s *workflow.Step) bool { return amount.Get(s) <= 100 }

	w.State("sort").When(small, "pay", workflow.Named("small")).Then("refer")
	w.End("pay")
	w.End("refer")

	fmt.Println(w.Agents())
	// Output: [expense.sort.if-small]
}

func ExampleSplit() {
	w := workflow.New("expense")
	user := workflow.NewVar[string](w, "user").Input()

	w.State("sort").If(workflow.Split(user, "fast-lane", 0.1), "pay").Then("refer") // a tenth of the users
	w.End("pay")
	w.End("refer")

	for _, id := range []string{"u-204", "u-207", "u-204"} {
		result, err := w.Run(context.Background(), "", user.Of(id))
		if err != nil {
			panic(err)
		}
		fmt.Println(id, result.Run.Path)
	}
	// Output:
	// u-204 [sort pay]
	// u-207 [sort refer]
	// u-204 [sort pay]
}
