// Package archiver keeps the bucket small. It copies every entry to the archive soon after it is written, which also
// brings the index up to date, and trims the bucket's front once most of that is dead.
package archiver

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/coordinator/internal/runs"
	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Parts is what the archiver works with.
type Parts struct {
	Term   *election.Term
	Store  *store.Store
	Log    *store.Log
	Upkeep *store.Upkeep
	Table  *live.Table
	Runs   *runs.Runs
	// Dealt returns how far the watch has been dealt with.
	Dealt func() uint64
	// Recall completes what the table knows of the bucket up to a sequence.
	Recall func(through uint64) error
}

// Archiver is one term's. It is safe for concurrent use.
type Archiver struct {
	parts Parts
	ready chan struct{}

	// writing is held while the archive is changed.
	writing *semaphore.Weighted
	// room is about how many bytes of entries fill a segment, going by the last.
	room atomic.Int64

	// obstacle is why the archiver is not ready. Up to unmerged, no segment is to be merged; only merging touches it.
	obstacle atomic.Pointer[error]
	unmerged uint64

	front front
}

const (
	// flushEvery is how long an entry waits for its segment to fill. The more a segment has of one run, the less it takes.
	flushEvery = 2 * time.Second
	leastRoom  = 256 << 10
	mostRoom   = 16 << 20
	mergeEvery = 10 * time.Second
)

// fullBytes is what a segment is meant to have, which leaves room for a poor guess, and for being written again.
func (a *Archiver) fullBytes() int {
	_, limit := a.parts.Log.Limits()
	return int(min(archive.MaxBytes, store.Spare(limit))) * 9 / 10
}

func (a *Archiver) tooLarge(body []byte) bool { return len(body) > a.fullBytes()*11/10 }

// Start has the archiver work until the term ends.
func Start(parts Parts) *Archiver {
	a := &Archiver{parts: parts, ready: make(chan struct{}), writing: semaphore.NewWeighted(1), front: front{urged: make(chan struct{}, 1)}}
	a.room.Store(4 << 20)
	a.obstacle.Store(&store.ErrBehind)
	parts.Term.Go(a.run)
	return a
}

func (a *Archiver) run() {
	p, term := &a.parts, a.parts.Term
	select {
	case <-p.Table.Complete():
	case <-term.Done():
		return
	}
	// After the scan, so that the index has whatever was trimmed before that came to it.
	for err := p.Store.CatchUpWhole(term); err != nil; err = p.Store.CatchUpWhole(term) {
		if errors.Is(err, store.ErrBehind) {
			a.obstacle.Store(new(err))
		}
		term.Setback(err, "reading the archive")
		if task.Sleep(term, time.Second) != nil {
			return
		}
	}
	p.Table.Join()
	close(a.ready)
	rest := func() { // after a leader or a request that failed
		if term.Seated() {
			term.Setback(p.Upkeep.Rest(term), "letting backups go on")
		}
	}
	rest()
	term.Every(mergeEvery, func() {
		rest()
		a.setback(cmp.Or(a.Tidy(), a.merge()), "merging segments")
	})
	term.Go(a.keepTrimming)
	a.keepFlushing()
}

// Ready reports whether the index has caught up with the archive.
func (a *Archiver) Ready() bool {
	select {
	case <-a.ready:
		return true
	default:
		return false
	}
}

func (a *Archiver) setback(err error, what string) {
	if !errors.Is(err, store.ErrHeld) {
		a.parts.Term.Setback(err, what)
	}
}

func (a *Archiver) keepFlushing() {
	p := &a.parts
	due := time.NewTimer(flushEvery)
	defer due.Stop()
	for {
		var err error
		select {
		case <-p.Log.Grown():
			if int64(p.Log.Unarchived()) < a.lotBytes() {
				continue
			}
			err = a.flush(p.Term, p.Log.Settled(), true)
		case <-due.C:
			last := p.Log.Settled()
			if p.Table.Watched() > last { // another has written
				last, err = p.Store.SyncedEnd(p.Term)
			}
			if err == nil {
				err = a.flush(p.Term, last, false)
			}
		case <-p.Term.Done():
			return
		}
		due.Reset(flushEvery)
		if err != nil {
			p.Term.Setback(err, "archiving")
			_ = task.Pause(p.Term) // the loop sees the end of the term
		}
	}
}

// Sync returns once the index has every change that was acknowledged before the call.
func (a *Archiver) Sync(ctx context.Context) error {
	const patience = 2 * time.Second
	select {
	case <-a.ready:
	case <-time.After(patience):
		return *a.obstacle.Load()
	case <-ctx.Done():
		return ctx.Err()
	}
	p := &a.parts
	state, err := p.Store.Runs.State(ctx)
	if err != nil || state.Last <= p.Store.Index.Place().Through {
		return err
	}
	if state.Last > p.Log.Settled() {
		if state.Last, err = p.Store.SyncedEnd(ctx); err != nil {
			return err
		}
	}
	return a.flush(ctx, state.Last, false)
}

// flush archives the bucket up to a sequence that is on disk. With full, it leaves what would not fill a lot.
func (a *Archiver) flush(ctx context.Context, to uint64, full bool) error {
	p := &a.parts
	for p.Store.Index.Place().Through < to {
		if err := a.writing.Acquire(ctx, 1); err != nil {
			return err
		}
		err := a.addLot(to)
		a.writing.Release(1)
		through := p.Store.Index.Place().Through
		p.Log.Archived(through)
		p.Table.Forget(through)
		if err != nil || full && int64(p.Log.Unarchived()) < a.lotBytes() {
			return err
		}
	}
	return nil
}

// lotBytes is how many bytes of entries the index takes in one change. With large values a segment has few runs, and each run
// is in several, so that a change for each segment would cost more than all the rest of archiving.
func (a *Archiver) lotBytes() int64 {
	const usual = 12 << 20
	bucket, archive := a.parts.Log.Limits()
	return max(a.room.Load(), min(usual, store.Spare(bucket), store.Spare(archive)))
}

// addLot adds the next segments, as far as a sequence.
func (a *Archiver) addLot(to uint64) error {
	place := a.parts.Store.Index.Place()
	var lot []index.Piece
	var packer archive.Packer
	for through, left := place.Through, a.lotBytes(); through < to && (lot == nil || left >= a.room.Load()); {
		piece, size, err := a.segment(&packer, archive.Span{First: through + 1, Last: to})
		if err != nil {
			return err
		}
		lot, through, left = append(lot, piece), piece.Last, left-int64(size)
	}
	if lot == nil {
		return nil
	}
	return a.add(place, lot...)
}

// segment packs as much of a span as fits in one, and returns its size before that.
func (a *Archiver) segment(packer *archive.Packer, span archive.Span) (_ index.Piece, size int, _ error) {
	p := &a.parts
	for room := int(a.room.Load()); ; {
		entries, last, err := p.Log.Read(p.Term, span, room)
		if err != nil {
			return index.Piece{}, 0, err
		}
		archive.Sort(entries)
		if err := a.addPreviews(entries); err != nil {
			return index.Piece{}, 0, err
		}
		body, size := packer.Encode(entries), 0
		for i := range entries {
			size += archive.Size(&entries[i])
		}
		fits := size * a.fullBytes() / len(body)
		if size >= leastRoom {
			a.room.Store(int64(min(max(fits, leastRoom), mostRoom)))
		}
		if !a.tooLarge(body) || last == span.First {
			return index.Piece{Span: archive.Span{First: span.First, Last: last}, Entries: entries, Body: body}, size, nil
		}
		room = max(min(room, size)*a.fullBytes()/len(body), 1) // size may be past room, since each carried value has got a key
	}
}

// add leaves the index level with the archive, whatever has come of the writes.
func (a *Archiver) add(after index.Place, pieces ...index.Piece) error {
	p := &a.parts
	if !p.Term.Seated() {
		return election.ErrDeposed
	}
	if err := p.Store.Index.Add(p.Term, after, pieces...); err != nil {
		return errors.Join(err, p.Store.Index.CatchUp(p.Term))
	}
	return nil
}

// addPreviews gives the first revision of each run that began in format 1 the text that it is searched by.
func (a *Archiver) addPreviews(entries []stored.Entry) error {
	p := &a.parts
	for i := range entries {
		e := &entries[i]
		if i > 0 && entries[i-1].Key == e.Key || !e.IsRecord() {
			continue
		}
		if head, _ := stored.ParseHead(e.Head); head.Life != "" {
			continue
		}
		record, _ := stored.Decode(e.Key, e.Data)
		if record == nil || record.Input.Ref == nil || record.Input.Ref.Format != schemas.FormatText || record.Seq != record.Events.Count {
			continue
		}
		start, err := p.Store.Loader(p.Term, stored.TreeOf(record))(record.Input.Ref.ID, 0)
		if err != nil && !errors.Is(err, schemas.ErrNoValue) {
			return err
		}
		record.Preview = reducer.Clip(string(start))
		e.Data = codec.Pack(record)
	}
	return nil
}
