package machine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

func parse(text string) (*machine.Set, machine.Findings) {
	return machine.Parse(machine.File{Name: "f.yaml", Data: []byte(text)})
}

func sound(t testing.TB, text string) *machine.Set {
	t.Helper()
	set, findings := parse(text)
	if len(findings) > 0 {
		t.Fatalf("unexpected findings:\n%s", lines(findings))
	}
	return set
}

func lines(findings machine.Findings) string {
	var b strings.Builder
	for _, f := range findings {
		fmt.Fprintln(&b, f)
	}
	return b.String()
}

// Each case in testdata/findings is a file and all that check says of it. Use -rewrite to update them.
func TestFindings(t *testing.T) {
	datadriven.Walk(t, "testdata/findings", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, func(_ *testing.T, d *datadriven.TestData) string {
			if _, findings := parse(d.Input); len(findings) > 0 {
				return lines(findings)
			}
			return "no findings"
		})
	})
}

func TestErr(t *testing.T) {
	warning := machine.Finding{File: "a", Line: 1, Column: 2, Warning: true, Message: "hm"}
	if err := (machine.Findings{warning}).Err(); err != nil {
		t.Errorf("a warning is the error %v", err)
	}
	err := machine.Findings{{File: "a", Line: 3, Column: 4, Message: "one"}, warning, {File: "b", Message: "two"}}.Err()
	if want := "a:3:4: error: one\nb: error: two"; err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
	if all, _ := errors.AsType[machine.Findings](fmt.Errorf("loading: %w", err)); len(all) != 3 {
		t.Errorf("errors.As gave %v", all)
	}
}

func TestLimitsAndUnreadableText(t *testing.T) {
	nested := func(depth int) string {
		return "agents: [" + strings.Repeat("{id: a, type: sequential, sub_agents: [", depth) + strings.Repeat("]}", depth) + "]"
	}
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("x-%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	sound(t, nested(schemas.MaxNesting))
	sound(t, chain(schemas.MaxStates-1))
	for _, test := range []struct{ name, text, want string }{
		{"nesting", nested(schemas.MaxNesting + 1), "limit of 32"},
		{"states", chain(schemas.MaxStates), "limit is 10000"},
		{"stages", "agents: [{id: a, type: sequential, sub_agents: [" + strings.Repeat("b, ", schemas.MaxStates) + "]}]", "limit is 10000"},
		{"branches", "agents: [{id: a, type: parallel, sub_agents: [" + strings.Repeat("b, ", schemas.MaxConcurrency+1) + "]}]", "limit is 1000"},
		{"bytes", strings.Repeat("#", schemas.MaxDefinitionBytes+1), "limit of 4 MiB"},
		{"aliases", bomb, "limit of 4 MiB"},
		{"depth", "agents: " + strings.Repeat("[", 5000) + strings.Repeat("]", 5000), "nested too deeply"},
		{"fence", "```yaml\nagents: []\n```\n", "Markdown fence"},
		{"no-break space", "fsm:\n  name:\u00a0m\n  initialState: a\n", "f.yaml:2:1: error: this is not valid YAML (mapping values are not allowed in this context): this line has a no-break space"},
		{"encoding", "agents:\n  - id: caf\xe9 au lait\n", "f.yaml:2:"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if _, findings := parse(test.text); len(findings) != 1 || findings.Err() == nil || !strings.Contains(lines(findings), test.want) {
				t.Errorf("want one error with %q, got:\n%.1000s", test.want, lines(findings))
			}
		})
	}
}

// chain is a machine of n states and a terminal one. Each requires a field of its own and has a guard.
func chain(n int) string {
	var fields, states strings.Builder
	for i := range n {
		fmt.Fprintf(&fields, "    f%d: { type: int }\n", i)
		fmt.Fprintf(&states, "    s%d: { requires: [{ name: f%[1]d, from: user }], transitions: [{ toState: s%d, guards: [context.f%[1]d > 0] }] }\n", i, i+1)
	}
	return fmt.Sprintf("fsm:\n  name: m\n  initialState: s0\n  context:\n%s  states:\n%s    s%d: { terminal: true }\n", &fields, &states, n)
}

// ring is a chain whose last state leads back to the first, which makes every field stale.
func ring(n int) string {
	return strings.Replace(chain(n), "{ terminal: true }", "{ transitions: [{ toState: s0 }] }", 1)
}

func TestEveryStaleFieldIsFound(t *testing.T) {
	const n = 300 // several batches of fields
	_, findings := parse(ring(n))
	if got := strings.Count(lines(findings), "may already be present"); got != n {
		t.Errorf("%d stale fields, want %d", got, n)
	}
}

func BenchmarkParse(b *testing.B) {
	for _, shape := range []struct {
		name string
		text func(int) string
	}{{"chain", chain}, {"ring", ring}} {
		for _, states := range []int{1_000, 10_000} {
			text := shape.text(states - 1)
			b.Run(fmt.Sprintf("%s/%d", shape.name, states), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					_, _ = parse(text)
				}
			})
		}
	}
}
