//go:build linux

package bench

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

// claims is machine number i, with an agent of its own.
func claims(i, ceiling int) string {
	return fmt.Sprintf(`
agents: [{ id: price%d, type: external }]
fsm:
  name: claim%[1]d
  initialState: price
  context: { customer: { type: string, input: true, index: true }, cents: { type: int }, agree: { type: bool } }
  states:
    price: { call: price%[1]d, into: cents, transitions: [{ toState: paid, guards: ["context.cents <= %d"] }, { toState: ask }] }
    ask: { requires: [{ name: agree, from: user }], transitions: [{ toState: paid, guards: [context.agree] }, { toState: refused }] }
    paid: { terminal: true, output: "paid {{ context.cents }}" }
    refused: { terminal: true }
`, i, ceiling)
}

// project writes n machines into a folder.
func project(b *testing.B, n, ceiling int) (dir string) {
	dir = b.TempDir()
	for i := range n {
		rig.Write(b, dir, fmt.Sprint("claim", i, ".yaml"), claims(i, ceiling))
	}
	return dir
}

// BenchmarkDeploy applies, changes and lists n machines.
func BenchmarkDeploy(b *testing.B) {
	eachSize(b, 100, func(b *testing.B, n int) {
		s, first, second := newServed(b), project(b, n, 100), project(b, n, 200)
		s.counted("apply", 2*n, s.prints(" yes\n", "apply", first))
		s.counted("unchanged", 2*n, s.prints(" no\n", "apply", first))
		s.counted("difference", n, s.prints("context.cents <= 200", "apply", second, "--dry-run"))
		s.counted("change", n, s.prints(" yes\n", "apply", second))
		s.counted("machines-cli", n, s.prints("\nclaim", "machines"))
		s.counted("machines-http", 2*n+7, s.pages("/v1/machines?"))
		s.counted("machines-page", 1, func() int { return min(s.shows("claim0", "/machines")(), 1) })
		s.counted("workers", n, s.prints("\nprice", "workers"))
		s.counted("rollback", 1, s.prints(" yes\n", "rollback", "claim0"))
		s.counted("remove", 1, s.prints(" removed\n", "remove", "claim0"))
	})
}

// BenchmarkRevisions gives one machine n revisions, and then asks a new leader about it.
func BenchmarkRevisions(b *testing.B) {
	sizes(b, 100, func(s *stage, n int) {
		s.timed("apply", func() error {
			for i := range n {
				s.apply(claims(0, i))
			}
			return nil
		})
		s.check(s.cli("start", "claim0", "--set", "customer=ann"))
		s.counted("restart", n, func() int {
			s.Servers[0].Restart().Expect(rig.Ready)
			return s.prints("\nclaim0 ", "machines", "claim0")()
		})
		s.counted("list-where", 1, s.prints(" claim0 ", "list", "--where", "customer=ann"))
		s.counted("rollback", 1, s.prints(" yes\n", "rollback", "claim0", "1"))
	})
}

// BenchmarkScenarios runs n tests: in one file, and ten for each of many machines.
func BenchmarkScenarios(b *testing.B) {
	eachSize(b, 500, func(b *testing.B, n int) {
		tests := func(machine, count int) string {
			var text strings.Builder
			fmt.Fprintf(&text, "machine: claim%d\ntests:\n", machine)
			for i := range count {
				fmt.Fprintf(&text, "  - { name: case %d, agents: { price%d: [%d] }, steps: [{ answer: { agree: true } }], expect: { output: paid %[3]d } }\n", i, machine, 101+i)
			}
			return text.String()
		}
		one, many := project(b, 1, 100), project(b, n/10, 100)
		rig.Write(b, one, "claim0.test.yaml", tests(0, n))
		for i := range n / 10 {
			rig.Write(b, many, fmt.Sprint("claim", i, ".test.yaml"), tests(i, 10))
		}
		b.ReportMetric(0, "ns/op")
		for what, dir := range map[string]string{"one-file": one, "many-files": many} {
			command := rig.Stagebell(b, "test", dir)
			(&stage{b: b}).counted(what, n, func() int { return strings.Count(command.Output(b), "ok   ") })
		}
	})
}
