package stageworker

import (
	"bytes"
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/task"
)

// A request is sent again after a wait that doubles between these bounds.
const (
	minPause, maxPause       = 20 * time.Millisecond, 250 * time.Millisecond // when nobody listens
	minPatience, maxPatience = 2 * time.Second, 8 * time.Second              // when nobody answers
)

// link carries requests and their replies. Unlike the connection's own requests, these need no timer,
// and a late reply to an earlier try still counts.
type link struct {
	conn    bus.Conn
	inbox   string // the reply subjects, less their last token
	sub     bus.Subscription
	offline atomic.Bool
	// waited hears of each try that brings no verdict, with the reason that any "later" gives.
	waited func(since time.Time, reason string)
	// stirred is when JetStream last served this worker, or the worker last changed servers.
	stirred atomic.Pointer[time.Time]

	mu   sync.Mutex
	last uint64
	open map[uint64]listener
}

// A listener has either a function, or a channel that also gets nil once it is due.
type listener struct {
	hear    func(*nats.Msg)
	replies chan *nats.Msg
	due     time.Time
}

func (l *link) subscribe() (err error) {
	l.inbox = l.conn.NewInbox() + "."
	l.sub, err = l.conn.Receive(l.inbox+"*", l.receive)
	return err
}

func (l *link) close() {
	l.sub.Stop()
	if l.conn.IsConnected() {
		_ = l.conn.FlushTimeout(parting) // the last acks, and the goodbyes
	}
}

// strandedAfter outlasts an election in the cluster.
const strandedAfter = 10 * time.Second

func (l *link) stir(at time.Time) { l.stirred.Store(&at) }

// leaveIfStranded tries another server if neither a coordinator nor JetStream is heard through this one.
// A node that is cut off from its cluster keeps its clients, and can do nothing for them.
func (l *link) leaveIfStranded(welcomed time.Time) {
	last := l.stirred.Load()
	if time.Since(welcomed) > strandedAfter && (last == nil || time.Since(*last) > strandedAfter) &&
		l.stirred.CompareAndSwap(last, new(time.Now())) {
		l.conn.Leave()
	}
}

// epoch changes with each reconnect.
func (l *link) epoch() uint64 { return l.conn.Reconnects() }

func (l *link) receive(m *nats.Msg) {
	id := lastNumber(m.Subject)
	l.mu.Lock()
	to := l.open[id]
	l.mu.Unlock()
	if to.hear != nil {
		to.hear(m)
		return
	}
	to.wake(m)
}

func (l *link) listen(to listener) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	l.open[l.last] = to
	return l.last
}

func (l *link) forget(id uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, id)
}

// expire wakes the requests that have waited long enough, or all.
func (l *link) expire(now time.Time, all bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, to := range l.open {
		if to.replies != nil && len(to.replies) == 0 && (all || now.After(to.due)) {
			to.wake(nil)
		}
	}
}

// send publishes a request for a listener. Nothing piles up in the connection during an outage:
// whoever sends also sends again after a reconnect.
func (l *link) send(subject string, id uint64, body []byte) error {
	if l.offline.Load() {
		return nil
	}
	return l.conn.PublishRequest(subject, numbered(l.inbox, id), body)
}

// ask sends a packed write until a verdict other than "later" comes. It fails only when ctx ends or
// the server would never take the message.
func (l *link) ask(ctx context.Context, subject string, body []byte) (protocol.Reply, error) {
	pause, patience, began := minPause, minPatience, time.Now()
	to := listener{replies: make(chan *nats.Msg, 2), due: began.Add(patience)}
	id := l.listen(to)
	defer l.forget(id)
	for ctx.Err() == nil {
		if err := l.send(subject, id, body); errors.Is(err, nats.ErrMaxPayload) {
			return protocol.Reply{}, err
		}
		var m *nats.Msg
		select {
		case m = <-to.replies:
		case <-ctx.Done():
		}
		reply := readReply(m)
		if reply.Verdict == "" || reply.Verdict == protocol.VerdictLater {
			l.waited(began, reply.Reason)
		}
		switch {
		case m == nil:
			patience = min(2*patience, maxPatience)
		case reply.Verdict == protocol.VerdictLater:
			_ = task.Sleep(ctx, max(time.Duration(reply.RetryMS)*time.Millisecond, minPause))
		case reply.Verdict == "":
			_ = task.Sleep(ctx, pause)
			pause = min(2*pause, maxPause)
		default:
			return reply, nil
		}
		to.due = time.Now().Add(patience)
		l.mu.Lock()
		l.open[id] = to
		l.mu.Unlock()
		if len(to.replies) > 0 { // it came during the pause; only a verdict is worth keeping
			if reply := readReply(<-to.replies); reply.Verdict != "" && reply.Verdict != protocol.VerdictLater {
				return reply, nil
			}
		}
	}
	return protocol.Reply{}, context.Cause(ctx)
}

var packedDone = codec.Pack(protocol.Reply{Verdict: protocol.VerdictDone})

// readReply gives no verdict for anything but a coordinator's reply.
func readReply(m *nats.Msg) protocol.Reply {
	if m == nil {
		return protocol.Reply{}
	}
	if bytes.Equal(m.Data, packedDone) {
		return protocol.Reply{Verdict: protocol.VerdictDone}
	}
	var reply protocol.Reply
	if codec.Unpack(m.Data, &reply) != nil {
		return protocol.Reply{}
	}
	return reply
}

// status is the code of a message that the server made in place of a reply, or empty.
func status(m *nats.Msg) string {
	if len(m.Data) > 0 || m.Reply != "" {
		return ""
	}
	return m.Header.Get("Status")
}

func numbered(prefix string, n uint64) string {
	var buffer [64]byte
	return string(strconv.AppendUint(append(buffer[:0], prefix...), n, 10))
}

// lastNumber is the inverse of numbered. It is 0 for another subject.
func lastNumber(subject string) uint64 {
	n, _ := strconv.ParseUint(subject[strings.LastIndexByte(subject, '.')+1:], 10, 64)
	return n
}

// wake hands a request a reply, or nil. One that has no room for it will be sent again.
func (to listener) wake(m *nats.Msg) {
	select {
	case to.replies <- m:
	default:
	}
}
