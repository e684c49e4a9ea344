package index

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// CatchUp returns once the index has all that the archive had when it was called. If ctx ends first, what has
// been done stays.
func (x *Index) CatchUp(ctx context.Context) error {
	before := x.Place()
	state, err := x.archive.State(ctx)
	// An index that was past the archive's end before it asked is of an archive that has lost some.
	level := func() bool {
		at := x.Place()
		return at.Stream == state.Created && at.Seq >= state.Last && before.Seq <= state.Last
	}
	if err != nil || level() {
		return err
	}
	if err := x.updating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer x.updating.Release(1)
	if level() { // so that many callers need not each ask the server, one after another
		return nil
	}
	for {
		if err := x.catchUp(ctx); !errors.Is(err, archive.ErrReplaced) {
			return err
		}
	}
}

func (x *Index) catchUp(ctx context.Context) error {
	state, err := x.archive.State(ctx)
	if err != nil {
		return err
	}
	if at := x.Place(); at.Stream != state.Created || at.Seq > state.Last {
		if err := x.reset(ctx, state.Created); err != nil {
			return err
		}
	}
	added, last, err := x.archive.List(ctx, state, x.Place().Seq)
	if err != nil {
		return err
	}
	current, replaced := archive.Current(added)
	// New entries go first: a tree's mark must find its rows before they are seen to be erased.
	through := x.Place().Through
	split, _ := slices.BinarySearchFunc(current, through+1, func(s archive.Segment, seq uint64) int { return cmp.Compare(s.Last, seq) })
	var older []archive.Segment
	for _, s := range current[split:] {
		if s.First <= through {
			older = append(older, s)
		}
		if err := x.read(ctx, s, (*batch).take); err != nil {
			return err
		}
	}
	for _, s := range slices.Concat(current[:split], older) {
		var known int64
		err := x.use(ctx, x.writer, func(db *db) {
			known = db.number("select sum(last - first + 1) from segments where last between ? and ?", s.First, s.Last)
		})
		if err != nil {
			return err
		}
		if uint64(known) <= s.Last-s.First { // it fills a gap, and entries can only be taken in their order
			return cmp.Or(x.reset(ctx, state.Created), archive.ErrReplaced)
		}
		if err := x.read(ctx, s, (*batch).replace); err != nil {
			return err
		}
	}
	return x.apply(ctx, func(b *batch) {
		b.noteReplaced(replaced)
		b.place.Seq = last
	})
}

func (x *Index) read(ctx context.Context, s archive.Segment, how func(*batch, archive.Segment, []stored.Entry)) error {
	var known bool // from a try that was cut short
	err := x.use(ctx, x.writer, func(db *db) { known = db.number("select seq from segments where last = ?", s.Last) == int64(s.Seq) })
	if known || err != nil {
		return err
	}
	body, err := x.archive.Body(ctx, s)
	if err != nil {
		return err
	}
	entries, err := archive.Decode(body)
	if err != nil {
		return fmt.Errorf("segment %d: %w", s.Seq, err)
	}
	s.Bytes = len(body)
	return x.apply(ctx, func(b *batch) { how(b, s, entries) })
}

// Piece is a segment that is yet to be stored.
type Piece struct {
	archive.Span
	Entries []stored.Entry
	Body    []byte
}

// Add stores segments in the archive, unless that has one which the index lacks, and takes them in. Their spans
// follow [Place.Through] and each other. Or there is one, whose span is that of some segments, which it replaces.
func (x *Index) Add(ctx context.Context, after Place, pieces ...Piece) error {
	if err := x.updating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer x.updating.Release(1)
	if x.Place() != after {
		return streams.ErrConflict
	}
	var lot []archive.Segment
	entries := pieces[0].Entries
	for i, piece := range pieces {
		w := x.archive.Write(piece.Span, piece.Body, after.Through)
		w.Fenced, w.After = true, after.Seq
		ack := x.archive.Append(ctx, []streams.Write{w})[0]
		if ack.Err != nil {
			return ack.Err
		}
		lot = append(lot, archive.Segment{Span: piece.Span, Stream: after.Stream, Seq: ack.Seq, Bytes: len(piece.Body)})
		after.Seq, after.Through = ack.Seq, piece.Last
		if i > 0 {
			entries = append(entries, piece.Entries...)
		}
	}
	if len(lot) > 1 {
		archive.Sort(entries)
	}
	return x.apply(ctx, func(b *batch) {
		b.place.Seq = after.Seq
		if lot[0].First > b.place.Through {
			b.takeLot(lot, entries)
		} else {
			b.replace(lot[0], entries)
		}
	})
}

// Clear has the index built anew.
func (x *Index) Clear(ctx context.Context) error {
	if err := x.updating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer x.updating.Release(1)
	return x.reset(ctx, 0)
}

func (x *Index) reset(ctx context.Context, stream schemas.Time) error {
	return x.apply(ctx, func(b *batch) {
		var tables []string
		b.each("select name from sqlite_schema where type = 'table' and name != 'place'", func(row *sqlite.Stmt) { tables = append(tables, row.ColumnText(0)) })
		for _, table := range tables {
			b.run("delete from " + table)
		}
		b.place, b.removed = Place{Stream: stream}, true
	})
}

// take adds the entries of a segment that are past the index's place.
func (b *batch) take(s archive.Segment, entries []stored.Entry) {
	through := b.place.Through
	if s.First <= through {
		entries = slices.DeleteFunc(entries, func(e stored.Entry) bool { return e.Seq <= through })
		s.Seq = 0 // it is yet to replace what the index has of the rest
	}
	s.First = max(s.First, through+1)
	b.takeLot([]archive.Segment{s}, entries)
}

// takeLot adds the next segments, whose entries are sorted as if they were one.
func (b *batch) takeLot(lot []archive.Segment, entries []stored.Entry) {
	b.lot = lot
	for _, s := range lot {
		b.run("insert or replace into segments values (?, ?, ?, ?)", s.Last, s.First, s.Seq, s.Bytes)
		b.place.Through = s.Last
	}
	for len(entries) > 0 {
		root, n := entries[0].Root(), 1
		for n < len(entries) && entries[n].Root() == root {
			n++
		}
		b.takeTree(root, entries[:n])
		entries = entries[n:]
	}
}

// replace puts a segment in the place of others, and removes the rows and marks that it no longer has.
func (b *batch) replace(s archive.Segment, entries []stored.Entry) {
	kept := make(map[uint64]bool, len(entries))
	for i := range entries {
		kept[entries[i].Seq] = true
	}
	missing := func(query string) (seqs []uint64) {
		b.each(query, func(row *sqlite.Stmt) {
			if seq := uint64(row.ColumnInt64(0)); !kept[seq] {
				seqs = append(seqs, seq)
			}
		}, s.First, s.Last)
		return seqs
	}
	for _, born := range missing("select born from runs where born between ? and ?") {
		for _, r := range b.runs("born = +?", born) {
			b.forget(r)
		}
	}
	for _, seq := range missing("select seq from marks where seq between ? and ?") {
		b.run("delete from marks where seq = ?", seq)
		b.removed = true
	}
	b.noteReplaced(b.segments("last between ? and ?", s.First, s.Last))
	b.run("delete from segments where last between ? and ?", s.First, s.Last)
	b.run("insert into segments values (?, ?, ?, ?)", s.Last, s.First, s.Seq, s.Bytes)
}

// noteReplaced keeps the last few. The leader deletes each lot before it replaces more.
func (b *batch) noteReplaced(segments []archive.Segment) {
	const kept = 4096
	for _, s := range segments {
		b.run("insert or ignore into replaced values (?)", s.Seq)
	}
	if segments != nil {
		b.run("delete from replaced where seq in (select seq from replaced order by rowid desc limit -1 offset ?)", kept)
	}
}
