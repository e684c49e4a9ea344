package kvcontext

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nuid"
)

const (
	// An atomic batch is synced once, but setting one up costs as much as about this many syncs.
	minBatch = 12
	// maxBatch is the server's limit.
	maxBatch      = 1000
	maxBatchBytes = 4 << 20
)

const (
	batchIDHeader     = "Nats-Batch-Id"
	batchSeqHeader    = "Nats-Batch-Sequence"
	batchCommitHeader = "Nats-Batch-Commit"
)

// ErrConflict reports that a key has moved on since it was read.
var ErrConflict = errors.New("the key has a newer revision")

// group is the group commit of one stream. Whatever queues up while one round is with the server goes
// out as the next: singly if that is cheaper, else as a batch. It never waits for more.
type group struct {
	nc      *nats.Conn
	queue   chan *write
	sub     *nats.Subscription
	acks    chan *nats.Msg
	inbox   string
	rounds  uint64
	timeout *time.Timer
	stop    chan struct{}
	stopped chan struct{}
}

type write struct {
	msg  *nats.Msg
	seq  uint64
	err  error
	done chan struct{}
}

func newGroup(nc *nats.Conn) (g *group, err error) {
	g = &group{
		nc: nc, queue: make(chan *write, maxBatch), acks: make(chan *nats.Msg, 2*maxBatch), inbox: nc.NewInbox() + ".",
		timeout: time.NewTimer(0), stop: make(chan struct{}), stopped: make(chan struct{}),
	}
	if g.sub, err = nc.ChanSubscribe(g.inbox+">", g.acks); err != nil {
		return nil, err
	}
	go g.run()
	return g, nil
}

func (g *group) close() {
	close(g.stop)
	<-g.stopped
	_ = g.sub.Unsubscribe() // it fails only if the connection is closed
}

// write returns a message's sequence once it is stored. After any error but [ErrConflict], it may
// have been stored, or may yet be.
func (g *group) write(ctx context.Context, msg *nats.Msg) (uint64, error) {
	return g.wait(ctx, g.enqueue(ctx, msg))
}

// writeAll is write for several messages, which are stored in order.
func (g *group) writeAll(ctx context.Context, msgs []*nats.Msg) []error {
	writes, errs := make([]*write, len(msgs)), make([]error, len(msgs))
	for i, msg := range msgs {
		writes[i] = g.enqueue(ctx, msg)
	}
	for i, w := range writes {
		_, errs[i] = g.wait(ctx, w)
	}
	return errs
}

func (g *group) enqueue(ctx context.Context, msg *nats.Msg) *write {
	w := &write{msg: msg, done: make(chan struct{})}
	select {
	case g.queue <- w:
	default:
		select {
		case g.queue <- w:
		case <-ctx.Done():
		case <-g.stop:
		}
	}
	return w
}

func (g *group) wait(ctx context.Context, w *write) (uint64, error) {
	select {
	case <-w.done:
		return w.seq, w.err
	case <-ctx.Done():
		return 0, ctx.Err()
	case <-g.stop:
		return 0, nats.ErrConnectionClosed
	}
}

func (g *group) run() {
	defer close(g.stopped)
	var round []*write
	for {
		select {
		case first := <-g.queue:
			round = append(round[:0], first)
		case <-g.stop:
			return
		}
		for size := len(round[0].msg.Data); len(g.queue) > 0 && len(round) < maxBatch && size < maxBatchBytes; {
			w := <-g.queue
			round, size = append(round, w), size+len(w.msg.Data)
		}
		if len(round) < minBatch || !g.batch(round) {
			g.singly(round)
		}
		clear(round)
	}
}

// batch reports false if the server refused the batch for a conflict, which it does not trace to a key.
func (g *group) batch(round []*write) (settled bool) {
	id, prefix := []string{nuid.Next()}, g.nextRound()
	var err error
	for i, w := range round {
		msg := nats.Msg{Subject: w.msg.Subject, Data: w.msg.Data, Header: make(nats.Header, len(w.msg.Header)+3)}
		for name, values := range w.msg.Header {
			msg.Header[name] = values
		}
		msg.Header[batchIDHeader], msg.Header[batchSeqHeader] = id, []string{strconv.Itoa(i + 1)}
		if i == len(round)-1 {
			msg.Header[batchCommitHeader], msg.Reply = []string{"1"}, prefix+"0"
		}
		if err = g.nc.PublishMsg(&msg); err != nil {
			break
		}
	}
	var last uint64
	if err == nil {
		_, last, err = g.nextAck(prefix)
	}
	if errors.Is(err, ErrConflict) {
		return false
	}
	for i, w := range round {
		w.seq, w.err = last-uint64(len(round)-1-i), err
		close(w.done)
	}
	return true
}

func (g *group) singly(round []*write) {
	prefix, open := g.nextRound(), len(round)
	finish := func(i int, seq uint64, err error) {
		if w := round[i]; w != nil {
			w.seq, w.err, round[i], open = seq, err, nil, open-1
			close(w.done)
		}
	}
	for i, w := range round {
		msg := *w.msg
		msg.Reply = prefix + strconv.Itoa(i)
		if err := g.nc.PublishMsg(&msg); err != nil {
			finish(i, 0, err)
		}
	}
	for open > 0 {
		if i, seq, err := g.nextAck(prefix); i >= 0 && i < len(round) {
			finish(i, seq, err)
		} else {
			for i := range round {
				finish(i, 0, errors.Join(err, nats.ErrTimeout))
			}
		}
	}
}

// nextRound returns the prefix of a new round's reply subjects, by which late acks are told apart.
func (g *group) nextRound() string {
	g.rounds++
	return g.inbox + strconv.FormatUint(g.rounds, 36) + "."
}

// nextAck returns the round's next ack and its place in the round, or -1 if none comes.
func (g *group) nextAck(prefix string) (i int, seq uint64, err error) {
	g.timeout.Reset(requestTimeout)
	defer g.timeout.Stop()
	for {
		select {
		case msg := <-g.acks:
			if place, current := strings.CutPrefix(msg.Subject, prefix); current {
				i, _ = strconv.Atoi(place)
				seq, err = readAck(msg.Data)
				return i, seq, err
			}
		case <-g.timeout.C:
			return -1, 0, nats.ErrTimeout
		case <-g.stop:
			return -1, 0, nats.ErrConnectionClosed
		}
	}
}

func readAck(data []byte) (uint64, error) {
	var ack struct {
		Seq   uint64              `json:"seq"`
		Error *jetstream.APIError `json:"error"`
	}
	if len(data) == 0 {
		return 0, jetstream.ErrNoStreamResponse
	}
	if err := json.Unmarshal(data, &ack); err != nil || ack.Error == nil {
		return ack.Seq, err
	}
	if IsConflict(ack.Error) {
		return 0, ErrConflict
	}
	return 0, ack.Error
}

// IsConflict reports whether JetStream refused a write for its expected sequence. A replicated stream
// has a code of its own for a conflict with a write that is still in flight.
func IsConflict(err error) bool {
	const inFlight jetstream.ErrorCode = 10164
	var refusal *jetstream.APIError
	return errors.As(err, &refusal) &&
		(refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == inFlight)
}

func expecting(seq uint64) nats.Header {
	return nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(seq, 10)}}
}
