package stageworker

import (
	"slices"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/task"
)

// clearLeases is how many leases a call that is to run alone waits for the others, which may be waiting for it.
const clearLeases = protocol.AloneLeases / 2

// runAlone keeps the worker from taking new calls, for any agent, until end is called or the time is up.
func (w *Worker) runAlone(lease time.Duration) (end func()) {
	w.alone.Add(1)
	rejoin := sync.OnceFunc(func() { w.alone.Add(-1) }) // each queue pulls again at its next tick
	limit := time.AfterFunc(protocol.AloneLeases*lease, rejoin)
	return func() {
		limit.Stop()
		rejoin()
	}
}

// clearWorker returns once the call has its worker to itself, has waited long enough for that, or is stopped.
func (d *delivery) clearWorker() {
	d.q.mu.Lock()
	lease := d.q.welcome.lease()
	d.q.mu.Unlock()
	earlier := d.rejoin
	d.rejoin = d.q.w.runAlone(lease)
	if earlier != nil {
		earlier()
	} else {
		d.clearBy = time.Now().Add(clearLeases * lease)
	}
	for d.hasNeighbours() && time.Now().Before(d.clearBy) {
		if task.Sleep(d.ctx, tick) != nil {
			return
		}
	}
}

func (d *delivery) hasNeighbours() bool {
	return slices.ContainsFunc(d.q.w.served(), func(q *queue) bool {
		q.mu.Lock()
		defer q.mu.Unlock()
		for other := range q.held {
			if other != d && other.phase != claiming { // a result that is not stored is lost with the worker too
				return true
			}
		}
		return false
	})
}
