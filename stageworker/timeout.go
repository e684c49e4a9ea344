package stageworker

import (
	"context"
	"sync"
	"time"
)

// timeoutGrace is how long a handler has to notice its timeout before that is reported without it.
const timeoutGrace = time.Second

// countdown is a context that ends at an attempt's timeout. Unlike a plain deadline, it can be paused.
type countdown struct {
	context.Context // has the cause
	cancel          context.CancelCauseFunc
	// done is not that of Context, or derived contexts would take their error from there, and not from Err.
	done chan struct{}

	mu              sync.Mutex
	due             time.Time
	expiry, overdue *time.Timer
	pauses          int
	pausedAt        time.Time
	stopped         bool
}

// newCountdown calls overdue unless the countdown is stopped within timeoutGrace of its end.
func newCountdown(parent context.Context, timeout time.Duration, overdue func()) *countdown {
	c := &countdown{done: make(chan struct{}), due: time.Now().Add(timeout)}
	c.Context, c.cancel = context.WithCancelCause(parent)
	context.AfterFunc(c.Context, func() { close(c.done) })
	c.expiry = time.AfterFunc(timeout, func() { c.cancel(context.DeadlineExceeded) })
	c.overdue = time.AfterFunc(timeout+timeoutGrace, overdue)
	return c
}

func (c *countdown) Done() <-chan struct{} { return c.done }

// AfterFunc spares each derived context a goroutine.
func (c *countdown) AfterFunc(f func()) (stop func() bool) { return context.AfterFunc(c.Context, f) }

func (c *countdown) Err() error {
	cause := context.Cause(c.Context)
	if cause == nil {
		return nil
	}
	<-c.done
	if cause == context.DeadlineExceeded { //nolint:errorlint // only the countdown's own end counts
		return cause
	}
	return context.Canceled
}

func (c *countdown) Deadline() (time.Time, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.deadline(), true
}

// deadline is called with c.mu held.
func (c *countdown) deadline() time.Time {
	if c.pauses > 0 {
		return c.due.Add(time.Since(c.pausedAt))
	}
	return c.due
}

// pause holds the countdown still until every pause has been resumed.
func (c *countdown) pause() (resume func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pauses == 0 {
		if !c.expiry.Stop() {
			return func() {}
		}
		c.overdue.Stop()
		c.pausedAt = time.Now()
	}
	c.pauses++
	return c.resume
}

func (c *countdown) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	due := c.deadline()
	c.pauses--
	if c.pauses == 0 && !c.stopped {
		c.due = due
		c.expiry.Reset(time.Until(due))
		c.overdue.Reset(time.Until(due) + timeoutGrace)
	}
}

// stop ends the context, and says whether the time was up.
func (c *countdown) stop() (expired bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopped = true
	c.expiry.Stop()
	c.overdue.Stop()
	c.cancel(nil)
	return !time.Now().Before(c.deadline())
}
