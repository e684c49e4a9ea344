package stageworker_test

import (
	"context"
	"fmt"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// A handler that waits for a person, and holds no slot meanwhile.
func ExampleResult_needs() {
	handler := func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		answer, answered := call.Outcomes["size"]
		if !answered {
			return stageworker.Result{Needs: []schemas.Need{{ID: "size", Ask: "What size do you wear?"}}}, nil
		}
		size, err := call.Text(answer.Value)
		return stageworker.Result{Output: "One coat in " + size}, err
	}

	first, _ := handler(context.Background(), &stageworker.Call{})
	resumed := schemas.Summon{Resumed: 1, Outcomes: map[string]schemas.Outcome{"size": {Value: schemas.Value{Inline: "M"}}}}
	second, _ := handler(context.Background(), &stageworker.Call{Summon: resumed})
	fmt.Println(first.Needs[0].Ask, second.Output)
	// Output: What size do you wear? One coat in M
}
