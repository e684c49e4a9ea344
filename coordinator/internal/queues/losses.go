package queues

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/streams"
)

// confirmAfter is how long a call may be open before the leader makes sure that its summon arrived.
const confirmAfter = 2 * time.Second

// Confirm notes whether a run has a summon that may not have reached the queue.
func (q *Queues) Confirm(run string, open bool) {
	q.confirming.Lock()
	defer q.confirming.Unlock()
	if _, listed := q.unconfirmed[run]; !open {
		delete(q.unconfirmed, run)
	} else if !listed {
		q.unconfirmed[run] = time.Now()
	}
}

// ConfirmOld has the summons sent again that have been unconfirmed for a while.
func (q *Queues) ConfirmOld() {
	var runs []string
	q.confirming.Lock()
	for run, since := range q.unconfirmed {
		if time.Since(since) > confirmAfter {
			runs = append(runs, run)
			delete(q.unconfirmed, run)
		}
	}
	q.confirming.Unlock()
	q.parts.Admission.Recover(false, engine.RepeatUnconfirmed, runs...)
}

// Check looks for what the queue has lost. It is called about once a second, from one goroutine.
func (q *Queues) Check(state streams.State) {
	q.mu.Lock()
	if state.Consumers < len(q.consumers) {
		q.consumers, q.lost = map[string]consumer{}, true
	}
	q.mu.Unlock()
	q.findPurged(state)
	q.quiet = state
}

// findPurged resends what a queue that holds less than the records say has lost: everything, if the queue
// has not moved since it was last seen, and otherwise whatever is older than its oldest summon.
func (q *Queues) findPurged(state streams.State) {
	p, before := &q.parts, uint64(math.MaxUint64)
	if state.Messages >= uint64(p.Table.Summons()) || p.Admission.Recovering() {
		return
	}
	if state.Last != q.quiet.Last || state.Messages != q.quiet.Messages {
		oldest := state.Now
		if state.Messages > 0 {
			oldest = state.FirstTime
		}
		before, _ = p.Store.SeqAt(p.Tasks, oldest.Add(-confirmAfter)) // after an error, it is 1
	}
	p.Admission.Recover(false, engine.RepeatAll, p.Table.Summoning(before)...)
}

// MendLeaderless removes any consumer that stays without a leader, and ends the term so that the next
// makes it again. A consumer lives in memory, and replicas that have restarted empty elect nobody
// until all are back: two nodes of three would otherwise hand out no work.
func (q *Queues) MendLeaderless() {
	var suspects []string
	// The two looks span more than an election, since each waits 4 s for a consumer that is silent.
	q.parts.Tasks.Every(3*time.Second, func() {
		_, silent, _ := q.parts.Store.Queue.Consumers(q.parts.Tasks) // as far as it can list them
		suspects = slices.DeleteFunc(suspects, func(name string) bool { return !slices.Contains(silent, name) })
		if len(suspects) == 0 {
			suspects = silent
			return
		}
		for _, agent := range suspects {
			q.parts.Store.Queue.Drop(agent) // if this is lost, the next term finds the same
		}
		q.parts.Tasks.End(fmt.Errorf("the queues %v have no leader", suspects))
	})
}
