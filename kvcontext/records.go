package kvcontext

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/synadia-io/orbit.go/jetstreamext"

	"github.com/stagebell/stagebell/schemas"
)

// Revision is one version of a run's record. Seq orders it among all revisions in the bucket.
type Revision struct {
	Seq uint64
	// Record is nil if the run does not exist. Seq is then what a commit that makes it must expect.
	Record *schemas.Record
	Bytes  int
}

// ErrUnreadable reports a key whose value is not a record that this release can read.
var ErrUnreadable = errors.New("its record cannot be read")

func decode(run string, stored Stored) (Revision, error) {
	revision := Revision{Seq: stored.Seq, Bytes: len(stored.Data)}
	if len(stored.Data) == 0 { // no key, or the bucket's mark for a deleted one
		return revision, nil
	}
	record := new(schemas.Record)
	err := schemas.Unpack(stored.Data, record)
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
	return s.revision(ctx, run, Query{LastFor: s.ns.Record(run)})
}

// At returns one of a run's revisions from the stream's leader.
func (s *Store) At(ctx context.Context, run string, seq uint64) (Revision, error) {
	return s.revision(ctx, run, Query{Seq: seq})
}

func (s *Store) revision(ctx context.Context, run string, q Query) (Revision, error) {
	stored, err := s.Read(ctx, s.ns.RunStream(), q)
	if err != nil {
		return Revision{}, err
	}
	return decode(run, stored)
}

// Commit stores a packed record if the run's newest revision is still base, and returns the new one.
// The outcome is certain: it keeps trying until it has one, or ctx ends. Setbacks go to report.
func (s *Store) Commit(ctx context.Context, run string, base uint64, head Head, record []byte, report func(error)) (uint64, error) {
	msg := &nats.Msg{Subject: s.ns.Record(run), Header: expecting(base), Data: record}
	msg.Header[headHeader] = []string{head.String()}
	for unsure := false; ; unsure = true {
		seq, err := s.records.write(ctx, msg)
		if err == nil {
			s.committed.Store(seq)
		}
		if err == nil || errors.Is(err, ErrConflict) && !unsure {
			return seq, err
		}
		if errors.Is(err, ErrConflict) {
			// An earlier try may be what this one ran into.
			var next Stored
			if next, err = s.Read(ctx, s.ns.RunStream(), Query{Seq: base + 1, NextFor: msg.Subject}); err == nil {
				if bytes.Equal(next.Data, record) {
					return next.Seq, nil
				}
				// With nothing after base, either that try is still in flight or the key has been purged.
				if newest, err := s.Newest(ctx, run); next.Seq != 0 || err == nil && newest.Seq < base {
					return 0, ErrConflict
				}
			}
		}
		if err != nil && ctx.Err() == nil {
			report(err)
		}
		if err := Pause(ctx); err != nil {
			return 0, err
		}
	}
}

// Pause waits a moment before something that failed is tried again.
func Pause(ctx context.Context) error {
	select {
	case <-time.After(100 * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Revisions yields a run's revisions from one sequence to another, both included, oldest first.
// It passes over any that is no record.
func (s *Store) Revisions(ctx context.Context, run string, from, to uint64) iter.Seq2[Revision, error] {
	return func(yield func(Revision, error) bool) {
		for from = max(from, 1); from <= to; {
			page, err := s.page(ctx, run, from)
			if len(page) == 0 { // the replica that answered may be behind
				var next Stored
				next, err = s.Read(ctx, s.ns.RunStream(), Query{Seq: from, NextFor: s.ns.Record(run)})
				page = []Stored{next}
			}
			if err != nil {
				yield(Revision{}, err)
				return
			}
			for _, stored := range page {
				if stored.Seq == 0 || stored.Seq > to {
					return
				}
				if revision, _ := decode(run, stored); revision.Record != nil && !yield(revision, nil) {
					return
				}
				from = stored.Seq + 1
			}
		}
	}
}

// SeqAt returns the first revision of any run that was stored at or after a time, or 1 if there is none.
func (s *Store) SeqAt(ctx context.Context, t schemas.Time) (uint64, error) {
	stored, err := s.Read(ctx, s.ns.RunStream(), Query{StartTime: new(t.Std())})
	return max(stored.Seq, 1), err
}

func (s *Store) page(ctx context.Context, run string, from uint64) (page []Stored, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msgs, err := jetstreamext.GetBatch(ctx, s.js, s.ns.RunStream(), 500, jetstreamext.GetBatchSeq(from),
		jetstreamext.GetBatchSubject(s.ns.Record(run)), jetstreamext.GetBatchMaxBytes(maxBatchBytes))
	if err != nil {
		return nil, err
	}
	for msg, err := range msgs {
		if err != nil {
			return page, err
		}
		page = append(page, Stored{Seq: msg.Sequence, Data: msg.Data})
	}
	return page, nil
}
