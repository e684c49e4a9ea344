package coordinator

import (
	"maps"
	"sync"
	"time"

	"github.com/stagebell/stagebell/machine"
)

// limitOf returns an agent's newest entry, whose limits hold for runs on any revision. It is never nil.
func (l *leader) limitOf(agent string) (*machine.Callee, error) {
	definition := l.catalog.Find(agent, l.catalog.Version())
	if definition == nil || definition.Machine {
		return &unlimited, nil
	}
	callee, err := l.catalog.Compile(l.ctx, definition)
	if err != nil {
		return &unlimited, err
	}
	return callee, nil
}

var unlimited machine.Callee

// rates spaces out the beginnings of calls. An agent with a rate has its workers claim every summon.
type rates struct {
	// since is when an earlier leader may have given its last turn.
	since time.Time
	mu    sync.Mutex
	last  map[string]time.Time // the last turn given, by agent
	turns map[string]time.Time // by holder
}

// bookAhead is the furthest that a turn is given out. One that its worker never takes is wasted.
const bookAhead = time.Second

// wait returns how long a claimant must wait to ask again, or 0 if its turn has come.
func (r *rates) wait(agent, holder string, interval time.Duration, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last == nil {
		r.last, r.turns = map[string]time.Time{}, map[string]time.Time{}
	}
	turn, booked := r.turns[holder]
	if !booked {
		last := r.last[agent]
		if last.IsZero() {
			last = r.since
		}
		if turn = last.Add(interval); turn.Before(now) {
			turn = now
		}
		if wait := turn.Sub(now); wait > bookAhead {
			return min(wait-bookAhead/2, time.Minute) // the limit may be lifted meanwhile
		}
		r.last[agent], r.turns[holder] = turn, turn
	}
	return max(turn.Sub(now), 0)
}

// sweep forgets turns that are long past. Until then, a claim that is sent again takes no second turn.
func (r *rates) sweep(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.turns, func(_ string, turn time.Time) bool { return now.Sub(turn) > 2*bookAhead })
}
