package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/stagebell/stagebell/internal/ram"
	"github.com/stagebell/stagebell/internal/task"
)

// boundMemory has the collector keep the process within what it may use, unless GOMEMLIMIT does. The rest is
// for what Go does not count, and for what is allocated during a collection.
func boundMemory() {
	limit := ram.Limit()
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(limit / 10 * 8)
	}
}

// tendMemory gives a small heap more room between collections, unless GOGC is set. And whenever the process has gone quiet,
// it gives back what that needed while it was busy: Go would keep about half, and the embedded server's file buffers with it.
func tendMemory(ctx context.Context) {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/gc/heap/live:bytes"}}
	var work activity
	for percent := 0; ctx.Err() == nil; _ = task.Sleep(ctx, time.Second) {
		metrics.Read(samples)
		allocated, live := samples[0].Value.Uint64(), samples[1].Value.Uint64()
		if next := growthPercent(live); next != percent && os.Getenv("GOGC") == "" { // setting it stops the world
			percent = next
			debug.SetGCPercent(percent)
		}
		if work.hasEnded(allocated, live) {
			runtime.GC() // a pool lets go of its buffers only in the second
			debug.FreeOSMemory()
		}
	}
}

// growthPercent is Go's own for a large heap. A small one is collected so often that twice the room saves a tenth of the CPU.
func growthPercent(live uint64) int {
	const small = 96 << 20
	if live < small {
		return 200
	}
	return 100
}

// activity follows a process second by second, by what it allocates.
type activity struct {
	allocated    uint64 // in all
	busyBytes    uint64 // in busy seconds, since the last end
	quietSeconds int    // in a row
}

// hasEnded is true no more often than a collection is needed anyway: once for as many bytes as are live.
func (a *activity) hasEnded(allocated, live uint64) bool {
	const quietBytes, quietSeconds, leastBytes = 4 << 20, 5, 32 << 20
	if a.quietSeconds++; allocated-a.allocated > quietBytes {
		a.busyBytes, a.quietSeconds = a.busyBytes+allocated-a.allocated, 0
	}
	a.allocated = allocated
	if a.quietSeconds < quietSeconds || a.busyBytes < max(live, leastBytes) {
		return false
	}
	a.busyBytes = 0
	return true
}
