package graph_test

import (
	"strings"
	"testing"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/machine/graph"
)

func TestTriggersLeadToWhatTheyStartOrAnswer(t *testing.T) {
	set, findings := machine.Parse(machine.File{Name: "order.yaml", Data: []byte(`
fsm:
  name: order
  initialState: check
  context: { number: { type: string, input: true, index: true }, payment: { type: json } }
  triggers:
    - { name: created, nats: { stream: ORDERS, subject: orders.> }, start: {} }
    - { name: again, event: { machine: refund, type: failed }, start: {} }
    - name: pay
      webhook: { verify: stripe, secretEnv: SECRET }
      when: "message.n < 2"
      answer: { where: { number: "{{ message.order }}" }, set: { payment: "{{ message }}" } }
  states:
    check: { call: stock, transitions: [{ toState: pay }] }
    pay: { requires: [{ name: payment, from: event }], transitions: [{ toState: done }] }
    done: { terminal: true }
`)})
	if err := findings.Err(); err != nil {
		t.Fatal(err)
	}
	m := set.Callee("order").Machine
	svg, err := graph.InlineSVG(m, graph.Marks{})
	if err != nil || strings.Count(svg, "sb-node sb-trigger") != 3 || strings.Count(svg, `data-state="pay"`) != 1 {
		t.Errorf("got %v: %s", err, svg)
	}
	for text, wanted := range map[string][]string{
		svg:                             {"stream ORDERS", "orders.&gt;", "failed of refund", "/hooks/order/pay", "when message.n &lt; 2", "found by number"},
		graph.DOT(m, graph.Marks{}):     {`"(trigger created)" -> "check"`, `"(trigger pay)" -> "pay"`},
		graph.Mermaid(m, graph.Marks{}): {`s4[/"<b>created</b>`, `s5 -.->|"starts"| s1`, `s6 -.->|"gives payment"| s2`},
	} {
		for _, want := range wanted {
			if !strings.Contains(text, want) {
				t.Errorf("there is no %s in:\n%s", want, text)
			}
		}
	}
}
