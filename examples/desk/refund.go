package main

import (
	"context"
	"fmt"

	"github.com/stagebell/stagebell/workflow"
)

// refund is a workflow of its own, whose input is an order's id. If the payment fails, the order is
// opened again.
type refund struct {
	*workflow.Workflow
	cents workflow.Var[int]
}

func newRefund(shop *shop) *refund {
	w := workflow.New("refund")
	r := &refund{Workflow: w, cents: workflow.NewVar[int](w, "cents").Input()}
	receipt := workflow.NewVar[string](w, "receipt")

	closeOrder := func(_ context.Context, s *workflow.Step) (string, error) {
		shop.setClosed(s.RunInput(), true)
		return s.RunInput(), nil
	}
	reopen := func(_ context.Context, s *workflow.Step) error {
		shop.setClosed(s.Input(), false)
		return nil
	}
	pay := func(_ context.Context, s *workflow.Step) (string, error) {
		cents := r.cents.Get(s)
		id, err := shop.pay(s.Call().Key, cents)
		receipt.Set(s, id)
		return fmt.Sprintf("We have refunded %d.%02d for order %s (%s).", cents/100, cents%100, s.RunInput(), id), err
	}

	w.State("close-order").Do(closeOrder).Undo(reopen).Then("pay")
	w.State("pay").Do(pay).Then("paid")
	w.End("paid")
	return r
}
