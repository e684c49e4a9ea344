package kvcontext

import (
	"cmp"
	"sync/atomic"
	"time"
)

// A stream of one replica syncs each write. A batch is synced as a whole, but is first staged in files of its own, which
// takes some syncs and some work. So the slower the disk, the fewer writes make a batch worth it.
const (
	// alwaysBatch writes are worth it on the fastest disk.
	alwaysBatch = 12
	// A batch is guessed to take this, until one has been timed.
	stagingSyncs = 4
	stagingWork  = time.Millisecond
	// timedBytes is the most that writes may have for their time to be that of their syncs.
	timedBytes = 128 << 10
)

// cost is how long something takes when nothing else is in its way. It falls at once, and rises slowly.
type cost struct{ time atomic.Int64 }

func (c *cost) get() time.Duration { return time.Duration(c.time.Load()) }

func (c *cost) note(took time.Duration) {
	if old := c.get(); old != 0 && took > old {
		took = old + (min(took, 2*old)-old)/32
	}
	c.time.Store(int64(took))
}

// costs are those of one write alone, and of a small batch.
type costs struct{ single, batch cost }

// noteBatch takes the first no higher than the guess. If that were slow by chance, no small batch would be tried again.
func (c *costs) noteBatch(took time.Duration) {
	if c.batch.get() == 0 {
		took = min(took, c.guess())
	}
	c.batch.note(took)
}

func (c *costs) guess() time.Duration { return stagingSyncs*c.single.get() + stagingWork }

func (c *costs) worthBatch(writes int) bool {
	return writes >= alwaysBatch || writes > 1 && time.Duration(writes)*c.single.get() > cmp.Or(c.batch.get(), c.guess())
}
