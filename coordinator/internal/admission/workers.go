package admission

import (
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
)

// Hear takes a worker's write as it comes, ahead of its step: a slot is free before the result is on disk.
func (cs *Calls) Hear(run string, w reducer.Write) {
	cs.mu.Lock()
	defer cs.unlock()
	c := cs.find(run, reducer.AttemptOf(w.Token))
	if c == nil || c.line.agent != w.Agent {
		return
	}
	l := c.line
	if l.Tokens > 0 && !w.Usage.IsZero() {
		if c.holder != w.Holder {
			c.holder, c.tokens = w.Holder, 0
		}
		const most = 1 << 40 // so that no sum overflows
		if total := min(w.Usage.Tokens(), most); total > c.tokens {
			l.spent.add(total-c.tokens, l.TokenPeriod, time.Now())
			c.tokens = total
		}
	}
	if c.handed.to != nil {
		c.handed.heard = time.Now()
	}
	w.Redelivered = w.Redelivered || w.Op == protocol.OpClaim && w.Again && c.lapsed // as the queue would have told it
	switch {
	case c.handed.to != nil && w.Op == protocol.OpRelease:
		cs.requeue(c, false)
	case c.place != nil && !c.unsent && (w.Op == protocol.OpAlive || w.Op == protocol.OpClaim): // an earlier term gave it its turn
		l.waiting.remove(c)
		cs.giveTurn(c, time.Now())
	case c.place == nil && w.Op == protocol.OpResult && c.finish():
		cs.pump(l)
	}
}

// Claim returns how long a worker must wait before it asks again to begin a call, or 0 if it may.
func (cs *Calls) Claim(run string, w reducer.Write, now time.Time) (wait time.Duration) {
	cs.mu.Lock()
	defer cs.unlock()
	l := cs.line(w.Agent)
	switch {
	case l.Paused, l.spent.wait(l.Tokens, l.TokenPeriod, now) > 0:
		return bookAhead
	case l.Interval > 0:
		wait = l.rate.claim(w.Holder, l.Interval, now)
	}
	if c := cs.find(run, reducer.AttemptOf(w.Token)); wait == 0 && c != nil && c.place == nil && !c.claimed && !c.reported {
		c.claimed = true
		l.claimed++
	}
	return wait
}
