package admission

import (
	"cmp"
	"maps"
	"sync"
	"time"
)

// rates spaces out the beginnings of calls. An agent with a rate has its workers claim every summon.
type rates struct {
	since time.Time

	mu    sync.Mutex
	last  map[string]time.Time // the last turn given, by agent
	turns map[string]time.Time // by holder
}

// bookAhead is the furthest that a turn is given out. One that its worker never takes is wasted.
const bookAhead = time.Second

// Turn returns how long a claimant must wait to ask again, or 0 if its turn has come.
func (a *Admission) Turn(agent, holder string, interval time.Duration, now time.Time) time.Duration {
	if interval == 0 {
		return 0
	}
	r := &a.rates
	r.mu.Lock()
	defer r.mu.Unlock()
	turn, booked := r.turns[holder]
	if !booked {
		turn = cmp.Or(r.last[agent], r.since).Add(interval)
		if turn.Before(now) {
			turn = now
		}
		if wait := turn.Sub(now); wait > bookAhead {
			return min(wait-bookAhead/2, time.Minute) // the limit may be lifted meanwhile
		}
		r.last[agent], r.turns[holder] = turn, turn
	}
	return max(turn.Sub(now), 0)
}

// Sweep forgets turns that are long past. Until then, a claim that is sent again takes no second turn.
func (a *Admission) Sweep(now time.Time) {
	r := &a.rates
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.turns, func(_ string, turn time.Time) bool { return now.Sub(turn) > 2*bookAhead })
}
