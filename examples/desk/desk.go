package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/stagebell/stagebell/workflow"
)

// desk is a bicycle shop's help desk. Its input is a customer's message, and its output the reply.
type desk struct {
	*workflow.Workflow
	shop   *shop
	refund *refund
	intent workflow.Var[string]
	order  workflow.Var[Order]
	// reply is what a person at the shop writes when the desk cannot answer.
	reply workflow.Var[string]
}

func newDesk(shop *shop) *desk {
	w := workflow.New("desk")
	d := &desk{
		Workflow: w, shop: shop, refund: newRefund(shop),
		intent: workflow.NewEnum(w, "intent", "status", "refund", "complaint", "other"),
		order:  workflow.NewVar[Order](w, "order"),
		reply:  workflow.NewVar[string](w, "reply"),
	}

	w.State("classify").Do(classify).Into(d.intent).
		If(d.intent.Is("complaint"), "complaint").
		If(d.intent.Is("other"), "faq").
		Then("find-order")
	w.State("faq").Do(answerFAQ).Then("done").OnError("escalate")

	w.State("find-order").Do(d.findOrder).Timeout(5*time.Second).Retry(3, time.Second).
		If(d.intent.Is("status"), "done").
		When(d.orderIs("packing"), "refund", workflow.Named("not-sent")).
		When(d.orderIs("delivered"), "await-return", workflow.Named("delivered")).
		Then("escalate").
		OnError("escalate")

	w.State("await-return").Do(d.trackReturn).Loop(5, "output == 'back at the shop'").
		Then("refund").
		OnError("escalate")

	w.State("refund").Child(d.refund.Workflow).
		MapInput(func(_ context.Context, s *workflow.Step) (string, error) {
			d.refund.cents.Pass(s, d.order.Get(s).Cents)
			return d.order.Get(s).ID, nil
		}).
		MapOutput(func(_ context.Context, s *workflow.Step) error {
			s.SetMeta("receipt", workflow.Data[struct{ Receipt string }](s).Receipt)
			return nil
		}).
		Then("done").
		OnError("escalate")

	angry := workflow.NewVar[bool](w, "angry")
	w.State("complaint").Input("{{ input }}").Parallel(
		workflow.Do("file", d.fileComplaint),
		workflow.Do("mood", readMood).Into(angry),
		workflow.Do("voucher", d.offerVoucher),
	).If(angry.Is(true), "escalate").Then("apologise")
	w.End("apologise").Output("We are sorry. {{ data[0].output }} {{ data[2].output }}")

	w.State("escalate").Ask(d.reply, "A customer wrote: {{ input }}").
		After(24*time.Hour, "overdue").
		Then("answered")
	w.End("answered").Output("{{ context.reply }}")
	w.End("overdue").Fail("nobody answered the customer within a day")
	w.End("done")
	return d
}

func (d *desk) findOrder(_ context.Context, s *workflow.Step) (string, error) {
	order, err := d.shop.find(s.RunInput())
	d.order.Set(s, order)
	return fmt.Sprintf("Order %s is %s.", order.ID, order.Status), err
}

func (d *desk) orderIs(status string) workflow.Condition {
	return func(s *workflow.Step) bool { return d.order.Get(s).Status == status }
}

func (d *desk) trackReturn(_ context.Context, s *workflow.Step) (string, error) {
	return d.shop.trackReturn(d.order.Get(s).ID), nil
}

func (d *desk) fileComplaint(_ context.Context, s *workflow.Step) (string, error) {
	return "Your complaint is " + d.shop.record(s.Call().Key, "case", s.Input()) + ".", nil
}

func (d *desk) offerVoucher(_ context.Context, s *workflow.Step) (string, error) {
	return "Here is " + d.shop.record(s.Call().Key, "voucher", "a free service") + " for a free service.", nil
}

func mentions(text string, words ...string) bool {
	for _, word := range words {
		if strings.Contains(strings.ToLower(text), word) {
			return true
		}
	}
	return false
}

// classify goes by keywords. To have a model do it, replace Do(classify) with a Call to a model agent.
func classify(_ context.Context, s *workflow.Step) (string, error) {
	switch text := s.Input(); {
	case mentions(text, "refund", "money back", "return"):
		return "refund", nil
	case mentions(text, "where", "status", "when will"):
		return "status", nil
	case mentions(text, "broken", "rude", "scratched", "unhappy"):
		return "complaint", nil
	}
	return "other", nil
}

func readMood(_ context.Context, s *workflow.Step) (string, error) {
	return fmt.Sprint(mentions(s.Input(), "!!", "lawyer", "never again")), nil
}

func answerFAQ(_ context.Context, s *workflow.Step) (string, error) {
	if mentions(s.RunInput(), "open", "hours") {
		return "We are open from nine to six, Tuesday to Saturday.", nil
	}
	return "", fmt.Errorf("no stock answer fits %q", s.RunInput())
}
