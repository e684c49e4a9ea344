package admission

import "time"

// ConfirmAfter is how long a call may be out before the leader makes sure that its summon arrived.
const ConfirmAfter = 2 * time.Second

// Confirmed notes that the queue has the summon of a run's attempt.
func (cs *Calls) Confirmed(run string, n int) {
	cs.mu.Lock()
	defer cs.unlock()
	if c := cs.find(run, n); c != nil {
		c.doubted = time.Time{}
	}
}

// Sweep sends the summons again that have long been unconfirmed, or that were sent before lostBefore, if the queue
// lacks them, and those whose taker has been silent for a lease. They keep their places.
func (cs *Calls) Sweep(now, lostBefore time.Time, lease time.Duration) {
	cs.mu.Lock()
	defer cs.unlock()
	for c := range cs.out {
		switch {
		case c.handed.to != nil:
			if now.Sub(c.handed.heard) > lease {
				c.lapsed = true
				cs.requeue(c, false)
			}
		case c.doubted.IsZero() && c.sent.Before(lostBefore), !c.doubted.IsZero() && now.Sub(c.doubted) > ConfirmAfter:
			c.doubted, c.unsent = now, false
			cs.rebuild = append(cs.rebuild, c)
		}
	}
	for _, l := range cs.lines {
		l.rate.sweep(now)
		l.sweepTakers(now)
		cs.pump(l)
	}
}

// Out is how many summons the queue should have.
func (cs *Calls) Out() int {
	cs.mu.Lock()
	defer cs.unlock()
	return len(cs.out) - cs.handed
}

// Has reports whether a run has a call that waits or is out.
func (cs *Calls) Has(run string) bool {
	cs.mu.Lock()
	defer cs.unlock()
	return cs.runs[run] != nil
}

// Stalled names the agents whose calls have waited for room since it was last asked, or that were given more room then.
func (cs *Calls) Stalled() (agents []string) {
	cs.mu.Lock()
	defer cs.unlock()
	for agent, l := range cs.lines {
		if l.idle > 0 || !l.moved && l.waiting.calls > 0 && l.full() && l.Slots > 0 && !l.Paused {
			agents = append(agents, agent)
		}
		l.moved = false
	}
	return agents
}

// TopUp takes how many summons an agent's queue has yet to hand out. Those that it has handed out to no slot then
// keep no others back.
func (cs *Calls) TopUp(agent string, queued int) {
	cs.mu.Lock()
	defer cs.unlock()
	l := cs.line(agent)
	l.idle = max(l.out-queued-l.width(), 0)
	cs.pump(l)
}
