package service

import (
	"os"
	"runtime/debug"

	"github.com/stagebell/stagebell/internal/memory"
)

// boundMemory has the collector keep the process within what it may use, unless GOMEMLIMIT does. The rest is
// for what Go does not count, and for what is allocated during a collection.
func boundMemory() {
	if limit := memory.Limit(); os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 10 * 8)
	}
}
