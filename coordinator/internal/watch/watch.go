// Package watch follows the bucket. It keeps the table of runs, lets the leader's own revisions go on to
// their effects, and has anyone else's taken up.
package watch

import (
	"errors"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/coordinator/internal/outbox"
	"github.com/stagebell/stagebell/coordinator/internal/triggers"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// Watch is one term's.
type Watch struct {
	Term      *election.Term
	Store     *store.Store
	Log       *store.Log
	Table     *live.Table
	Outbox    *outbox.Outbox
	Admission *admission.Admission
	// Minded reports whether anything in memory depends on a run's record.
	Minded   func(run string) bool
	Triggers *triggers.Triggers

	stream schemas.Time
	// began is the last sequence that the watch has passed over, and recalled the last that [Watch.Recall] has read.
	began, recalled uint64
}

// Start follows the bucket from where the last leader left off, which brings the runs that were on
// the move, and meanwhile scans all keys, which brings the timers and anything whose summon was lost.
func (w *Watch) Start(bucket streams.State) error {
	w.stream = bucket.Created
	from := min(w.Term.Watched.Seq, bucket.Last)
	if w.Term.Watched.Stream != bucket.Created {
		from = 0
	}
	from = max(from+1, bucket.First) - 1 // what has been trimmed had been dealt with
	if err := w.Outbox.Start(stored.Place{Stream: w.stream, Seq: from}, w.Table.Watched); err != nil {
		return err
	}
	w.began = from
	w.Table.Advance(from)
	w.Term.Go(func() { w.Term.End(w.Log.Watch(from+1, w.see)) })
	if bucket.Messages == 0 {
		w.Table.Finish()
	} else {
		w.Term.Go(func() { w.scan(bucket.Last) })
	}
	return nil
}

func (w *Watch) scan(through uint64) {
	var headless []string
	err := w.Store.Scan(w.Term, through, func(seen store.Seen) {
		w.note(seen)
		if !seen.Headed && seen.Run != "" {
			headless = append(headless, seen.Run)
		}
		if seen.Head.Busy() {
			w.Admission.Recover(false, seen.Run)
		}
	})
	for i := 0; i < len(headless) && err == nil; i++ {
		err = w.Term.Persist(w.Term, "reading a run", func() error { return w.read(headless[i]) })
	}
	if err == nil {
		w.Admission.Recover(true, headless...)
		w.Table.Finish()
	}
}

// read tells the table of a key that a record with no head may have.
func (w *Watch) read(run string) error {
	revision, err := w.Store.InBucket(w.Term, run)
	if record := revision.Record; record != nil && record.Key != nil {
		w.Table.Update(run, revision.Seq, revision.Seq, stored.HeadOf(record))
	}
	if errors.Is(err, stored.ErrUnreadable) {
		return nil
	}
	return err
}

// note has a record with no head count as live until it has been read.
func (w *Watch) note(seen store.Seen) {
	if seen.Run != "" {
		w.Table.Update(seen.Run, seen.Seq, seen.Origin, seen.Head)
	} else if seen.Part.Life != "" {
		w.Table.Part(seen.Part, seen.Seq)
	}
}

func (w *Watch) noteCarrier(seen store.Seen) {
	if seen.Head.Flags.Has(stored.Carries) {
		w.Table.Part(stored.Tree{Root: seen.Run, Life: seen.Head.Life}, seen.Seq)
	}
}

// Recall tells the table of the revisions up to a sequence that carry values, and are older than the watch. The scan
// brings only each run's newest. Two must not run at once.
func (w *Watch) Recall(through uint64) error {
	from, to := max(w.recalled+1, w.Log.First()), min(through, w.began)
	if from > to {
		return nil
	}
	err := w.Store.Between(w.Term, from, to, w.noteCarrier)
	if err == nil {
		w.recalled = to
	}
	return err
}

// see takes each revision in turn. Anyone else's is read from the stream's leader and takes a step, unless
// its head shows that it is at rest. Actors wait for see, so it must never wait for them.
func (w *Watch) see(seen store.Seen) {
	defer w.Table.Advance(seen.Seq)
	w.note(seen)
	w.noteCarrier(seen)
	if seen.Origin != seen.Seq && seen.Headed { // a copy, of what has been dealt with
		return
	}
	if seen.Head.Flags.Has(stored.Announces) {
		w.Outbox.Expect(seen.Run, seen.Seq)
	}
	w.Triggers.Hear(seen)
	foreign := seen.Head.Writer != w.Term.ID && seen.Run != ""
	if foreign && (!seen.Headed || seen.Head.Busy() || seen.Head.Flags.Has(stored.HasParent) || w.Minded(seen.Run) || w.Admission.Calls.Has(seen.Run)) {
		w.Admission.Recover(true, seen.Run)
	}
}

// Place returns how far the watch has been dealt with. It never passes a revision whose events are not stored.
func (w *Watch) Place() stored.Place {
	seq := w.Table.Watched() // first, since the outbox and the triggers are told before the table moves on
	return stored.Place{Stream: w.stream, Seq: min(seq, w.Outbox.Oldest()-1, w.Triggers.Unheard()-1)}
}
