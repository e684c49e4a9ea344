package scenario

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

const shop = `
fsm:
  name: shop
  initialState: help
  context:
    number: { type: string, input: true, index: true }
    scan: { type: blob, input: true }
    items: { type: list, input: true, default: [a, b] }
    amount: { type: int }
    ok: { type: bool }
  policy: { onFailure: hold, maxVisits: 5 }
  triggers:
    - { name: made, nats: { stream: S }, start: { set: { number: "{{ message.id }}" } } }
    - { name: paid, nats: { stream: S }, answer: { where: { number: "{{ message.id }}" }, set: { amount: "{{ message.sum }}" } } }
  states:
    help: { call: support, compensate: bank, retry: { attempts: 2 }, timeout: 1m, transitions: [{ toState: pack }] }
    pack: { call: packing, forEach: context.items, transitions: [{ toState: pay }] }
    pay:
      requires: [{ name: amount, from: event }, { name: ok, from: user, required: false }]
      transitions: [{ toState: done }, { toState: late, after: 1d }]
    done: { terminal: true, onEnter: [{ emit: { type: sold, data: "{{ context.number }}" } }] }
    late: { terminal: true, fail: late }
agents:
  - { id: packing, type: sequential, sub_agents: [bank] }
  - { id: bank, type: external }
  - id: support
    type: react
    model: { provider: openai }
    tools: [{ name: refund, type: agent, agent: bank, with: { to: "{{ context.number }}" }, needs_approval: "arguments.sum > 50" }]
`

// A test file has findings, or else its tests run to their ends, alike each time. Whatever is reported has its place in the file.
func FuzzTestFile(f *testing.F) {
	for _, test := range []string{
		"context: {number: 7, scan: x}, agents: {support: [{error: {code: 5}, takes: 2m}, {output: hi, tokens: 3}], packing: [{repeat: true, data: {}}]}, " +
			"steps: [{answer: {ok: true}}, {trigger: paid, message: {id: 7, sum: 5}, headers: {a: 1}}], expect: {emitted: [{type: sold, data: '7'}], context: {amount: 5}}",
		"agents: {support: [{uses: {tool: refund, arguments: {sum: 80}, ran: {sum: 80}}}, ok], bank: [{when: {contains: ''}, sent: {context: {number: 7}}, repeat: true}]}, " +
			"steps: [{trigger: made, message: {id: 7}}, {answer: {refund: approve}}, {wait: 2d}], expect: {error: late, compensated: [help]}",
		"from: {state: pack, output: o, data: [1], visits: {help: 2}}, agents: {bank: [{error: no}, a, {set: {ok: true}}]}, " +
			"steps: [{expect: {held: true}}, {retry: true}, {answer: {amount: x}, refused: {contains: whole}}, {cancel: true}], expect: {status: cancelled, path: [pack], waiting: []}",
	} {
		f.Add("machine: shop\ntests: [{name: t, " + test + "}]")
	}
	dir := f.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "shop.yaml"), []byte(shop), 0o600); err != nil {
		f.Fatal(err)
	}
	path, all := filepath.Join(dir, "shop.test.yaml"), regexp.MustCompile("")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "definitions") {
			t.Skip("it would read other files")
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		suites, findings := Load(path)
		if (findings.Err() == nil) == (len(suites) == 0) {
			t.Fatalf("%d suites, with the findings %v", len(suites), findings)
		}
		for _, finding := range findings {
			if finding.File != path || finding.Line < 1 || finding.Column < 1 {
				t.Fatalf("a finding is not in the file: %v", finding)
			}
		}
		for _, s := range suites {
			results, again := slices.Collect(s.Run(all, new(Coverage))), slices.Collect(s.Run(all, new(Coverage)))
			if len(results) != len(s.tests) || schemas.JSON(results) != schemas.JSON(again) {
				t.Fatalf("%d tests give %s, and then %s", len(s.tests), schemas.JSON(results), schemas.JSON(again))
			}
			for _, r := range results {
				if slices.ContainsFunc(r.Problems, func(p Problem) bool { return p.Line < 1 || p.Message == "" }) {
					t.Fatalf("got %+v", r.Problems)
				}
			}
		}
	})
}
