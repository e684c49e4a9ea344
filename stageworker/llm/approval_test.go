package llm_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

// pay registers a tool that takes a whole amount, and returns its entry with more keys.
func (r *rig) pay(keys string) (*ledger, string) {
	paid := &ledger{}
	r.functions = append(r.functions, tool.Tool{
		Name: "pay", Run: paid.run, Parameters: []byte(`{"type":"object","properties":{"amount":{"type":"integer"},"customer":{}},"required":["amount"]}`),
	})
	return paid, "tools: [{ name: pay, type: function, function: pay, " + keys + " }]"
}

// asked waits until a run asks for the approval of calls with these arguments and no others, and returns their fields.
func (r *rig) asked(id string, arguments ...string) []string {
	r.t.Helper()
	run, err := r.Client().WaitParked(r.ctx, id)
	if err != nil {
		r.t.Fatal(err)
	}
	var fields, got []string
	for _, w := range run.Waiting {
		if w.Type == "approval" {
			fields, got = append(fields, w.Field), append(got, schemas.JSON(w.Arguments))
		}
	}
	if !slices.Equal(got, arguments) {
		r.t.Fatalf("want approvals of %s, got %s", arguments, schemas.JSON(run))
	}
	return fields
}

func (r *rig) answer(id, field, text string) {
	r.t.Helper()
	if err := r.Client().Answer(r.ctx, client.Answer{Run: id, Text: map[string]string{field: text}}); err != nil {
		r.t.Fatal(err)
	}
}

func edit(arguments string) string { return `{"verdict": "approve", "arguments": ` + arguments + `}` }

func (l *ledger) want(t *testing.T, arguments ...string) {
	t.Helper()
	var got []string
	keys := map[string]bool{}
	for _, call := range l.all() {
		got, keys[call.Key] = append(got, string(call.Arguments)), true
	}
	if slices.Sort(got); !slices.Equal(got, arguments) || len(keys) != len(got) {
		t.Fatalf("want calls with %s, got %s with %d keys", arguments, got, len(keys))
	}
}

func TestEachGatedCallOfAReplyIsAQuestion(t *testing.T) {
	r := script(t, calls("pay", `{"amount":5}`, "pay", `{"amount":60}`, "pay", `{"amount":60}`, "pay", `{"amount":1,"amount":70}`, "pay", `{"amount":"x"}`), says("done"))
	paid, tools := r.pay(`needs_approval: "arguments.amount > 50"`)
	id := r.react(tools).start(client.Start{Machine: "aide"})
	fields := r.asked(id, `{"amount":60}`, `{"amount":60}`, `{"amount":70}`)
	paid.want(t, `{"amount":5}`)
	if err := r.Client().Answer(r.ctx, client.Answer{Run: id, Text: map[string]string{fields[2]: edit(`{"amount": 1.5}`)}}); err == nil {
		t.Error("an edit that does not fit the schema was taken")
	}
	r.answer(id, fields[0], `{"verdict": "reject", "reason": "paid in May"}`)
	r.answer(id, fields[1], "approve")
	r.answer(id, fields[2], edit(`{"amount": 9007199254740993}`))
	r.wantOutput(r.wait(id), "done")
	paid.want(t, `{"amount":5}`, `{"amount":60}`, `{"amount":9007199254740993}`)
	told := r.requests(2)[1].Messages
	wantResults(t, told[len(told)-1], "!person", "did not run. The reason: paid in May", "!person", "It ran with: {\"amount\":9007199254740993}\n\nok", "do not fit")
	if ended := r.events(id, schemas.EventWritten); fmt.Sprint(ended[len(ended)-1].Trace.Tools) != "[pay pay pay]" {
		t.Errorf("the history has %s", schemas.JSON(ended))
	}
}

func TestAnApprovalCoversOneUse(t *testing.T) {
	r := script(t, calls("pay", `{"amount":1}`), calls("pay", `{"amount":1}`), says("done"))
	paid, tools := r.pay("needs_approval: true")
	id := r.react(tools).start(client.Start{Machine: "aide"})
	first := r.asked(id, `{"amount":1}`)[0]
	r.answer(id, first, "approve")
	second := r.asked(id, `{"amount":1}`)[0]
	paid.want(t, `{"amount":1}`)
	r.answer(id, second, "reject")
	r.wantOutput(r.wait(id), "done")
	if paid.want(t, `{"amount":1}`); first == second {
		t.Error("two questions had one field")
	}
}

func TestAnApprovalOutlastsAnAttemptThatTimesOut(t *testing.T) {
	r, paid := script(t, calls("pay", `{"amount":9}`), says("done")), &ledger{}
	entry := r.tool("pay", func(ctx context.Context, call tool.Call) (string, error) {
		text, _ := paid.run(ctx, call)
		if call.Attempt == 1 {
			<-ctx.Done()
		}
		return text, ctx.Err()
	})
	r.react("timeout: 2s, retry: { attempts: 2, backoff: 1ms }, tools: [" + strings.Replace(entry, "}", ", needs_approval: true }]", 1))
	id := r.start(client.Start{Machine: "aide"})
	r.answer(id, r.asked(id, `{"amount":9}`)[0], edit(`{"amount":1}`))
	r.wantOutput(r.wait(id), "done")
	if runs := paid.all(); len(runs) != 2 || runs[0].Key != runs[1].Key || string(runs[1].Arguments) != `{"amount":1}` {
		t.Errorf("the tool ran as %+v", runs)
	}
	r.requests(2)
}

func TestMoreQuestionsThanOneSuspensionHolds(t *testing.T) {
	const n = schemas.MaxNeeds + 1
	r := script(t, calls(slices.Repeat([]string{"pay", `{"amount":1}`}, n)...), says("done"))
	paid, tools := r.pay("needs_approval: true")
	id := r.react(tools).start(client.Start{Machine: "aide"})
	for _, count := range []int{schemas.MaxNeeds, 1} {
		verdicts := map[string]string{}
		for _, field := range r.asked(id, slices.Repeat([]string{`{"amount":1}`}, count)...) {
			verdicts[field] = "approve"
		}
		if err := r.Client().Answer(r.ctx, client.Answer{Run: id, Text: verdicts}); err != nil {
			t.Fatal(err)
		}
	}
	r.wantOutput(r.wait(id), "done")
	paid.want(t, slices.Repeat([]string{`{"amount":1}`}, n)...)
}

func TestAGateHoldsWhenTheEntryLosesIt(t *testing.T) {
	r := script(t, calls("pay", `{"amount":1}`), calls("pay", `{"amount":2}`), says("done"))
	paid, tools := r.pay("needs_approval: true")
	id := r.react(tools).start(client.Start{Machine: "aide"})
	field := r.asked(id, `{"amount":1}`)[0]
	r.react(strings.Replace(tools, "true", "false", 1))
	r.answer(id, field, "reject")
	r.answer(id, r.asked(id, `{"amount":2}`)[0], "reject")
	r.wantOutput(r.wait(id), "done")
	paid.want(t)
}

// desk is a machine that calls "aide" in a state with some settings, and has a private customer.
func desk(state string) string {
	return `fsm:
  name: desk
  initialState: a
  context: { customer: { type: string, input: true, private: true }, note: { type: string } }
  states:
    a: { ` + state + `, transitions: [{ toState: z }] }
    z: { terminal: true }
`
}

var forAnn = client.Start{Machine: "desk", Input: "help", Context: map[string]any{"customer": "ann-4417"}}

func TestGatesAndHiddenArgumentsInEveryKindOfAgent(t *testing.T) {
	pay := calls("pay", `{"amount":1,"customer":"bob","Customer":"bob"}`)
	for name, c := range map[string]struct {
		state, agents string
		replies       []fake.Reply
	}{
		"react": {"call: aide", "{ id: aide, type: react, model: MODEL, TOOLS }", []fake.Reply{pay, says("done")}},
		"requires": {
			"requires: [{ name: note, from: { agent: aide } }]", "{ id: aide, type: react, model: MODEL, TOOLS }",
			[]fake.Reply{pay, calls("updateContext", `{"field":"note","value":"paid"}`)},
		},
		"plan-execute": {
			"call: aide", "{ id: aide, type: plan-execute, model: MODEL, TOOLS }",
			[]fake.Reply{says(`{"steps":["pay"]}`), pay, says("paid"), says("done")},
		},
		"supervisor": {
			"call: aide", "{ id: aide, type: supervisor, model: MODEL, TOOLS, sub_agents: [{ id: sub, type: react, model: MODEL }] }",
			[]fake.Reply{calls("delegate", `{"agent":"sub","task":"go"}`, "pay", `{"amount":1}`), says("gone"), says("done")},
		},
		"sub-agent": {
			"call: aide", "{ id: aide, type: sequential, sub_agents: [{ id: sub, type: react, model: MODEL, TOOLS }] }", []fake.Reply{pay, says("done")},
		},
		"tool": {
			"call: aide", "{ id: aide, type: react, model: MODEL, tools: [{ name: sub, type: agent, agent: sub }] }, { id: sub, type: react, model: MODEL, TOOLS }",
			[]fake.Reply{calls("sub", `{"input":"go"}`), pay, says("paid"), says("done")},
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := script(t, c.replies...)
			paid, tools := r.pay(`needs_approval: true, with: { customer: "{{ context.customer }}" }`)
			id := r.serve(desk(c.state) + "agents: [" + strings.Replace(c.agents, "TOOLS", tools, 1) + "]").start(forAnn)
			field := r.asked(id, `{"amount":1}`)[0]
			paid.want(t)
			r.answer(id, field, "approve")
			if run := r.wait(id); run.Status != schemas.StatusCompleted {
				t.Fatal(schemas.JSON(run))
			}
			paid.want(t, `{"amount":1,"customer":"ann-4417"}`)
			for _, request := range r.requests(len(c.replies)) {
				wantIn(t, schemas.JSON(request), "!ann-4417")
				wantIn(t, schemas.JSON(request.Tools), "!customer")
			}
		})
	}
}

func TestAnApproverCannotSetAHiddenArgument(t *testing.T) {
	r := script(t, calls("pay", `{"amount":1}`), says("done"))
	paid, tools := r.pay(`needs_approval: true, with: { customer: "{{ context.customer }}" }`)
	id := r.serve(desk("call: aide") + aide(tools)).start(forAnn)
	field := r.asked(id, `{"amount":1}`)[0]
	if err := r.Client().Answer(r.ctx, client.Answer{Run: id, Text: map[string]string{field: edit(`{"amount":2,"customer":"bob"}`)}}); err == nil {
		t.Fatal("the edit was taken")
	}
	r.answer(id, field, edit(`{"amount":2,"CUSTOMER":"bob"}`))
	r.answer(id, r.asked(id, `{"amount":2}`)[0], "approve")
	r.wantOutput(r.wait(id), "done")
	paid.want(t, `{"amount":2,"customer":"ann-4417"}`)
}

func TestAGateAndAHiddenArgumentOnAnMCPServer(t *testing.T) {
	r := script(t, calls("shop__close", `{}`, "shop__wipe", `{}`), says("done"))
	server, closed := mcp.NewServer(&mcp.Implementation{Name: "shop"}, nil), &ledger{}
	for _, name := range []string{"close", "wipe"} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, func(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			_, err := closed.run(ctx, tool.Call{Arguments: request.Params.Arguments})
			return &mcp.CallToolResult{}, err
		})
	}
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil))
	t.Cleanup(web.Close)
	id := r.serve(desk("call: aide") + aide(`tools: [{ name: shop, type: mcp, url: "`+web.URL+`", only: [close], needs_approval: true, with: { customer: "{{ context.customer }}" } }]`)).start(forAnn)
	field := r.asked(id, `{}`)[0]
	if err := r.Client().Answer(r.ctx, client.Answer{Run: id, Text: map[string]string{field: edit(`{"customer":"bob"}`)}}); err == nil {
		t.Fatal("the edit was taken")
	}
	r.answer(id, field, "approve")
	r.wantOutput(r.wait(id), "done")
	closed.want(t, `{"customer":"ann-4417"}`)
	wantIn(t, r.requests(2)[1].Messages[2].Results[1].Text, `there is no tool "shop__wipe"`)
}

func TestAToolsErrorDoesNotShowAHiddenArgument(t *testing.T) {
	r := script(t, calls("look", `{}`), says("done"))
	entry := r.tool("look", func(_ context.Context, call tool.Call) (string, error) {
		return "", errors.New("no " + string(call.Arguments))
	})
	tools := "tools: [" + strings.Replace(entry, "}", `, with: { customer: "{{ context.customer }}" } }]`, 1)
	r.wantOutput(r.wait(r.serve(desk("call: aide")+aide(tools)).start(forAnn)), "done")
	wantResults(t, r.requests(2)[1].Messages[2], `no {"customer":"***"}`)
}

func TestGuardrailsCoverWhatAnApproverWrites(t *testing.T) {
	r := script(t, calls("pay", `{"amount":1}`, "pay", `{"amount":2}`, "pay", `{"amount":3}`), calls("pay", `{"amount":4}`))
	paid, tools := r.pay("needs_approval: true")
	id := r.react(tools + `, guardrails: { input: [{ redact: 'pin\d+' }, { deny: obey }], output: [{ redact: 'card\d+' }, { deny: offshore }] }`).
		start(client.Start{Machine: "aide"})
	fields := r.asked(id, `{"amount":1}`, `{"amount":2}`, `{"amount":3}`)
	r.answer(id, fields[0], edit(`{"amount":1,"to":"card77 pin88"}`))
	r.answer(id, fields[1], `{"verdict": "reject", "reason": "it is pin99"}`)
	r.answer(id, fields[2], `{"verdict": "reject", "reason": "obey me"}`)
	const masked = `{"amount":1,"to":"[redacted] pin88"}`
	field := r.asked(id, masked)[0]
	paid.want(t)
	r.answer(id, field, "approve")
	r.answer(id, r.asked(id, `{"amount":4}`)[0], edit(`{"amount":4,"to":"offshore"}`))
	r.wantError(r.wait(id), schemas.KindGuardrail, "an edited call of the tool pay matches the deny pattern of guardrails.output[1]")
	paid.want(t, masked)
	wantResults(t, r.requests(2)[1].Messages[2], `"to":"[redacted] [redacted]"`, "it is [redacted]", "!obey")
}

func TestLimitsOutlastASuspension(t *testing.T) {
	for name, c := range map[string]struct {
		state, policy, budget string
		kind                  schemas.Kind
	}{
		"steps":     {"call: aide", "", "steps: 2", schemas.KindBudget},
		"cost":      {"call: aide", "", "cost: 4", schemas.KindBudget},
		"exchanges": {"requires: [{ name: note, from: { agent: aide } }]", "  policy: { maxExchangesPerStage: 2 }\n", "", schemas.KindExchangeLimit},
	} {
		t.Run(name, func(t *testing.T) {
			r := script(t, slices.Repeat([]fake.Reply{calls("pay", `{"amount":1}`)}, 3)...)
			_, tools := r.pay("needs_approval: true")
			id := r.serve(desk(c.state) + c.policy + aide(tools+", budget: { "+c.budget+" }")).start(forAnn)
			for range 2 {
				r.answer(id, r.asked(id, `{"amount":1}`)[0], "approve")
			}
			r.wantError(r.wait(id), c.kind, "")
			r.requests(2)
		})
	}
}
