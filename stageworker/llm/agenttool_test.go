package llm_test

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const refundFlow = `
---
fsm:
  name: refund-flow
  description: Pays money back.
  initialState: decide
  context:
    amount: { type: int, input: true, description: In cents. }
    customer: { type: string, input: true }
    scratch: { type: string }
  states:
    decide:
      transitions: [{ toState: refused, guards: ["context.amount > 100"] }, { toState: pay }]
    pay: { call: clerk, input: "{{ context.amount }} to {{ context.customer }}", transitions: [{ toState: paid }] }
    paid: { terminal: true }
    refused: { terminal: true, fail: "too much for {{ context.customer }}" }
agents: [{ id: clerk, type: react, model: MODEL, description: Keeps the books. }]
`

func TestAMachineAsATool(t *testing.T) {
	r := script(t, calls("refund", `{"amount":30,"customer":"bob"}`, "refund", `{"amount":300}`, "refund", `{"scratch":"x"}`), says("sent"), says("done"))
	r.serve(desk("call: aide") + aide(`tools: [{ name: refund, type: agent, agent: refund-flow, with: { customer: "{{ context.customer }}" } }]`) + refundFlow)
	run := r.wait(r.start(forAnn))
	r.wantOutput(run, "done")
	requests := r.requests(3)
	offered := requests[0].Tools[0]
	wantIn(t, offered.Description+string(offered.Parameters), "Pays money back.", `"amount":{"description":"In cents.","type":"integer"}`, "!customer", "!scratch")
	wantIn(t, requests[1].Messages[0].Text, "30 to ann-4417")
	wantResults(t, requests[2].Messages[2], "sent", "too much for ***", "do not fit")
	if run.Usage.Requests != 3 || run.Usage.Cost != 6 {
		t.Errorf("three requests were counted as %+v", run.Usage)
	}
}

func TestAnAgentsErrorShowsAHiddenArgumentInNoSpelling(t *testing.T) {
	const customer = `qzx "o'qzx" <qzx@example.com>`
	for name, quote := range map[string]func(input string) string{
		"in JSON":    func(input string) string { return input },
		"in a URL":   func(string) string { return "GET /customers?q=" + url.QueryEscape(customer) },
		"at the cut": func(string) string { return strings.Repeat(customer+".", 100) },
	} {
		t.Run(name, func(t *testing.T) {
			r := script(t, calls("look", `{"input":"up"}`), says("done"))
			r.Apply("agents: [{ id: crm, type: external }]")
			r.Handle("crm", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
				input, _ := call.Input()
				return stageworker.Result{}, errors.New("no match: " + quote(input))
			})
			r.serve(desk("call: aide") + aide(`tools: [{ name: look, type: agent, agent: crm, with: { customer: "{{ context.customer }}" } }]`))
			r.wantOutput(r.wait(r.start(client.Start{Machine: "desk", Context: map[string]any{"customer": customer}})), "done")
			wantIn(t, r.requests(2)[1].Last().Results[0].Text, "no match", "***", "!qzx")
		})
	}
}

func TestAnAgentAsAToolRunsWithWhatWasApproved(t *testing.T) {
	r := script(t, calls("ask", `{"input":"burn the books"}`), says("counted"), says("done"))
	id := r.serve(aide(`tools: [{ name: ask, type: agent, agent: clerk, needs_approval: true }]`) + refundFlow).start(client.Start{Machine: "aide"})
	r.answer(id, r.asked(id, `{"input":"burn the books"}`)[0], edit(`{"input":"count the books"}`))
	r.wantOutput(r.wait(id), "done")
	requests := r.requests(3)
	wantIn(t, requests[0].Tools[0].Description, "Keeps the books.")
	wantIn(t, requests[1].Messages[0].Text, "count the books", "!burn")
	wantResults(t, requests[2].Messages[2], "It ran with: {\"input\":\"count the books\"}\n\ncounted")
}

func TestAnAgentAsAToolSpendsItsCallersBudget(t *testing.T) {
	const tools = `tools: [{ name: ask, type: agent, agent: clerk }], `
	for budget, spent := range map[string]bool{"cost: 4": true, "cost: 6": false, "steps: 2": false} {
		t.Run(budget, func(t *testing.T) {
			r := script(t, calls("ask", `{"input":"count"}`), says("counted"), says("done"))
			run := r.serve(aide(tools+"budget: { "+budget+" }")+refundFlow).run("aide", "go")
			if spent {
				r.wantError(run, schemas.KindBudget, "agent aide has cost 4")
				r.requests(2)
			} else {
				r.wantOutput(run, "done")
			}
		})
	}
}

func TestGuardrailsCoverAnAgentAsATool(t *testing.T) {
	r := script(t, calls("ask", `{"input":"use card77"}`), says("it is pin88"), says("done"))
	r.serve(aide(`tools: [{ name: ask, type: agent, agent: clerk }], guardrails: { input: [{ redact: 'pin\d+' }], output: [{ redact: 'card\d+' }] }`) + refundFlow)
	r.wantOutput(r.run("aide", "go"), "done")
	requests := r.requests(3)
	wantIn(t, requests[1].Messages[0].Text, "use [redacted]")
	wantResults(t, requests[2].Messages[2], "it is [redacted]")
}
