package store

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/stored"
)

// ErrBehind reports what cannot be known until the index has caught up.
var ErrBehind = errors.New("the index of runs is still being built")

// CatchUp is [Store.CatchUpWhole], if that takes no more than a moment.
func (s *Store) CatchUp(ctx context.Context) error {
	const patience = 2 * time.Second
	brief, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := s.CatchUpWhole(brief)
	if err != nil && brief.Err() != nil && ctx.Err() == nil {
		return ErrBehind
	}
	return err
}

// fromArchive calls read with an index that has caught up, and again if a segment is replaced under it.
// Whatever was missing from the bucket before is in the archive by then, or nowhere.
func (s *Store) fromArchive(ctx context.Context, read func() error) error {
	for {
		if err := s.CatchUp(ctx); err != nil {
			return err
		}
		place := s.Index.Place()
		err := read()
		if !errors.Is(err, archive.ErrReplaced) {
			return err
		}
		if err := s.CatchUp(ctx); err != nil {
			return err
		}
		if s.Index.Place() == place {
			return archive.ErrMissing
		}
	}
}

// segmentEntries returns a key's entries in the segment that covers a sequence, and the end of its span.
func (s *Store) segmentEntries(ctx context.Context, root, key string, seq uint64) ([]stored.Entry, uint64, error) {
	segment, err := s.Index.Segment(ctx, seq)
	if err != nil {
		return nil, 0, err
	}
	entries, err := s.Archive.Find(ctx, segment, root, key)
	return entries, segment.Last, err
}

// archived returns an entry that the index has said is in the archive.
func (s *Store) archived(ctx context.Context, root, key string, seq uint64) (stored.Entry, error) {
	entries, _, err := s.segmentEntries(ctx, root, key, seq)
	if i := slices.IndexFunc(entries, func(e stored.Entry) bool { return e.Seq == seq }); i >= 0 {
		return entries[i], nil
	}
	return stored.Entry{}, cmp.Or(err, archive.ErrReplaced) // it has been erased just now
}

// archivedPage returns a run's entries between two sequences from the first segment that has any.
func (s *Store) archivedPage(ctx context.Context, run string, from, to uint64) (page []stored.Entry, err error) {
	err = s.fromArchive(ctx, func() error {
		row, err := s.Index.Find(ctx, run)
		if row == nil || row.Seq < from {
			return err
		}
		places := row.Places()
		after, _ := slices.BinarySearch(places, from+1)
		var read uint64
		for _, seq := range places[max(after-1, 0):] {
			if seq > to {
				break
			} else if seq <= read {
				continue
			}
			if page, read, err = s.segmentEntries(ctx, row.Tree(), run, seq); err != nil {
				return err
			}
			page = slices.DeleteFunc(page, func(e stored.Entry) bool { return e.Seq < from || e.Seq > to })
			if len(page) > 0 {
				break
			}
		}
		return nil
	})
	return page, err
}

// archivedPart returns a part of a small value, or nil if the index knows of none.
func (s *Store) archivedPart(ctx context.Context, root, key string) ([]byte, error) {
	seq, err := s.Index.Part(ctx, root, key)
	if seq == 0 {
		return nil, err
	}
	entry, err := s.archived(ctx, root, key, seq)
	return entry.Data, err
}
