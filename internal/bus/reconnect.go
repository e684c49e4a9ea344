package bus

import (
	"time"

	"github.com/nats-io/nats.go"
)

// Reconnect is a [nats.Option] that makes a connection notice a dead server within seconds, and
// reconnect quickly and without end.
func Reconnect(o *nats.Options) error {
	o.MaxReconnect = -1
	o.ReconnectWait = 100 * time.Millisecond
	o.PingInterval = 3 * time.Second
	return nil
}
