//go:build linux

package bench

import (
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
)

// BenchmarkBackup backs up and restores as many parked runs as ended ones. One in a hundred of those has a value of 100 KiB.
func BenchmarkBackup(b *testing.B) {
	sizes(b, 2000, func(s *stage, n int) {
		large := func(i int) string { return strconv.Itoa(i) + strings.Repeat(payload, 400) }
		s.rate(n, inFlight, s.park("p"))
		s.rate(n, inFlight, func(i int) error {
			if i%100 != 0 {
				return s.pipeline(i)
			}
			return s.run(client.Start{Machine: "one", ID: "large" + strconv.Itoa(i), Input: large(i)}, large(i))
		})
		path := filepath.Join(s.b.TempDir(), "mesh.backup")
		s.timed("backup", func() error { return s.cli("backup", path) })
		s.Servers[0].Kill()

		fresh := &stage{Mesh: rig.Embedded(s.b, s.b.TempDir()), b: s.b}
		fresh.timed("restore", func() error { return fresh.cli("restore", path) })
		fresh.counted("then-list", 2*n, fresh.prints("\n", "list", "--limit", "0", "--json"))
		if fresh.Stagebell("wait", "large100").Output(s.b) != large(100)+"\n" {
			s.b.Fatal("a restored value differs")
		}
	})
}
