package workflow_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/stagebell/stagebell/workflow"
)

func ExampleWorkflow_NewStep() {
	w := workflow.New("till")
	price := workflow.NewVar[float64](w, "price")
	discount := workflow.NewVar[float64](w, "discount").Default(0.25)
	reduce := func(_ context.Context, s *workflow.Step) (string, error) {
		if s.Input() == "gift card" {
			return "", errors.New("gift cards are never reduced")
		}
		price.Set(s, price.Get(s)*(1-discount.Get(s)))
		return "reduced " + s.Input(), nil
	}

	s := w.NewStep(workflow.Given{Input: "boots", Values: []workflow.Value{price.Of(80)}})
	output, err := reduce(context.Background(), s)
	fmt.Println(output, err, price.Get(s))
	// Output: reduced boots <nil> 60
}
