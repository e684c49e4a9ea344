package scenario

import (
	"strings"
	"testing"
)

const order = `
fsm:
  name: order
  initialState: pay
  context: { number: { type: string, input: true, index: true }, amount: { type: int } }
  triggers:
    - name: created
      nats: { stream: ORDERS }
      when: "!has(message.draft)"
      start: { id: "order-{{ message.id }}", set: { number: "{{ message.id }}" } }
    - name: paid
      webhook: { verify: stripe, secretEnv: SECRET }
      when: "!('x-test' in headers)"
      answer: { where: { number: "{{ message.order }}" }, set: { amount: "{{ message.amount }}" } }
  states:
    pay: { requires: [{ name: amount, from: event }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ run.id }} {{ context.amount }}" }
`

func TestStepsSendMessagesToTriggers(t *testing.T) {
	const created, paid = "{ trigger: created, message: { id: 7 } }", "{ trigger: paid, message: { order: 7, amount: 50 } }"
	for _, c := range []struct{ name, test, problem string }{
		{"a start and an answer", "steps: [" + created + ", " + paid + "], expect: { output: order-7 50 }", ""},
		{"an early answer", "steps: [" + paid + ", { wait: 23h }, " + created + "], expect: { output: order-7 50 }", ""},
		{"an id beyond 64 bits", `steps: [{ trigger: created, message: '{"id": 18446744073709551616}' }, { trigger: paid, message: { order: "18446744073709551616", amount: 5 } }], ` +
			"expect: { output: order-18446744073709551616 5 }", ""},
		{"a null id", "steps: [{ trigger: created, message: { id: null } }], expect: {}", `it is only "order-"`},
		{"broken JSON", `steps: [{ trigger: created, message: '{"id": 7,}' }], expect: {}`, "it is no JSON: invalid character '}'"},
		{"too early", "steps: [" + paid + ", { wait: 25h }, " + created + "], expect: {}", "within a day"},
		{"a start of the test's own", "context: { number: 7 }, steps: [" + paid + "], expect: { output: test 50 }", ""},
		{"a run that begins in a state", "from: pay, context: { number: 7 }, steps: [" + paid + "], expect: { output: test 50 }", ""},
		{"another run's answer", "context: { number: 8 }, steps: [" + paid + "], expect: { waiting: [amount] }", `no run of order with number "7"`},
		{"a late answer", "steps: [" + created + ", " + paid + ", { trigger: paid, message: { order: 7, amount: 1 }, refused: { contains: already ended } }], expect: {}", ""},
		{"a repeated start", "steps: [" + created + ", " + created + "], expect: { waiting: [amount] }", ""},
		{"a second run", "steps: [" + created + ", { trigger: created, message: { id: 8 } }], expect: {}", "another run than order-7"},
		{"a header", "steps: [" + created + ", { trigger: paid, headers: { X-Test: 1 }, ignored: true }], expect: { waiting: [amount] }", ""},
		{"ignored unawares", "steps: [{ trigger: created, message: { draft: true } }], expect: {}", "the message was ignored"},
		{"not ignored", "steps: [{ trigger: created, message: { id: 7 }, ignored: true }], expect: {}", "was not ignored"},
		{"no run", "steps: [{ trigger: created, message: { draft: true }, ignored: true }], expect: {}", ""},
		{"no run, and an outcome", "steps: [{ trigger: created, message: {}, refused: { contains: id } }], expect: { status: waiting }", "no message has started a run"},
		{"a value that does not fit", "steps: [" + created + ", { trigger: paid, message: { order: 7, amount: much } }], expect: {}", "the message was refused: field amount"},
	} {
		results, _ := runFiles(t, map[string]string{"order.yaml": order, "order.test.yaml": "tests: [{ name: it, " + c.test + " }]"})
		problems := results[0].Problems
		if len(problems) != min(len(c.problem), 1) || c.problem != "" && !strings.Contains(problems[0].Message, c.problem) {
			t.Errorf("%s: got %+v, want %q", c.name, problems, c.problem)
		}
	}
}

func TestAMessageDoesNotChooseASubmittersThread(t *testing.T) {
	const chat = `
fsm:
  name: chat
  initialState: done
  triggers:
    - { name: any, nats: { stream: CHATS }, start: { thread: "{{ message.thread }}" } }
    - { name: shop, nats: { stream: CHATS }, start: { thread: "submitter-shop/{{ message.thread }}" } }
    - { name: own, event: { machine: other, type: failed }, start: { thread: "{{ message.thread }}" } }
    - { name: field, event: { machine: other, type: failed }, start: { thread: "{{ message.indexed.who }}" } }
  states: { done: { terminal: true, output: "{{ run.thread }}" } }`
	const refused = ", refused: { contains: may not choose } }], expect: {}"
	for _, test := range []string{
		"any, message: { thread: octo/repo } }], expect: { output: octo/repo }",
		"any, message: { thread: submitter-shop/7 }" + refused,
		"shop, message: { thread: 7 } }], expect: { output: submitter-shop/7 }",
		"own, message: { thread: submitter-shop/7 } }], expect: { output: submitter-shop/7 }",
		"field, message: { thread: submitter-eve/1, indexed: { who: submitter-shop/7 } }" + refused,
	} {
		results, _ := runFiles(t, map[string]string{"chat.yaml": chat, "chat.test.yaml": "tests: [{ name: it, steps: [{ trigger: " + test + " }]"})
		if problems := results[0].Problems; len(problems) > 0 {
			t.Errorf("%s: %+v", test, problems)
		}
	}
}

func TestAStartsInputMayBeAMapping(t *testing.T) {
	results, _ := runFiles(t, map[string]string{
		"m.yaml": `
fsm:
  name: m
  initialState: done
  triggers: [{ name: t, nats: { stream: S }, start: { input: { text: "From {{ message.who }}", n: "{{ message.n }}" } } }]
  states: { done: { terminal: true, output: "{{ input }}" } }`,
		"m.test.yaml": `tests: [{ name: it, steps: [{ trigger: t, message: { who: 'a"b', n: 2 } }], expect: { output: '{"n":2,"text":"From a\"b"}' } }]`,
	})
	if problems := results[0].Problems; len(problems) > 0 {
		t.Errorf("%+v", problems)
	}
}
