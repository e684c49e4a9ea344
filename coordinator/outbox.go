package coordinator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// announced reports whether an event is kept for other systems: an ending, or a user's own.
func announced(e schemas.Event) bool { return e.Type.Ending() || !e.Type.Reserved() }

const (
	// Nobody waits for the outbox, so it gathers events for a moment to share a sync.
	outboxLinger = 100 * time.Millisecond
	// revisionHeader is on the last event of each round, so that the next leader knows where to go on.
	revisionHeader = "Stagebell-Revision"
)

// outbox copies events from revisions to a stream, in the bucket's order and at least once. The watch's
// saved place never passes a revision whose events are not stored.
type outbox struct {
	mu      sync.Mutex
	pending []pendingRevision
	offered map[uint64][]*nats.Msg // by revision: the leader's own, which it need not read back
	stored  uint64                 // the last revision whose events earlier leaders stored
	more    chan struct{}
}

type pendingRevision struct {
	run string
	seq uint64
}

func (o *outbox) init() { o.offered, o.more = map[uint64][]*nats.Msg{}, make(chan struct{}, 1) }

func (o *outbox) expect(seen kvcontext.Seen) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if seen.Seq > o.stored {
		o.pending = append(o.pending, pendingRevision{seen.Run, seen.Seq})
		signal(o.more)
	}
}

func (o *outbox) offer(seq uint64, msgs []*nats.Msg) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.pending) > 0 && seq >= o.pending[0].seq {
		o.offered[seq] = msgs
	}
}

// oldest is the first revision whose events are not stored yet.
func (o *outbox) oldest() uint64 {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.pending) == 0 {
		return math.MaxUint64
	}
	return o.pending[0].seq
}

func (l *leader) announcement(e *schemas.Event) *nats.Msg {
	return &nats.Msg{Subject: l.ns.Outbox(e.Machine, e.Type), Data: encodeJSON(e)}
}

// place is a revision as the outbox's header has it.
func (l *leader) place(seq uint64) string {
	place, _ := json.Marshal(schemas.Place{Stream: l.streams[l.ns.RunStream()], Seq: seq})
	return string(place)
}

func (l *leader) startOutbox(watched uint64) error {
	l.outbox.stored = watched
	stream, err := l.store.JetStream().Stream(l.ctx, l.ns.OutboxStream())
	if err != nil {
		return err
	}
	last, err := stream.GetMsg(l.ctx, max(stream.CachedInfo().State.LastSeq, 1))
	if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
		return err
	}
	var place schemas.Place
	if err == nil && json.Unmarshal([]byte(last.Header.Get(revisionHeader)), &place) == nil && place.Stream == l.streams[l.ns.RunStream()] {
		l.outbox.stored = max(watched, place.Seq)
	}
	l.tasks.Go(func() {
		for {
			select {
			case <-l.outbox.more:
			case <-l.ctx.Done():
			}
			// By the end of the wait, the leader's own among these have been offered.
			through := l.watch.reached.Load()
			if !l.sleep(outboxLinger) {
				return
			}
			if err := l.announce(l.ctx, through); err != nil && l.ctx.Err() == nil {
				l.setbacks.Warn().Err(err).Msg("storing events failed; trying again")
				signal(l.outbox.more)
				_ = l.store.Prepare(l.ctx) // the stream may have been deleted; the next try tells
			}
		}
	})
	return nil
}

// announce stores the events of the pending revisions up to a sequence.
func (l *leader) announce(ctx context.Context, through uint64) error {
	l.outbox.mu.Lock()
	n, _ := slices.BinarySearchFunc(l.outbox.pending, through+1, func(r pendingRevision, seq uint64) int { return cmp.Compare(r.seq, seq) })
	if n < len(l.outbox.pending) {
		signal(l.outbox.more)
	}
	pending := slices.Clone(l.outbox.pending[:n])
	l.outbox.mu.Unlock()
	for revisions := range slices.Chunk(pending, 4*pace) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		var msgs []*nats.Msg
		for _, r := range revisions {
			l.outbox.mu.Lock()
			events, offered := l.outbox.offered[r.seq]
			l.outbox.mu.Unlock()
			if !offered {
				var err error
				if events, err = l.readAnnouncements(ctx, r); err != nil {
					return err
				}
			}
			msgs = append(msgs, events...)
		}
		if len(msgs) > 0 {
			last := *msgs[len(msgs)-1]
			last.Header = nats.Header{revisionHeader: {l.place(revisions[len(revisions)-1].seq)}}
			msgs[len(msgs)-1] = &last
		}
		// The end of the term must not leave it unknown whether they were stored.
		if err := l.store.Announce(context.WithoutCancel(ctx), msgs); err != nil {
			return err
		}
		l.outbox.mu.Lock()
		for _, r := range revisions {
			delete(l.outbox.offered, r.seq)
		}
		l.outbox.pending = l.outbox.pending[len(revisions):]
		l.outbox.mu.Unlock()
	}
	return nil
}

func (l *leader) readAnnouncements(ctx context.Context, r pendingRevision) (msgs []*nats.Msg, err error) {
	revision, err := l.store.At(ctx, r.run, r.seq)
	var events []schemas.Event
	if revision.Record != nil {
		events, err = reducer.Events(revision.Record, l.store.Loader(ctx, revision.Record.Root()))
	}
	if err != nil && !lasting(err) { // else the run has been purged, and its events with it
		return nil, err
	}
	for i := range events {
		if announced(events[i]) {
			msgs = append(msgs, l.announcement(&events[i]))
		}
	}
	return msgs, nil
}
