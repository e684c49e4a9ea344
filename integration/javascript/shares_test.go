//go:build unix

package javascript

import (
	"flag"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

var backlog = flag.Int("backlog", 5000, "calls of the largest share")

func TestSharesTakeTurns(t *testing.T) {
	s := newScene(t)
	s.Apply(rig.SharedMachine)
	path := rig.Write(t, s.dir, "began", "")
	s.node("shared.js")
	behind, worst := rig.CheckShares(t.Context(), t, s.Client(), *backlog, 4, func() []string {
		lines := strings.Split(rig.Read(t, path), "\n")
		return lines[:len(lines)-1]
	})
	t.Logf("a lone call waited behind %d, and no share was more than %.0f%% off", behind, 100*worst)
}
