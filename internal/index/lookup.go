package index

import (
	"context"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/internal/archive"
)

// Find returns a run, or nil if the index has none with that id.
func (x *Index) Find(ctx context.Context, id string) (run *Run, err error) {
	err = x.use(ctx, x.lookups, func(db *db) { run = db.find(id) })
	return run, err
}

// Record returns a run's packed record, if the index holds the revision with that sequence.
func (x *Index) Record(ctx context.Context, id string, seq uint64) (packed []byte, err error) {
	err = x.use(ctx, x.lookups, func(db *db) {
		db.each("select details, packed from runs cross join records using (born) where id = +?", func(row *sqlite.Stmt) {
			var details Details
			db.unpack(row, 0, &details)
			if details.Seq == seq {
				packed = bytesAt(row, 1)
			}
		}, id)
	})
	return packed, err
}

// Part returns the sequence of a small value's part, or 0.
func (x *Index) Part(ctx context.Context, root, key string) (seq uint64, err error) {
	err = x.use(ctx, x.lookups, func(db *db) {
		seq = uint64(db.number("select seq from parts where root = ? and key = ? limit 1", hash(root), hash(key)))
	})
	return seq, err
}

// Taken reports whether a kept run has taken an upload.
func (x *Index) Taken(ctx context.Context, root, id string) (taken bool, err error) {
	err = x.use(ctx, x.lookups, func(db *db) { taken = db.number("select 1 from uploads where root = ? and id = ?", root, id) != 0 })
	return taken, err
}

// Segment returns the one that covers a sequence. If there is none, its span is empty or begins later.
func (x *Index) Segment(ctx context.Context, seq uint64) (s archive.Segment, err error) {
	err = x.use(ctx, x.lookups, func(db *db) {
		for _, found := range db.segments("last >= ? order by last limit 1", seq) {
			s = found
		}
	})
	s.Stream = x.Place().Stream
	return s, err
}

// Small returns the segments that are no larger than some size, by span.
func (x *Index) Small(ctx context.Context, bytes int) (small []archive.Segment, err error) {
	err = x.search(ctx, func(db *db) { small = db.segments("bytes <= ? order by last", bytes) })
	for i := range small {
		small[i].Stream = x.Place().Stream
	}
	return small, err
}

func (d *db) segments(where string, args ...any) (all []archive.Segment) {
	d.each("select first, last, seq, bytes from segments where "+where, func(row *sqlite.Stmt) {
		span := archive.Span{First: uint64(row.ColumnInt64(0)), Last: uint64(row.ColumnInt64(1))}
		all = append(all, archive.Segment{Span: span, Seq: uint64(row.ColumnInt64(2)), Bytes: row.ColumnInt(3)})
	}, args...)
	return all
}

// Replaced returns the segments that others have replaced, and that may still be in the archive.
func (x *Index) Replaced(ctx context.Context) (seqs []uint64, err error) {
	err = x.use(ctx, x.lookups, func(db *db) {
		db.each("select seq from replaced order by seq", func(row *sqlite.Stmt) { seqs = append(seqs, uint64(row.ColumnInt64(0))) })
	})
	return seqs, err
}

// DeleteReplaced removes those from the archive.
func (x *Index) DeleteReplaced(ctx context.Context) error {
	seqs, err := x.Replaced(ctx)
	for i := 0; i < len(seqs) && err == nil; i++ {
		if seqs[i] != 0 {
			err = x.archive.Delete(ctx, seqs[i])
		}
	}
	if err != nil || seqs == nil {
		return err
	}
	return x.change(ctx, func(db *db) {
		for _, seq := range seqs {
			db.run("delete from replaced where seq = ?", seq)
		}
	})
}

// Gap returns the first span that no segment covers, if the archive has lost any.
func (x *Index) Gap(ctx context.Context) (gap archive.Span, err error) {
	err = x.search(ctx, func(db *db) {
		db.each("select before + 1, first - 1 from (select lag(last, 1, 0) over (order by last) before, first from segments) where first > before + 1 limit 1",
			func(row *sqlite.Stmt) {
				gap = archive.Span{First: uint64(row.ColumnInt64(0)), Last: uint64(row.ColumnInt64(1))}
			})
	})
	return gap, err
}

// LastBorn returns the ids of the newest few descendants of a root.
func (x *Index) LastBorn(ctx context.Context, root string, few int) (ids []string, err error) {
	err = x.use(ctx, x.lookups, func(db *db) {
		db.each("select id from runs where root = ? order by born desc limit ?", func(row *sqlite.Stmt) { ids = append(ids, row.ColumnText(0)) }, root, few)
	})
	return ids, err
}
