package daemon

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// Between collections the heap may grow by half of what one has to scan. It may in any case grow by
// what was allocated in the last beat, within these bounds, so that a busy process collects about once a beat.
// One that has much to scan, as with many agents or parked runs, would then do little else, and gets [busyRoom].
const (
	leastGrowth = 32 << 20
	busyGrowth  = 96 << 20
	mostGrowth  = 256 << 20 // with large values in flight
	busyBeats   = 40
	beat        = 250 * time.Millisecond
)

// paceCollector sets the garbage collector's pace by its work until ctx ends, unless GOGC does.
//
// Go lets the heap grow in proportion to its size. But most of an embedded server's heap is file buffers,
// which cost nothing to scan and are reused only after a collection. So rarer collections need more buffers,
// which makes collections rarer still.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/gc/heap/allocs:bytes"}}
	var spare spare
	for percent, allocated := 100, uint64(0); ; {
		select {
		case <-time.After(beat):
		case <-ctx.Done():
			return
		}
		metrics.Read(samples)
		live, scanned := max(samples[0].Value.Uint64(), 4<<20), samples[1].Value.Uint64()
		lately, work := samples[2].Value.Uint64()-allocated, min(scanned, live)
		growth := max(leastGrowth, min(lately, max(busyGrowth, min(live, mostGrowth))), work/2, min(busyBeats*lately, busyRoom(work)+stackRoom(runtime.NumGoroutine())))
		allocated = samples[2].Value.Uint64()
		if spare.due(lately, live) {
			runtime.GC() // a pool lets go of its buffers only in the second
			debug.FreeOSMemory()
		}
		// Setting it stops the world, so small changes wait.
		if next := max(int(100*growth/live), 10); 5*abs(next-percent) > percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}

// spare decides when a process that has gone quiet gives back the memory that it needed while it was busy. Left alone, Go
// would keep most of that.
type spare struct {
	busyBytes  uint64 // allocated in busy beats, since the last time
	quietBeats int    // in a row
}

// due takes what a beat has allocated. It is true no more often than a collection would be needed anyway.
func (s *spare) due(allocated, live uint64) bool {
	const quietBytes, quietFor = 1 << 20, 5 * time.Second
	if s.quietBeats++; allocated > quietBytes {
		s.busyBytes, s.quietBeats = s.busyBytes+allocated, 0
	}
	if s.quietBeats < int(quietFor/beat) || s.busyBytes < max(live, leastGrowth) {
		return false
	}
	s.busyBytes = 0
	return true
}

// busyRoom keeps the collector's share of the time level as its work grows, for as long as that costs little memory.
func busyRoom(work uint64) uint64 {
	const usual, cheap = 16 << 20, 160 << 20
	more := work - min(work, usual)
	return max(min(6*more, cheap), 2*more)
}

// stackRoom does the same for goroutines that only wait, as each open event stream has one. A stack is small, but slow to scan.
func stackRoom(goroutines int) uint64 {
	const usual, each = 4096, 16 << 10
	return uint64(max(goroutines-usual, 0)) * each
}

func abs(n int) int { return max(n, -n) }
