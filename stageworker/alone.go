package stageworker

import (
	"sync"
	"time"
)

// aloneLeases is how many leases a call may have its worker to itself. One that lasts so long is hardly
// what kills workers, and it may be waiting for another call that only this worker serves.
const aloneLeases = 6

// runAlone keeps the worker from taking new calls, for any agent, until end is called or the time is up.
func (w *Worker) runAlone(lease time.Duration) (end func()) {
	w.alone.Add(1)
	rejoin := sync.OnceFunc(func() { w.alone.Add(-1) }) // each queue pulls again at its next tick
	limit := time.AfterFunc(aloneLeases*lease, rejoin)
	return func() {
		limit.Stop()
		rejoin()
	}
}
