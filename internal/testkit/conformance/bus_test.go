package conformance

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
)

func TestSubjectsReachTheirListeners(t *testing.T) {
	onBoth(t, func(f *form) {
		other := f.connect().conn
		wants := map[string][]string{"a.b": {"a.b"}, "a.*": {"a.b", "a.c"}, "a.>": {"a.b", "a.c", "a.b.c"}, "*.b.c": {"a.b.c", "z.b.c"}}
		got := map[string]<-chan *nats.Msg{}
		for filter := range wants {
			got[filter], _ = f.listen(other, filter)
		}
		for _, subject := range []string{"a", "a.b", "a.c", "a.b.c", "z.b", "z.b.c"} {
			f.check(f.conn.Publish(subject, nil))
			f.check(f.conn.FlushTimeout(patience))
		}
		f.check(other.FlushTimeout(patience))
		for filter, subjects := range wants {
			for _, subject := range subjects {
				f.equal("to "+filter, next(f, got[filter]).Subject, subject)
			}
			f.equal("more to "+filter, len(got[filter]), 0)
		}
	})
}

func TestMessagesAreCopiedAndKeepTheirOrder(t *testing.T) {
	onBoth(t, func(f *form) {
		messages, stop := f.listen(f.conn, "a")
		buffer := []byte{0}
		for i := range byte(50) {
			buffer[0] = i
			f.check(f.conn.PublishMsg(&nats.Msg{Subject: "a", Reply: "b", Header: nats.Header{"K": {"v"}}, Data: buffer}))
		}
		for i := range byte(50) {
			m := next(f, messages)
			f.equal("the message", []any{m.Data, m.Reply, m.Header.Get("K")}, []any{[]byte{i}, "b", "v"})
		}
		stop()
		_, err := bus.Request(f.ctx, f.conn, "a", nil, patience)
		f.is("after the stop", err, nats.ErrNoResponders)
		f.is("too much", f.conn.Publish("a", make([]byte, 1<<20+1)), nats.ErrMaxPayload)
	})
}

func TestEachGlanceGetsItsOwnMessagesUntilItStops(t *testing.T) {
	onBoth(t, func(f *form) {
		for range 2 { // the second time, after all have stopped
			first, second := make(chan *nats.Msg, 4), make(chan *nats.Msg, 4)
			stopFirst := must(f.conn.Glance("a", func(m *nats.Msg) { first <- m }))
			stopSecond := must(f.conn.Glance("*", func(m *nats.Msg) { second <- m }))
			f.check(f.conn.Publish("b", nil))
			f.equal("the wildcard's subject", next(f, second).Subject, "b")
			f.check(f.conn.Publish("a", nil))
			f.equal("the subjects", next(f, first).Subject+next(f, second).Subject, "aa")
			stopFirst()
			f.check(f.conn.Publish("a", nil))
			next(f, second)
			stopSecond()
			f.equal("messages after the stop", len(first), 0)
		}
	})
}

func TestRequests(t *testing.T) {
	onBoth(t, func(f *form) {
		other := f.connect().conn
		must(other.Listen("echo", func(m *nats.Msg) { bus.Reply(other, m.Reply, m.Header, m.Data) }))
		f.listen(other, "mute")
		reply := must(f.conn.RequestMsgWithContext(f.ctx, &nats.Msg{Subject: "echo", Header: nats.Header{"K": {"v"}}, Data: []byte("hi")}))
		f.equal("the reply", string(reply.Data)+reply.Header.Get("K"), "hiv")
		_, err := bus.Request(f.ctx, f.conn, "mute", nil, 50*time.Millisecond)
		f.is("with no answer", err, context.DeadlineExceeded)

		inbox := f.conn.NewInbox()
		f.equal("inboxes are the same", inbox == f.conn.NewInbox() || inbox == other.NewInbox(), false)
		replies, _ := f.listen(f.conn, inbox+".*")
		f.check(f.conn.PublishRequest("nobody", inbox+".7", nil))
		m := next(f, replies)
		f.equal("with no responder", []any{m.Subject, m.Header.Get("Status"), len(m.Data)}, []any{inbox + ".7", 503, 0})
	})
}

func TestSubscriptionIsDrainedOneMessageAtATime(t *testing.T) {
	onBoth(t, func(f *form) {
		var busy, handled atomic.Int32
		sub := must(f.conn.Receive("a", func(*nats.Msg) {
			if busy.Add(1) == 1 {
				time.Sleep(time.Millisecond)
				handled.Add(1)
			}
			busy.Add(-1)
		}))
		for i := range 20 {
			f.check(f.conn.Publish("a", []byte(strconv.Itoa(i))))
		}
		f.check(f.conn.FlushTimeout(patience))
		sub.Drain(patience)
		f.equal("handled", handled.Load(), 20)
		_, err := bus.Request(f.ctx, f.conn, "a", nil, patience)
		f.is("after the drain", err, nats.ErrNoResponders)
		sub.Stop()
	})
}

func TestConnectionComesBackAndCloses(t *testing.T) {
	onBoth(t, func(f *form) {
		changes, stop := f.conn.Changes()
		defer stop()
		messages, _ := f.listen(f.conn, "a")
		f.equal("it knows another server", f.conn.Leave(), false)
		f.reconnect()
		f.check(f.conn.Publish("a", []byte("meanwhile")))
		f.equal("the changes", []any{next(f, changes), next(f, changes)}, []any{nats.RECONNECTING, nats.CONNECTED})
		f.equal("the connection", []any{f.conn.Status(), f.conn.IsConnected(), f.conn.Reconnects()}, []any{nats.CONNECTED, true, 1})
		f.equal("the message", string(next(f, messages).Data), "meanwhile")

		f.close()
		f.equal("the connection", []any{next(f, changes), f.conn.Status(), f.conn.IsConnected()}, []any{nats.CLOSED, nats.CLOSED, false})
		f.is("a message", f.conn.Publish("a", nil), nats.ErrConnectionClosed)
		_, err := f.conn.Receive("a", func(*nats.Msg) {})
		f.is("a subscription", err, nats.ErrConnectionClosed)
		_, err = f.Runs.State(f.ctx)
		f.is("a stream", err, nats.ErrConnectionClosed)
		other := f.connect().conn
		f.eventually("it is missed", func() bool {
			_, err := bus.Request(f.ctx, other, "a", nil, 100*time.Millisecond)
			return errors.Is(err, nats.ErrNoResponders)
		})
	})
}
