package store

import (
	"bytes"
	"context"
	"iter"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
)

// Revision is one version of a run's record.
type Revision struct {
	// Seq orders it among all revisions. Base is what the run's next commit must expect, if this is the newest.
	Seq, Base uint64
	// Record is nil if the run does not exist.
	Record *stored.Record
	Packed []byte
}

func decode(run string, seq uint64, data []byte) (Revision, error) {
	if packed, values := stored.Unload(data); values != nil {
		data = bytes.Clone(packed) // or whoever keeps it would keep the values too
	}
	record, err := stored.Decode(run, data)
	if record != nil && record.Purging {
		record = nil
	}
	return Revision{Seq: seq, Base: seq, Record: record, Packed: data}, err
}

// Newest returns a run's record, wherever it is. It is never stale.
func (s *Store) Newest(ctx context.Context, run string) (Revision, error) {
	revision, err := s.newest(ctx, run)
	// A purge marks only the root. No child outlives that, so a live one needs no look at it.
	if r := revision.Record; err == nil && r != nil && r.Parent != nil && r.Status.Ended() {
		var root Revision
		root, err = s.newest(ctx, r.Parent.Root)
		if root.Record == nil || root.Record.Life != r.Life {
			revision.Record = nil
		}
	}
	return revision, err
}

func (s *Store) newest(ctx context.Context, run string) (Revision, error) {
	if revision, err := s.InBucket(ctx, run); err != nil || revision.Seq != 0 {
		return revision, err
	}
	var revision Revision
	err := s.fromArchive(ctx, func() error {
		row, err := s.Index.Find(ctx, run)
		if row == nil {
			return err
		}
		entry, err := s.archived(ctx, row.Tree(), run, row.Seq)
		if err == nil {
			revision, err = decode(run, entry.Seq, entry.Data)
		}
		return err
	})
	revision.Base = 0
	return revision, err
}

// InBucket is [Store.Newest] for a run that cannot have left the bucket, which every live one is.
func (s *Store) InBucket(ctx context.Context, run string) (Revision, error) {
	m, err := s.Runs.Get(ctx, streams.Query{LastFor: topology.Record(s.ns, run)})
	if err != nil {
		return Revision{}, err
	}
	return decode(run, m.Seq, m.Data)
}

// At returns one of a run's revisions that the bucket still has.
func (s *Store) At(ctx context.Context, run string, seq uint64) (Revision, error) {
	m, err := s.Runs.Get(ctx, streams.Query{Seq: seq})
	if err != nil {
		return Revision{}, err
	}
	return decode(run, m.Seq, m.Data)
}

// Resting returns a live run's revision without asking the server, if the index holds it. Origin is its
// sequence, and base that of its last copy.
func (s *Store) Resting(ctx context.Context, run string, origin, base uint64) (_ Revision, held bool) {
	if origin == 0 || origin > s.Index.Place().Through {
		return Revision{}, false
	}
	packed, _ := s.Index.Record(ctx, run, origin) // the bucket has it too
	revision, _ := decode(run, base, packed)
	return revision, revision.Record != nil
}

// Revisions yields a run's revisions from one sequence to another, both included, oldest first. It passes over
// any that is no record, and may begin with those of an earlier run with the same id.
func (s *Store) Revisions(ctx context.Context, run string, from, to uint64) iter.Seq2[Revision, error] {
	return s.revisions(ctx, run, from, to, true)
}

// From returns the first of a run's revisions from one sequence to another, which has no record if there is none.
func (s *Store) From(ctx context.Context, run string, from, to uint64) (Revision, error) {
	for revision, err := range s.revisions(ctx, run, from, to, false) {
		return revision, err
	}
	return Revision{}, nil
}

func (s *Store) revisions(ctx context.Context, run string, from, to uint64, many bool) iter.Seq2[Revision, error] {
	return func(yield func(Revision, error) bool) {
		for from = max(from, 1); from <= to; {
			entries, next, err := s.page(ctx, run, from, many)
			if err != nil {
				yield(Revision{}, err)
				return
			}
			for _, e := range entries {
				if e.Seq > to {
					return
				}
				if revision, _ := decode(run, e.Seq, e.Data); revision.Record != nil && !yield(revision, nil) {
					return
				}
			}
			from = next
			if next == 0 {
				return
			}
		}
	}
}

// page returns some of a run's entries from a sequence on, and where to go on, or 0.
func (s *Store) page(ctx context.Context, run string, from uint64, many bool) (entries []stored.Entry, next uint64, err error) {
	var page []streams.Message
	if many {
		page, err = s.Runs.Page(ctx, topology.Record(s.ns, run), from)
	}
	if len(page) == 0 { // the replica that answered may be behind
		page = make([]streams.Message, 1)
		page[0], err = s.Runs.Get(ctx, streams.Query{Seq: from, NextFor: topology.Record(s.ns, run)})
	}
	if err != nil {
		return nil, 0, err
	}
	// Afterwards, since the front may have been trimmed while the page was read.
	bucket, err := s.Runs.State(ctx)
	if err == nil && from < bucket.First {
		entries, err = s.archivedPage(ctx, run, from, bucket.First-1)
		if err != nil || len(entries) > 0 {
			return entries, lastSeq(entries) + 1, err
		}
	}
	for _, m := range page {
		if m.Seq >= bucket.First && m.Seq != 0 && m.Header.Get(stored.CopyHeader) == "" {
			entries = append(entries, stored.Entry{Seq: m.Seq, Data: m.Data})
		}
	}
	if last := page[len(page)-1].Seq; last != 0 {
		next = last + 1
	}
	return entries, next, err
}

func lastSeq(entries []stored.Entry) uint64 {
	if len(entries) == 0 {
		return 0
	}
	return entries[len(entries)-1].Seq
}
