package admission

import (
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// Bounds is what an agent's calls are held to. A limit of zero is none.
type Bounds struct {
	// Slots are those of all its workers.
	Slots, Concurrency int
	Interval           time.Duration
	Tokens             int64
	TokenPeriod        time.Duration
	Paused             bool
}

// Asks reports whether workers must claim each call before they begin it.
func (b Bounds) Asks() bool { return b.Interval > 0 || b.Tokens > 0 }

// line is one agent's calls.
type line struct {
	Bounds
	agent   string
	waiting rota
	// out counts those that have had their turn, and have no result yet. Claimed are those of them that a worker
	// has been allowed to begin.
	out, claimed int
	// idle is how many of out are neither in the queue nor in a slot, such as those of a dead worker.
	idle  int
	moved bool // a call has had its turn since the last look for stalls

	takers []*taker
	// offered is their slots, and handed the calls that they have.
	offered, handed int

	sent  spacing
	rate  rate
	spent spending
}

// full reports whether the agent has a call for each slot and, unless they go straight to its workers, as many again
// in its queue.
func (l *line) full() bool {
	if l.direct() || l.handed > 0 && l.Concurrency > 0 { // the queue keeps that limit only for its own
		return l.out >= l.width()+l.idle
	}
	return l.out >= 2*l.width()+l.idle
}

func (l *line) width() int {
	if l.Concurrency > 0 && l.Concurrency < l.Slots {
		return l.Concurrency
	}
	return max(l.Slots, 1) // a worker may be pulling whose hello is yet to come
}

// limited is how long the agent's limits hold its next call back.
func (l *line) limited(now time.Time) time.Duration {
	if !l.Asks() {
		return 0
	}
	return max(l.sent.wait(l.Interval, now), l.spent.wait(l.Tokens, l.TokenPeriod, now))
}

func (l *line) delay(now time.Time) schemas.Delay {
	switch {
	case l.Paused:
		return schemas.DelayPause
	case l.Slots == 0:
		return schemas.DelayWorker
	case l.Concurrency > 0 && l.Concurrency <= l.Slots, l.Asks() && (l.claimed < l.Slots || l.limited(now) > 0):
		return schemas.DelayLimit
	}
	return schemas.DelayTurn
}
