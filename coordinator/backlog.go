package coordinator

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/schemas"
)

// backlog is the stretch of the inbox in which one machine's starts have been passed over, because it had
// more than its share under way. A reader of its own takes them, in order, while the rest moves on.
type backlog struct{ first, last uint64 }

// passOver takes a share for a start, or else leaves the start to its machine's backlog.
func (l *leader) passOver(m *inboxMessage) bool {
	in, machine := &l.inbox, m.about.Machine
	in.mu.Lock()
	defer in.mu.Unlock()
	b := in.backlogs[machine]
	if b == nil {
		if m.shared = in.shares.tryAcquire(machine, m.weight); m.shared {
			return false
		}
		b = &backlog{first: m.place.Seq}
		in.backlogs[machine] = b
		l.tasks.Go(func() { l.catchUp(machine, b, m.place.Seq) })
	}
	if b.last = m.place.Seq; m.named() {
		in.passed[m.about.Run] = m.place.Seq
	}
	return true
}

// catchUp returns once a backlog is empty.
func (l *leader) catchUp(machine string, b *backlog, from uint64) {
	in := &l.inbox
	// reach notes that the backlog has been taken up to a sequence, and reports whether there is more.
	reach := func(seq uint64) bool {
		in.mu.Lock()
		defer in.mu.Unlock()
		if b.first = seq + 1; b.first > b.last {
			delete(in.backlogs, machine)
		}
		return b.first <= b.last
	}
	config := jetstream.ConsumerConfig{FilterSubjects: []string{l.ns.Input(machine, ""), l.ns.Input(machine, "*"), l.ns.Start(machine)}}
	// It fails only when the term ends.
	_ = l.store.Follow(l.ctx, l.ns.InboxStream(), config, from, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
		if msg == nil {
			info, err := l.inboxInfo(l.ctx)
			return err != nil || info.State.FirstSeq <= b.first || reach(info.State.FirstSeq-1) // someone else has trimmed it
		}
		in.mu.Lock()
		if meta.Sequence.Stream > b.last { // the rest has been deleted
			delete(in.backlogs, machine)
			in.mu.Unlock()
			return false
		}
		in.mu.Unlock()
		// One that cannot be read was refused at once, and never passed over.
		if m := l.delivered(msg, meta); m.err == nil {
			if m.shared = true; in.shares.acquire(l.ctx, machine, m.weight) != nil {
				return false
			}
			in.posting.Lock()
			if !m.named() || in.claim(m.about.Run, m.place.Seq) {
				l.postInbox(m)
			} else {
				in.shares.release(machine, m.weight)
			}
			in.posting.Unlock()
		}
		return reach(meta.Sequence.Stream)
	})
}

// claim reports whether a start that was passed over has not been posted yet. The caller must then post it.
func (in *inbox) claim(run string, seq uint64) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	waits := in.passed[run] == seq
	if waits {
		delete(in.passed, run)
	}
	return waits
}

// hasten posts a run's start out of turn, if that was passed over, so that no later message overtakes it.
func (l *leader) hasten(run string) {
	in := &l.inbox
	in.posting.Lock()
	defer in.posting.Unlock()
	in.mu.Lock()
	seq := in.passed[run]
	in.mu.Unlock()
	if seq == 0 {
		return
	}
	// It fails only when the term ends.
	_ = l.persist(l.ctx, "reading the inbox", func() error {
		ctx, cancel := context.WithTimeout(l.ctx, leaderLease)
		defer cancel()
		stream, err := l.store.JetStream().Stream(ctx, l.ns.InboxStream())
		if err != nil {
			return err
		}
		raw, err := stream.GetMsg(ctx, seq)
		if err != nil && !errors.Is(err, jetstream.ErrMsgNotFound) {
			return err
		}
		if in.claim(run, seq) && err == nil {
			msg := &nats.Msg{Subject: raw.Subject, Header: raw.Header, Data: raw.Data}
			l.postInbox(readInbox(msg, schemas.Place{Stream: in.created, Seq: seq}, schemas.TimeOf(raw.Time)))
		}
		return nil
	})
}
