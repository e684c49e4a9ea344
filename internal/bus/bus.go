// Package bus is core NATS as coordinators and workers use it, so that they can also run on a network in memory.
package bus

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/subjects"
)

// Conn is one connection. Messages are delivered at most once.
type Conn interface {
	PublishMsg(*nats.Msg) error
	// RequestMsgWithContext fails with [nats.ErrNoResponders] if nobody listens.
	RequestMsgWithContext(context.Context, *nats.Msg) (*nats.Msg, error)
	// Listen calls handle for one message at a time, until stop is called.
	Listen(subject string, handle func(*nats.Msg)) (stop func(), err error)
	// FlushTimeout returns once the server has all that was sent before.
	FlushTimeout(time.Duration) error
	Status() nats.Status
	// Changes tells of each loss and return of the connection, until stop is called.
	Changes() (changes <-chan nats.Status, stop func())
	// Leave tries another server, and reports false if it knows of none.
	Leave() bool
}

// NATS returns a real connection as a [Conn].
func NATS(nc *nats.Conn) Conn { return conn{nc} }

type conn struct{ *nats.Conn }

func (c conn) Listen(subject string, handle func(*nats.Msg)) (func(), error) {
	sub, err := c.Subscribe(subject, handle)
	return func() { _ = sub.Unsubscribe() }, err // it fails only if the connection is closed
}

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
	if to != "" && !subjects.Reserved(to) {
		_ = c.PublishMsg(&nats.Msg{Subject: to, Header: header, Data: data})
	}
}
