package service

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// The heap may grow by half of what a collection has to scan, and by this much in any case.
const leastGrowth = 32 << 20

// paceCollector sets the garbage collector's pace by its work until ctx ends, unless GOGC does.
//
// Go lets the heap grow in proportion to its size. But most of an embedded server's heap is file buffers,
// which cost nothing to scan and are reused only after a collection. So rarer collections need more buffers,
// which makes collections rarer still.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}}
	for percent := 100; ; {
		select {
		case <-time.After(250 * time.Millisecond):
		case <-ctx.Done():
			return
		}
		metrics.Read(samples)
		live, scanned := max(samples[0].Value.Uint64(), 4<<20), samples[1].Value.Uint64()
		// Setting it stops the world, so small changes wait.
		if next := max(int(100*max(leastGrowth, min(scanned, live)/2)/live), 10); 5*abs(next-percent) > percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}
}

func abs(n int) int { return max(n, -n) }
