package inmemory

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
)

// requestTimeout is as in package kvcontext.
const requestTimeout = 2 * time.Second

// trip is what befalls a request to the server, and its reply.
type trip struct {
	lane            dice
	there, back     time.Duration // the delays
	lost, replyLost bool
	timeout         time.Duration
}

// plan rolls for the faults of a request about a subject. It is called with the lock held.
func (c *Conn) plan(subject string) trip {
	n := c.net
	d := c.roll(dice(2).withText(subject))
	t := trip{lane: dice(d.next()), timeout: requestTimeout}
	switch {
	case d.chance(n.faults.Unknown):
		if d.chance(50) { // a server that is losing its lead may say so
			t.timeout = d.within(20 * n.config.Latency)
		}
		switch {
		case c.strikes(&d, 33, RequestLost, subject):
			t.lost = true
		case c.strikes(&d, 50, RequestLate, subject):
			t.there, t.replyLost = t.timeout+n.delay(&d), true
			n.lateUntil = max(n.lateUntil, n.now()+t.there)
		default:
			n.struck(c, ReplyLost, subject)
			t.replyLost = true
		}
	case c.strikes(&d, n.faults.Slow, RequestSlow, subject):
		delay := d.within([...]time.Duration{50 * n.config.Latency, requestTimeout * 9 / 10}[d.next()%2])
		if d.chance(50) {
			t.there = delay
		} else {
			t.back = delay
		}
	}
	return t
}

// exchange has serve called at the server, and waits for its reply. After an error serve may yet be called,
// so the caller must not look at what that sets.
func (c *Conn) exchange(ctx context.Context, t trip, serve func(reply func(error))) error {
	n := c.net
	if ctx.Err() != nil {
		return ctx.Err()
	}
	outcome := make(chan error, 2)
	n.mu.Lock()
	timeout := n.after(t.timeout, func() { c.awake(t.lane+1, func() { outcome <- nats.ErrTimeout }) })
	if !t.lost {
		c.up(t.lane, t.there, func() {
			serve(func(err error) {
				if t.replyLost {
					return
				}
				c.down(t.lane, t.back, func(arrived bool) {
					if arrived {
						n.cancel(timeout)
						outcome <- err
					}
				})
			})
		})
	}
	n.mu.Unlock()
	select {
	case err := <-outcome:
		return err
	case <-ctx.Done():
		c.thaw(t.lane)
		return ctx.Err()
	case <-c.gone:
		return nats.ErrConnectionClosed
	}
}
