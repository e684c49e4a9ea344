package scenario

import (
	"strings"
	"testing"
)

func TestAScriptedModelUsesItsTools(t *testing.T) {
	results, _ := runFiles(t, map[string]string{
		"desk.yaml": `
fsm:
  name: desk
  initialState: help
  context: { customer: { type: string, input: true } }
  states:
    help: { call: support, transitions: [{ toState: done }, { toState: late, after: 1d }] }
    done: { terminal: true }
    late: { terminal: true, output: late }
agents:
  - id: support
    type: react
    model: { provider: openai }
    tools:
      - name: refund
        type: agent
        agent: bank
        parameters: { type: object, properties: { amount: { type: integer }, to: { type: string } }, required: [amount, to] }
        with: { to: "{{ context.customer }}" }
        needs_approval: "arguments.amount > 50"
  - { id: bank, type: external }`,
		"desk.test.yaml": `
x-large: &large { tool: refund, arguments: { amount: 80 } }
tests:
  - name: small
    context: &c { customer: c7 }
    agents: { support: [{ uses: { tool: refund, arguments: { amount: 5 } } }, sent], bank: [{ sent: '{"amount":5,"to":"c7"}' }] }
    expect: { output: sent }
  - name: edited
    context: *c
    agents: { support: [{ uses: { <<: *large, ran: { amount: 60 } } }, sent], bank: [{ sent: '{"amount":60,"to":"c7"}' }] }
    steps:
      - expect: { waiting: [refund] }
      - { answer: { refund: { verdict: approve, arguments: { to: me } } }, refused: { contains: with } }
      - { answer: { refund: { verdict: approve, arguments: { amount: all } } }, refused: { contains: want integer } }
      - answer: { refund: { verdict: approve, arguments: { amount: 60 } } }
    expect: { output: sent }
  - name: rejected
    context: *c
    agents: { support: [{ uses: { <<: *large, ran: false } }, sorry] }
    steps: [{ answer: { refund: reject } }]
    expect: { output: sorry }
  - name: unanswered
    context: *c
    agents: { support: [{ uses: *large }] }
    steps: [{ wait: 1d }]
    expect: { output: late }
  - name: wrong
    context: *c
    agents: { support: [{ uses: { <<: *large, ran: false } }, sent], bank: [ok] }
    steps: [{ answer: { refund: approve } }]
    expect: {}`,
	})
	for _, r := range results[:4] {
		if len(r.Problems) > 0 {
			t.Errorf("%s: %+v", r.Name, r.Problems)
		}
	}
	if problems := results[4].Problems; len(problems) != 1 || !strings.Contains(problems[0].Message, "what refund ran with") {
		t.Errorf("got %+v", problems)
	}
}
