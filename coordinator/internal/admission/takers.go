package admission

import (
	"slices"
	"time"
)

// Taker is a worker's offer to take an agent's summons straight from the leader, with no queue between them.
type Taker struct {
	Worker string
	// To is where its summons go.
	To    string
	Slots int
	Until time.Time
}

type taker struct {
	Taker
	busy int
}

// handed is a call that a taker has been given.
type handed struct {
	to     *taker
	number uint64
	heard  time.Time
}

// Offer notes a worker's offer or, with no slots, the end of it.
func (cs *Calls) Offer(agent string, offer Taker) {
	cs.mu.Lock()
	defer cs.unlock()
	l := cs.line(agent)
	i := slices.IndexFunc(l.takers, func(t *taker) bool { return t.Worker == offer.Worker })
	switch {
	case i >= 0:
		l.offered += offer.Slots - l.takers[i].Slots
		l.takers[i].Taker = offer
	case offer.Slots > 0:
		l.takers, l.offered = append(l.takers, &taker{Taker: offer}), l.offered+offer.Slots
	}
	cs.pump(l)
}

// direct reports whether all the agent's workers take summons straight, and may. Limits are kept by claims, and by the queue.
func (l *line) direct() bool { return l.offered >= l.width() && l.Concurrency == 0 && !l.Asks() }

// drop ends an offer. The taker stays while it has calls, which count if it offers again.
func (l *line) drop(t *taker) { l.offered, t.Slots = l.offered-t.Slots, 0 }

// dispatch sends a first summon to the worker with the most room, or else to the queue.
func (cs *Calls) dispatch(c *call, s *Summon, now time.Time) {
	l := c.line
	c.unsent = false
	var best *taker
	for _, t := range l.takers {
		if t.busy < t.Slots && (best == nil || t.Slots-t.busy > best.Slots-best.busy) {
			best = t
		}
	}
	if best == nil || !l.direct() {
		cs.send(s, "", 0)
		return
	}
	cs.number = max(cs.number+1, uint64(now.UnixMicro()))
	c.handed, c.doubted = handed{best, cs.number, now}, time.Time{}
	best.busy++
	l.handed++
	cs.handed++
	cs.send(s, best.To, cs.number)
}

// takeBack notes that a taker no longer has a call.
func (cs *Calls) takeBack(c *call) {
	if t := c.handed.to; t != nil {
		if !c.reported {
			t.busy--
		}
		c.handed = handed{}
		c.line.handed--
		cs.handed--
	}
}

// requeue has a call sent again that a taker has given back, lost, or never got. That taker gets no more.
func (cs *Calls) requeue(c *call, neverGot bool) {
	c.line.drop(c.handed.to)
	cs.takeBack(c)
	c.unsent, c.doubted, c.sent = neverGot, time.Now(), time.Now()
	cs.rebuild = append(cs.rebuild, c)
	cs.pump(c.line)
}

// Bounced takes the server's word that nobody was there for the summon with a number.
func (cs *Calls) Bounced(number uint64) {
	cs.mu.Lock()
	defer cs.unlock()
	for c := range cs.out {
		if c.handed.to != nil && c.handed.number == number {
			cs.requeue(c, true)
			return
		}
	}
}

// Rebuilt takes a first summon that a step has made for its turn.
func (cs *Calls) Rebuilt(run string, s *Summon) {
	cs.mu.Lock()
	defer cs.unlock()
	if c := cs.find(run, s.N); c != nil && c.place == nil && c.unsent { // else it is being resent
		cs.dispatch(c, s, time.Now())
	}
}

func (l *line) sweepTakers(now time.Time) {
	l.takers = slices.DeleteFunc(l.takers, func(t *taker) bool {
		if now.After(t.Until) {
			l.drop(t)
		}
		return t.Slots == 0 && t.busy == 0
	})
}
