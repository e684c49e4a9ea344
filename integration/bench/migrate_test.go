//go:build linux

package bench

import (
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
)

// BenchmarkMigrate moves parked runs out of a state that has been renamed.
func BenchmarkMigrate(b *testing.B) {
	sizes(b, 2000, func(s *stage, n int) {
		s.b.ReportMetric(float64(n)*1000/s.rate(n, inFlight, s.park("p")), "start-ms")
		next := rig.Write(s.b, s.b.TempDir(), "next.yaml", strings.ReplaceAll(definitions, "ask", "review"))
		s.counted("difference", 1, s.prints(`"changed":true`, "apply", next, "--dry-run", "--json"))
		s.check(s.cli("apply", next))
		s.counted("dry-run", n, s.prints(" moved", "migrate", "gate", "--map", "ask=review", "--dry-run"))
		s.counted("migrate", n, s.prints(" moved", "migrate", "gate", "--map", "ask=review"))
		s.counted("then-list", n, yields(s, s.List(s.ctx, client.Filter{State: "review", Brief: true})))
	})
}
