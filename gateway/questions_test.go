package gateway

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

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
	first := r.get("/runs/c1").expect(t, http.StatusOK, "clerk asks to run pay", "amount a number", `</textarea>\u202eann`)
	answer := func(page response, verdict, amount, more, reason string) response {
		return r.submit(page, "/runs/c1/answer", "verdict", verdict, "field.arguments.amount", amount, "field.more", more, "field.reason", reason)
	}
	answer(first, "approve", "8,", "{", "").expect(t, http.StatusBadRequest, "2 fields are wrong", "this is not a number", "this is not a JSON object")
	answer(first, "approve", "8.5", "", "").expect(t, http.StatusConflict, "amount a number arguments.amount: got number, want integer")
	answer(first, "approve", "8", `{"to": null, "via": "post"}`, "").expect(t, http.StatusSeeOther)
	must(r.Client().Until(t.Context(), "c1", func(run *schemas.Run) bool {
		return len(run.Waiting) == 1 && strings.Contains(string(run.Waiting[0].Arguments), "81")
	}))
	answer(first, "reject", "8", "", "").expect(t, http.StatusConflict, "out of date")
	answer(r.get("/inbox"), "reject", "whatever", "", "not today").expect(t, http.StatusSeeOther)
	if run := must(r.Client().Wait(t.Context(), "c1")); *run.Output != `{"amount":8,"via":"post"};not today;` {
		t.Errorf("the agent was told %s", *run.Output)
	}
}

func TestBrowserApprovesAToolAndRejectsTheNext(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRig(t)
	r.asksTwice("c1")
	b.open(r.url + "/runs/c1")
	b.tabTo(`[value="approve"]`)
	b.until(`document.readyState == "complete" && document.querySelector('[name="field.arguments.amount"]')?.value == "81"`)
	b.enter("reason", "not today")
	b.tabTo(`[value="reject"]`)
	b.sees("#result", `{"amount":80,"to":"</textarea>`)
	b.sees("#result", "not today")
}

// asksToMail starts a run whose call asks for one approval, and ends with the arguments that it is given.
func (r *rig) asksToMail(id string, arguments map[string]any) {
	r.Apply("agents: [{ id: mailer, type: external }]")
	r.Handle("mailer", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		if o := call.Outcomes["mail"]; call.Resumed > 0 {
			return stageworker.Result{Output: fmt.Sprint(o.Edited, " ", must(call.Text(o.Value)))}, nil
		}
		return stageworker.Result{Needs: []schemas.Need{{
			ID: "mail", Tool: "send_mail", Arguments: schemas.Value{Inline: arguments},
			Schema: `{"properties": {"to": {"description": "Who gets it."}, "speed": {"enum": ["slow", "fast"]}}}`,
		}}}, nil
	})
	r.start(client.Start{Machine: "mailer", ID: id})
}

func TestBrowserEditsOneArgumentAndTheRestComeBackExactly(t *testing.T) {
	t.Parallel()
	b, r := newBrowser(t), newRig(t)
	arguments := map[string]any{
		"to": "ann", "account": int64(9007199254740993), "body": "\nDear Ann,\n\n  it is <b>paid</b>.\n", "raw": "a\r\nb\x00\u200b\u202e\ttab", "padded": " x ",
		"empty": "", "none": nil, "urgent": true, "speed": "slow", "rate": 0.1, "odd \"key\"\n.": "y", "": 1,
		"copies": []any{int64(-9223372036854775808), map[string]any{"a": "\u00a0"}},
	}
	r.asksToMail("same", arguments)
	must(r.Client().Start(t.Context(), client.Start{Machine: "mailer", ID: "edited"}))
	r.parked("edited")
	b.open(r.url + "/runs/same/answer")
	b.sees(".arguments", "Who gets it.")
	b.holds("field.arguments.raw", `"a\r\nb\u0000\u200b\u202e\ttab"`)
	b.holds("field.arguments.body", arguments["body"].(string))
	b.click(`[value="approve"]`)
	if got, want := *must(r.Client().Wait(t.Context(), "same")).Output, "false "+schemas.JSON(arguments); got != want {
		t.Errorf("untouched, the tool gets\n%s, want\n%s", got, want)
	}

	b.sees("#taken", "same")
	b.open(r.url + "/runs/edited/answer")
	b.until(`!void addEventListener("submit", () => window.submitted = true)`)
	b.enter("arguments.to", "\r") // which must not approve
	b.until(`!window.submitted && document.querySelector(".arguments")`)
	b.retype("field.arguments.to", `bo "b"`)
	b.click(`[value="false"]`)
	b.click(`[value="fast"]`)
	b.click(`[value="approve"]`)
	want := maps.Clone(arguments)
	want["to"], want["urgent"], want["speed"] = `bo "b"`, false, "fast"
	if got, want := *must(r.Client().Wait(t.Context(), "edited")).Output, "true "+schemas.JSON(want); got != want {
		t.Errorf("edited, the tool gets\n%s, want\n%s", got, want)
	}
}
