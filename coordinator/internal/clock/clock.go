// Package clock tells the time by the server that stamps the inbox, whatever this host's clock says.
// Deadlines and the start of a visit are compared with those stamps.
package clock

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// Clock is safe for concurrent use.
type Clock struct {
	inbox           streams.Inbox
	offset, skipped atomic.Int64
}

// New returns a clock that goes by this host's until it is set.
func New(inbox streams.Inbox) *Clock { return &Clock{inbox: inbox} }

// Now is the mesh's time.
func (c *Clock) Now() schemas.Time {
	return c.Stamp(schemas.TimeOf(time.Now()) + schemas.Time(c.offset.Load()))
}

// Stamp converts a time of the server's.
func (c *Clock) Stamp(t schemas.Time) schemas.Time { return t + schemas.Time(c.skipped.Load()) }

// Real is the inverse of [Clock.Stamp].
func (c *Clock) Real(t schemas.Time) schemas.Time { return t - schemas.Time(c.skipped.Load()) }

// Skip moves the mesh's time ahead of the server's, for a test.
func (c *Clock) Skip(d time.Duration) { c.skipped.Add(max(d, 0).Microseconds()) }

// Skipped is how far ahead that is.
func (c *Clock) Skipped() time.Duration { return time.Duration(c.skipped.Load()) * time.Microsecond }

// Set reads the inbox's state, and sets the clock by it.
func (c *Clock) Set(ctx context.Context) (streams.State, error) {
	asked := time.Now()
	state, err := c.inbox.State(ctx)
	if err == nil {
		// The server read its clock between the request and the reply. Move no further than that proves.
		least, most := state.Now-schemas.TimeOf(time.Now()), state.Now-schemas.TimeOf(asked)
		c.offset.Store(min(max(c.offset.Load(), int64(least)), int64(most)))
	}
	return state, err
}
