// Package outbox publishes events. All go out live, at most once; the history has them all. Those for other
// systems are also copied to a stream, in the bucket's order and at least once.
package outbox

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

const (
	// Nobody waits for the stream, so it gathers events for a moment to share a sync.
	linger = 100 * time.Millisecond
	// placeHeader is on the last event of each round, so that the next leader knows where to go on.
	placeHeader = "Stagebell-Revision"
)

// Live publishes events as they happen.
type Live struct {
	Conn      bus.Conn
	Namespace subjects.Namespace
	// Heard, if set, says whether anyone listens on a subject, which saves encoding events for nobody.
	Heard func(subject string) bool
}

// Publish sends one event.
func (l Live) Publish(e *schemas.Event) {
	if subject := l.Namespace.Event(e.Machine, e.Run, e.Type); l.Heard == nil || l.Heard(subject) {
		_ = l.Conn.PublishMsg(&nats.Msg{Subject: subject, Data: []byte(schemas.JSON(e))})
	}
}

// Outbox is one term's. It is safe for concurrent use.
type Outbox struct {
	tasks *task.Group
	store *store.Store
	live  Live
	// leads fails unless the seat is still the term's. It asks the server.
	leads func() error
	// end is where the stream ends, unless a failed write has left that unsure, and stored the last place that has been
	// found in it. Only a flush touches them.
	end, stored uint64
	unsure      bool
	// after is the last revision whose events earlier leaders stored.
	after   stored.Place
	watched func() uint64
	more    chan struct{}

	mu      sync.Mutex
	pending []revision
	own     map[uint64][]streams.Write // by revision: the leader's own, which it need not read back
}

type revision struct {
	run string
	seq uint64
}

// New returns an outbox that stores nothing until it is started.
func New(tasks *task.Group, s *store.Store, live Live, leads func() error) *Outbox {
	return &Outbox{tasks: tasks, store: s, live: live, leads: leads, more: make(chan struct{}, 1), own: map[uint64][]streams.Write{}}
}

// Start goes on from a place in the bucket. Watched says how far the watch has come.
func (o *Outbox) Start(after stored.Place, watched func() uint64) error {
	o.after, o.watched = after, watched
	if err := o.findEnd(o.tasks); err != nil {
		return err
	}
	o.after.Seq = max(after.Seq, o.stored)
	o.tasks.Go(o.run)
	return nil
}

// findEnd reads where the stream ends, and the last place in it. Nothing up to that place is ever stored after it,
// which is how [Erase] knows where to stop.
func (o *Outbox) findEnd(ctx context.Context) error {
	state, err := o.store.Outbox.State(ctx)
	if err != nil {
		return err
	}
	o.end = state.Last
	const longestRound = 100 * streams.MaxWrites // one that was cut short has none
	for seq := state.Last; seq >= max(state.First, 1) && state.Last-seq < longestRound; seq-- {
		m, err := o.store.Outbox.Get(ctx, streams.Query{Seq: seq})
		if place := placeOf(&m); err != nil || place.Seq != 0 {
			if place.Stream == o.after.Stream {
				o.stored = place.Seq
			}
			return err
		}
	}
	return nil
}

func (o *Outbox) run() {
	for {
		select {
		case <-o.more:
		case <-o.tasks.Done():
		}
		// By the end of the wait, the leader's own among these have been published.
		through := o.watched()
		if task.Sleep(o.tasks, linger) != nil {
			return
		}
		if err := o.Flush(o.tasks, through); err != nil {
			o.tasks.Setback(err, "storing events")
			task.Signal(o.more)
			_ = o.store.Outbox.Ensure(o.tasks) // the stream may have been deleted; the next try tells
		}
	}
}

// Expect notes a revision that the watch has seen, and that has events to store.
func (o *Outbox) Expect(run string, seq uint64) {
	if seq > o.after.Seq {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.pending = append(o.pending, revision{run, seq})
		task.Signal(o.more)
	}
}

// Publish takes the events of a revision that has been committed and watched.
func (o *Outbox) Publish(seq uint64, events []schemas.Event) {
	for i := range events {
		o.live.Publish(&events[i])
	}
	if writes := o.writes(events); writes != nil {
		o.mu.Lock()
		defer o.mu.Unlock()
		if len(o.pending) > 0 && seq >= o.pending[0].seq {
			o.own[seq] = writes
		}
	}
}

func (o *Outbox) writes(events []schemas.Event) (writes []streams.Write) {
	for i := range events {
		if e := &events[i]; engine.Announced(*e) {
			writes = append(writes, streams.Write{Subject: o.live.Namespace.Outbox(e.Machine, e.Type), Data: []byte(schemas.JSON(e))})
		}
	}
	return writes
}

// Oldest is the first revision whose events are not stored yet.
func (o *Outbox) Oldest() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.pending) == 0 {
		return math.MaxUint64
	}
	return o.pending[0].seq
}

// Flush stores the events of the pending revisions up to a sequence. Two must not run at once.
func (o *Outbox) Flush(ctx context.Context, through uint64) error {
	o.mu.Lock()
	n, _ := slices.BinarySearchFunc(o.pending, through+1, func(r revision, seq uint64) int { return cmp.Compare(r.seq, seq) })
	if n < len(o.pending) {
		task.Signal(o.more)
	}
	pending := slices.Clone(o.pending[:n])
	o.mu.Unlock()
	for round := range slices.Chunk(pending, streams.MaxWrites) {
		if err := o.storeRound(ctx, round); err != nil {
			return err
		}
		o.mu.Lock()
		for _, r := range round {
			delete(o.own, r.seq)
		}
		o.pending = o.pending[len(round):]
		o.mu.Unlock()
	}
	return nil
}

func (o *Outbox) storeRound(ctx context.Context, round []revision) (err error) {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if o.unsure {
		if err := cmp.Or(o.findEnd(ctx), o.leads()); err != nil {
			return err
		}
		o.unsure = false
	}
	var writes []streams.Write
	for _, r := range round {
		if r.seq <= o.stored {
			continue
		}
		o.mu.Lock()
		events, own := o.own[r.seq]
		o.mu.Unlock()
		if !own {
			if events, err = o.read(ctx, r); err != nil {
				return err
			}
		}
		writes = append(writes, events...)
	}
	if len(writes) == 0 {
		return nil
	}
	writes[len(writes)-1].Header = nats.Header{placeHeader: {schemas.JSON(stored.Place{Stream: o.after.Stream, Seq: round[len(round)-1].seq})}}
	return o.append(context.WithoutCancel(ctx), writes) // the end of the term must not leave it unknown whether they were stored
}

// append fences each write. So the last, which vouches for the others, is stored only if they are. And one that a
// freeze or the network has held back cannot bring the text of a run back that has been purged since.
func (o *Outbox) append(ctx context.Context, writes []streams.Write) error {
	for i := range writes {
		writes[i].Fenced, writes[i].After = true, o.end+uint64(i)
	}
	err := store.AppendAll(ctx, o.store.Outbox, writes)
	o.end, o.unsure = o.end+uint64(len(writes)), err != nil
	return err
}

func (o *Outbox) read(ctx context.Context, r revision) ([]streams.Write, error) {
	found, err := o.store.At(ctx, r.run, r.seq)
	var events []schemas.Event
	if found.Record != nil {
		events, err = reducer.Events(found.Record, o.store.Loader(ctx, stored.TreeOf(found.Record)))
	}
	if err != nil && !task.Lasting(err) { // else the run has been purged, and its events with it
		return nil, err
	}
	return o.writes(events), nil
}
