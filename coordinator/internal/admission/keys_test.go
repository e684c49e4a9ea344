package admission

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

func TestALineTakesOnlyAPointerForEachRun(t *testing.T) {
	const runs = 50_000
	liveBytes := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	bytesForEach := func(queued bool) float64 {
		g, before := newGate(t), liveBytes()
		for i := range uint64(runs) {
			head := stored.Head{Machine: "m", Status: schemas.StatusWaiting, Started: 1}
			if queued {
				head.Ticket = stored.Ticket{Digest: 7, Arrival: stored.Arrival{Time: schemas.Time(i + 1)}, Stand: stored.Queued}
			}
			g.table.Update("r"+strconv.FormatUint(i, 10), i+1, i+1, head)
		}
		each := (liveBytes() - before) / runs
		if ticket := g.table.Ticket("r0"); (ticket.Stand == stored.Queued) != queued {
			t.Fatalf("the first run's ticket is %+v", ticket)
		}
		return each
	}
	if parked, queued := bytesForEach(false), bytesForEach(true); queued > parked+12 {
		t.Errorf("a queued run takes %.0f bytes, and a parked one %.0f", queued, parked)
	}
}
