package workflow_test

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/stagebell/stagebell/workflow"
)

func Example() {
	w := workflow.New("expense")
	amount := workflow.NewVar[float64](w, "amount").Input()
	approved := workflow.NewVar[bool](w, "approved")

	small := func(s *workflow.Step) bool { return amount.Get(s) <= 100 }
	pay := func(_ context.Context, s *workflow.Step) (string, error) {
		return fmt.Sprintf("paid %.2f for %s", amount.Get(s), s.RunInput()), nil
	}

	w.State("sort").When(small, "pay").Then("approve")
	w.State("approve").Ask(approved, "Pay {{ context.amount }} for {{ input }}?").
		If(approved.Is(true), "pay").
		After(72*time.Hour, "declined").
		Then("declined")
	w.State("pay").Do(pay).Retry(3, time.Second).Then("done")
	w.End("done")
	w.End("declined").Output("not paid")

	result, err := w.Run(context.Background(), "a train ticket", amount.Of(240), approved.Of(true))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Output, result.Run.Path)
	// Output: paid 240.00 for a train ticket [sort approve pay done]
}

func ExampleState_Undo() {
	book := func(what string) workflow.Action {
		return func(context.Context, *workflow.Step) (string, error) {
			if what == "car" {
				return "", fmt.Errorf("no %s is free", what)
			}
			return what + " booking", nil
		}
	}
	cancel := func(_ context.Context, s *workflow.Step) error {
		fmt.Println("cancelling the", s.Input())
		return nil
	}

	w := workflow.New("trip")
	w.State("flight").Do(book("flight")).Undo(cancel).Then("hotel")
	w.State("hotel").Do(book("hotel")).Undo(cancel).Then("car")
	w.State("car").Do(book("car")).Undo(cancel).Then("done")
	w.End("done")

	_, err := w.Run(context.Background(), "")
	fmt.Println(err)
	// Output:
	// cancelling the hotel booking
	// cancelling the flight booking
	// no car is free
}

func ExampleState_ForEach() {
	w := workflow.New("shout")
	words := workflow.NewVar[[]string](w, "words").Input()
	loud := workflow.NewVar[[]string](w, "loud")
	upper := func(_ context.Context, s *workflow.Step) (string, error) { return strings.ToUpper(s.Input()), nil }

	w.State("each").ForEach(words.Expr()).Do(upper).Into(loud).Then("done")
	w.End("done")

	result, err := w.Run(context.Background(), "", words.Of([]string{"places", "please"}))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(loud.From(result.Run))
	// Output: [PLACES PLEASE] <nil>
}
