package gateway

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// asksTwice starts a run whose call asks for two approvals in turn, and ends with what it was told of each.
func (r *rig) asksTwice(id string) {
	r.Apply("agents: [{ id: clerk, type: external }]")
	r.Handle("clerk", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		told := ""
		if o := call.Outcomes["pay"]; call.Resumed > 0 {
			told = must(call.Text(*call.Saved)) + must(call.Text(o.Value)) + o.Reason + ";"
		}
		if call.Resumed == 2 {
			return stageworker.Result{Output: told}, nil
		}
		return stageworker.Result{Data: told, Needs: []schemas.Need{{
			ID: "pay", Tool: "pay", Schema: `{"properties": {"amount": {"type": "integer"}}}`,
			Arguments: schemas.Value{Inline: map[string]any{"amount": 80 + call.Resumed, "to": "</textarea>\u202eann"}},
		}}}, nil
	})
	r.start(client.Start{Machine: "clerk", ID: id})
}

func TestAnApprovalsFormIsForOneQuestion(t *testing.T) {
	r := newRig(t)
	r.asksTwice("c1")
	first := r.get("/runs/c1").expect(t, http.StatusOK, "clerk asks to run pay", `"amount": 80`, `</textarea>\u202eann`)
	answer := func(page response, verdict, arguments, reason string) response {
		return r.submit(page, "/runs/c1/answer", "verdict", verdict, "field.arguments", arguments, "field.reason", reason)
	}
	answer(first, "approve", `{"amount": 8`, "").expect(t, http.StatusBadRequest, "not JSON", `{"amount": 8`)
	answer(first, "approve", `{"amount": "all"}`, "").expect(t, http.StatusConflict, "arguments.amount", `"all"`)
	answer(first, "approve", `{"amount": 8}`, "").expect(t, http.StatusSeeOther)
	must(r.Client().Until(t.Context(), "c1", func(run *schemas.Run) bool {
		return len(run.Waiting) == 1 && strings.Contains(string(run.Waiting[0].Arguments), "81")
	}))
	answer(first, "approve", `{"amount": 8}`, "").expect(t, http.StatusConflict, "out of date")
	answer(r.get("/inbox"), "reject", "whatever", "not today").expect(t, http.StatusSeeOther)
	if run := must(r.Client().Wait(t.Context(), "c1")); *run.Output != `{"amount":8};not today;` {
		t.Errorf("the agent was told %s", *run.Output)
	}
}

func TestBrowserApprovesAToolAndRejectsTheNext(t *testing.T) {
	b, r := newBrowser(t), newRig(t)
	r.asksTwice("c1")
	b.do(chromedp.Navigate(r.url + "/runs/c1"))
	b.click(`[value="approve"]`)
	b.until(`document.querySelector('[name="field.arguments"]')?.value.includes("81")`)
	b.enter("reason", "not today")
	b.click(`[value="reject"]`)
	b.sees("#result", `{"amount":80,"to":"</textarea>`)
	b.sees("#result", "not today")
}
