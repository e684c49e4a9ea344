package coordinator

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/schemas"
)

// clock tells the time by the server that stamps the inbox, whatever this host's clock says. Deadlines and
// the start of a visit are compared with those stamps.
type clock struct{ offset atomic.Int64 }

func (c *clock) now() schemas.Time { return schemas.TimeOf(time.Now()) + schemas.Time(c.offset.Load()) }

// inboxInfo reads the inbox's state, and sets the clock by it.
func (c *Coordinator) inboxInfo(ctx context.Context) (*jetstream.StreamInfo, error) {
	asked := time.Now()
	info, err := c.store.Info(ctx, c.ns.InboxStream())
	if err == nil {
		// The server read its clock between the request and the reply. Move no further than that proves.
		least, most := time.Until(info.TimeStamp).Microseconds(), info.TimeStamp.Sub(asked).Microseconds()
		c.clock.offset.Store(min(max(c.clock.offset.Load(), least), most))
	}
	return info, err
}
