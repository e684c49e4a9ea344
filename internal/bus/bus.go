// Package bus is core NATS as coordinators and workers use it, so that they can also run on a network in memory.
package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
)

// Conn is one connection. Messages are delivered at most once.
type Conn interface {
	Publish(subject string, data []byte) error
	PublishRequest(subject, reply string, data []byte) error
	PublishMsg(*nats.Msg) error
	// RequestMsgWithContext fails with [nats.ErrNoResponders] if nobody listens.
	RequestMsgWithContext(context.Context, *nats.Msg) (*nats.Msg, error)
	// Listen calls handle for one message at a time, until stop is called.
	Listen(subject string, handle func(*nats.Msg)) (stop func(), err error)
	// Glance is Listen for a handle that never waits, and does not call stop. Thousands of them cost no goroutines.
	Glance(subject string, handle func(*nats.Msg)) (stop func(), err error)
	// Receive is Listen for what was asked for, or is tiny: it drops nothing, however slow handle is.
	Receive(subject string, handle func(*nats.Msg)) (Subscription, error)
	// NewInbox returns a subject that nobody else uses, and that the connection may subscribe below.
	NewInbox() string
	// FlushTimeout returns once the server has all that was sent before.
	FlushTimeout(time.Duration) error
	Status() nats.Status
	// IsConnected also holds while the connection is being drained.
	IsConnected() bool
	// Reconnects counts the connection's returns.
	Reconnects() uint64
	// Changes tells of each loss and return of the connection, until stop is called.
	Changes() (changes <-chan nats.Status, stop func())
	// Leave tries another server, and reports false if it knows of none.
	Leave() bool
}

// Subscription is the interest of one [Conn.Receive].
type Subscription interface {
	// Stop ends it, and drops whatever has not been handled.
	Stop()
	// Drain ends it once all that the server has sent is handled, or after a timeout.
	Drain(timeout time.Duration)
}

// NATS returns a real connection as a [Conn].
func NATS(nc *nats.Conn) Conn { return conn{nc, new(glances)} }

type conn struct {
	*nats.Conn
	glances *glances
}

func (c conn) Listen(subject string, handle func(*nats.Msg)) (func(), error) {
	sub, err := c.Subscribe(subject, handle)
	return func() { _ = sub.Unsubscribe() }, err // it fails only if the connection is closed
}

func (c conn) Receive(subject string, handle func(*nats.Msg)) (Subscription, error) {
	sub, err := c.Subscribe(subject, handle)
	if err != nil {
		return nil, err
	}
	return subscription{c.Conn, sub}, sub.SetPendingLimits(-1, -1)
}

type subscription struct {
	nc  *nats.Conn
	sub *nats.Subscription
}

func (s subscription) Stop() { _ = s.sub.Unsubscribe() } // it fails only if it has ended already

func (s subscription) Drain(timeout time.Duration) {
	defer s.Stop()
	drained := s.sub.StatusChanged(nats.SubscriptionClosed)
	if s.nc.IsConnected() && s.sub.Drain() == nil {
		select {
		case <-drained:
		case <-time.After(timeout):
		}
	}
}

func (c conn) Reconnects() uint64 { return c.Stats().Reconnects }

func (c conn) Changes() (<-chan nats.Status, func()) {
	changes := c.StatusChanged(nats.RECONNECTING, nats.CONNECTED, nats.CLOSED)
	return changes, func() { c.RemoveStatusListener(changes) }
}

func (c conn) Leave() bool { return len(c.Servers()) > 1 && c.ForceReconnect() == nil }

// Request sends a request, and waits for at most a timeout.
func Request(ctx context.Context, c Conn, subject string, data []byte, timeout time.Duration) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return c.RequestMsgWithContext(ctx, &nats.Msg{Subject: subject, Data: data})
}

// Serve listens for as long as a group lasts.
func Serve(g *task.Group, c Conn, subject string, handle func(*nats.Msg)) error {
	stop, err := c.Listen(subject, handle)
	if err == nil {
		context.AfterFunc(g, stop)
	}
	return err
}

// Reply answers a request, if an answer is wanted. Whoever gets none asks again. It refuses reply subjects
// by which a caller could borrow the connection's rights.
func Reply(c Conn, to string, header nats.Header, data []byte) {
	if to != "" && !topology.Reserved(to) {
		_ = c.PublishMsg(&nats.Msg{Subject: to, Header: header, Data: data})
	}
}
