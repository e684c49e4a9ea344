package coordinator

import (
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// startWatch follows the bucket from where the last leader left off, which brings the runs that were on
// the move, and meanwhile scans all keys, which brings the timers and anything whose summon was lost.
func (l *leader) startWatch(watched schemas.Place, records *jetstream.StreamInfo) error {
	from := min(watched.Seq, records.State.LastSeq)
	if watched.Stream != schemas.TimeOf(records.Created) {
		from = 0
	}
	if err := l.startOutbox(from); err != nil {
		return err
	}
	l.watch.advance(from)
	l.tasks.Go(func() { l.end(l.store.Watch(l.ctx, from+1, l.see)) })
	l.tasks.Go(l.recoverRuns)
	if records.Config.Replicas > 1 {
		l.tasks.Go(l.mendQueues)
	}
	if records.State.Msgs == 0 {
		l.index.Finish()
		return nil
	}
	l.tasks.Go(func() {
		var headless []string
		err := l.store.Scan(l.ctx, records.State.LastSeq, func(seen kvcontext.Seen) {
			if seen.Headed {
				l.index.Update(seen.Run, seen.Seq, seen.Head)
			} else if seen.Run != "" {
				headless = append(headless, seen.Run)
			}
			if seen.Head.Busy() {
				l.recovery.add(false, seen.Run)
			}
		})
		if err == nil {
			l.recovery.add(true, headless...)
			l.index.Finish()
		}
	})
	return nil
}

// see takes each revision in turn. The leader's own let their actors go on to dispatch. Anyone else's
// is read from the stream's leader and goes to the reducer, unless its head shows that it is at rest.
// Actors wait for see, so it must never wait for them.
func (l *leader) see(seen kvcontext.Seen) {
	if seen.Headed {
		l.index.Update(seen.Run, seen.Seq, seen.Head)
	}
	if seen.Head.Flags&kvcontext.Announces != 0 {
		l.outbox.expect(seen)
	}
	if seen.Head.Writer != l.term && seen.Run != "" &&
		(!seen.Headed || seen.Head.Busy() || seen.Head.Flags&kvcontext.HasParent != 0 || l.runs.holds(seen.Run) || l.waiters.has(seen.Run)) {
		l.recovery.add(true, seen.Run)
	}
	l.watch.advance(seen.Seq)
}

// watched returns how far the watch has been dealt with, or if it has not begun, the last such place.
func (l *leader) watched(last schemas.Place) schemas.Place {
	seq := l.watch.reached.Load()
	if seq == 0 {
		return last
	}
	return schemas.Place{Stream: l.streams[l.ns.RunStream()], Seq: min(seq, l.outbox.oldest()-1)}
}
