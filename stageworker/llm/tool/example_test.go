package tool_test

import (
	"context"
	"fmt"

	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

func ExampleFunc() {
	onLoan := map[int64][]string{7: {"Middlemarch", "Kidnapped"}}

	type query struct {
		Member int64 `json:"member" jsonschema:"The number on the library card."`
	}
	loans := tool.Func("loans.open", "List a member's open loans.",
		func(_ context.Context, q query) ([]string, error) { return onLoan[q.Member], nil })
	loans.ReadOnly = true // harmless to run again after a crash

	fmt.Println(loans.Run(context.Background(), tool.Call{Arguments: []byte(`{"member": 7}`)}))
	// Output: ["Middlemarch","Kidnapped"] <nil>
}
