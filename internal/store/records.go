package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// Revision is one version of a run's record. Seq orders it among all revisions in the bucket.
type Revision struct {
	Seq uint64
	// Record is nil if the run does not exist. Seq is then what a commit that makes it must expect.
	Record *schemas.Record
	Packed []byte
}

// ErrUnreadable reports a key whose value is not a record that this release can read.
var ErrUnreadable = task.Final(errors.New("its record cannot be read"))

func decode(run string, m kvcontext.Message) (Revision, error) {
	revision := Revision{Seq: m.Seq, Packed: m.Data}
	if len(m.Data) == 0 { // no key, or the bucket's mark for a deleted one
		return revision, nil
	}
	record := new(schemas.Record)
	err := schemas.Unpack(m.Data, record)
	if err == nil && (record.V < 1 || record.V > schemas.StoreFormat) {
		err = fmt.Errorf("it has version %d, and this release reads 1 to %d", record.V, schemas.StoreFormat)
	} else if err == nil && record.ID != run {
		err = fmt.Errorf("it has the id %q", schemas.Cut(record.ID, schemas.MaxNameLength))
	}
	if err != nil {
		return revision, fmt.Errorf("run %s: %w: %w", run, ErrUnreadable, err)
	}
	revision.Record = record
	return revision, nil
}

// Newest returns a run's record from the stream's leader.
func (s *Store) Newest(ctx context.Context, run string) (Revision, error) {
	return s.revision(ctx, run, kvcontext.Query{LastFor: s.ns.Record(run)})
}

// At returns one of a run's revisions from the stream's leader.
func (s *Store) At(ctx context.Context, run string, seq uint64) (Revision, error) {
	return s.revision(ctx, run, kvcontext.Query{Seq: seq})
}

// From returns the first of a run's revisions from a sequence on.
func (s *Store) From(ctx context.Context, run string, seq uint64) (Revision, error) {
	return s.revision(ctx, run, kvcontext.Query{Seq: seq, NextFor: s.ns.Record(run)})
}

func (s *Store) revision(ctx context.Context, run string, q kvcontext.Query) (Revision, error) {
	m, err := s.Runs.Get(ctx, q)
	if err != nil {
		return Revision{}, err
	}
	return decode(run, m)
}

// Commit stores a packed record if the run's newest revision is still base, and returns the new one.
// The outcome is certain: it keeps trying until it has one, or ctx ends. Setbacks go to report.
func (s *Store) Commit(ctx context.Context, run string, base uint64, head stored.Head, record []byte, report func(error)) (uint64, error) {
	w := kvcontext.Write{Subject: s.ns.Record(run), Header: nats.Header{stored.HeadHeader: {head.String()}}, Data: record, Compare: true, Last: base}
	for unsure := false; ; unsure = true {
		seq, err := s.records.write(ctx, w)
		if err == nil {
			s.committed.Store(seq)
		}
		if err == nil || errors.Is(err, kvcontext.ErrConflict) && !unsure {
			return seq, err
		}
		if errors.Is(err, kvcontext.ErrConflict) {
			seq, err = s.findCommit(ctx, w)
			if seq != 0 || errors.Is(err, kvcontext.ErrConflict) {
				return seq, err
			}
		}
		if err != nil && ctx.Err() == nil {
			report(err)
		}
		if err := task.Pause(ctx); err != nil {
			return 0, err
		}
	}
}

// findCommit tells whether an earlier try is what a write has run into. With neither a sequence nor a
// conflict, that try may still be in flight.
func (s *Store) findCommit(ctx context.Context, w kvcontext.Write) (uint64, error) {
	next, err := s.Runs.Get(ctx, kvcontext.Query{Seq: w.Last + 1, NextFor: w.Subject})
	switch {
	case err != nil:
		return 0, err
	case bytes.Equal(next.Data, w.Data):
		return next.Seq, nil
	case next.Seq != 0:
		return 0, kvcontext.ErrConflict
	}
	newest, err := s.Runs.Get(ctx, kvcontext.Query{LastFor: w.Subject})
	if err == nil && newest.Seq < w.Last { // the key has been purged
		err = kvcontext.ErrConflict
	}
	return 0, err
}

// Revisions yields a run's revisions from one sequence to another, both included, oldest first.
// It passes over any that is no record.
func (s *Store) Revisions(ctx context.Context, run string, from, to uint64) iter.Seq2[Revision, error] {
	return func(yield func(Revision, error) bool) {
		for from = max(from, 1); from <= to; {
			page, err := s.Runs.Page(ctx, s.ns.Record(run), from)
			if len(page) == 0 { // the replica that answered may be behind
				page = make([]kvcontext.Message, 1)
				page[0], err = s.Runs.Get(ctx, kvcontext.Query{Seq: from, NextFor: s.ns.Record(run)})
			}
			if err != nil {
				yield(Revision{}, err)
				return
			}
			for _, m := range page {
				if m.Seq == 0 || m.Seq > to {
					return
				}
				if revision, _ := decode(run, m); revision.Record != nil && !yield(revision, nil) {
					return
				}
				from = m.Seq + 1
			}
		}
	}
}

// SeqAt returns the first revision of any run that was stored at or after a time, or 1 if there is none.
func (s *Store) SeqAt(ctx context.Context, t schemas.Time) (uint64, error) {
	m, err := s.Runs.Get(ctx, kvcontext.Query{Since: t})
	return max(m.Seq, 1), err
}
