package daemon

import (
	"os"
	"runtime/debug"

	"github.com/stagebell/stagebell/internal/ram"
)

// boundMemory has the collector keep the process within what it may use, unless GOMEMLIMIT does. The rest is
// for what Go does not count, and for what is allocated during a collection.
func boundMemory() {
	limit := ram.Limit()
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 10 * 8)
	}
}
