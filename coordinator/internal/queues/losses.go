package queues

import (
	"fmt"
	"slices"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/internal/streams"
)

// Check looks for what the queue has lost, and for agents that have room which admission does not know of. It is
// called about once a second, from one goroutine.
func (q *Queues) Check(state streams.State) {
	q.mu.Lock()
	if state.Consumers < len(q.consumers) {
		q.consumers, q.lost = map[string]consumer{}, true
	}
	q.mu.Unlock()
	now := time.Now()
	q.parts.Calls.Sweep(now, q.lostBefore(state, now), q.parts.Lease)
	q.quiet = state
	if lease := q.parts.Lease; state.Messages > 0 && state.Now.Sub(state.FirstTime) > lease && now.Sub(q.looked) > lease {
		q.looked = now
		q.findStrayPauses()
	}
	q.FollowLimits()
	if stalled := q.parts.Calls.Stalled(); stalled != nil {
		consumers, _, _ := q.parts.Store.Queue.Consumers(q.parts.Tasks) // the next check may do better
		for _, agent := range stalled {
			if c, has := consumers[agent]; has {
				q.parts.Calls.TopUp(agent, c.Queued)
			}
		}
	}
}

// findStrayPauses notes how each consumer really stands, for [Queues.FollowLimits] to put right. A request to pause or
// resume that has timed out, or is a deposed leader's, may be carried out after a later one.
func (q *Queues) findStrayPauses() {
	consumers, _, _ := q.parts.Store.Queue.Consumers(q.parts.Tasks) // the next look may do better
	q.mu.Lock()
	defer q.mu.Unlock()
	for agent, found := range consumers {
		if known, ok := q.consumers[agent]; ok {
			known.paused = found.Paused
			q.consumers[agent] = known
		}
	}
}

// lostBefore says what a queue that holds less than it was sent may have lost: everything, if it has not moved
// since it was last seen, and otherwise whatever is older than its oldest summon.
func (q *Queues) lostBefore(state streams.State, now time.Time) time.Time {
	switch {
	case state.Messages >= uint64(q.parts.Calls.Out()):
		return time.Time{}
	case state.Last == q.quiet.Last && state.Messages == q.quiet.Messages:
		return now
	case state.Messages > 0:
		now = now.Add(state.FirstTime.Sub(state.Now))
	}
	return now.Add(-admission.ConfirmAfter)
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
