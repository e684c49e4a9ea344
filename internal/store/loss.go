package store

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
)

// lossError is an [ErrBehind] that only an operator can end.
type lossError struct{ span archive.Span }

func (e lossError) Is(target error) bool { return target == ErrBehind }

func (e lossError) Error() string {
	return fmt.Sprintf("the archive has lost the entries from %d to %d, and with them some runs or their histories: %s",
		e.span.First, e.span.Last, archive.Advice)
}

// CatchUpWhole has the index take in all that the archive has. It fails if the archive has lost anything, since an id
// would then seem free.
func (s *Store) CatchUpWhole(ctx context.Context) error {
	err := s.Index.CatchUp(ctx)
	if err != nil || s.whole.Load() == int64(s.Index.Place().Stream) {
		return err
	}
	trimmed, err := s.trimmed(ctx)
	if err == nil {
		err = s.Index.CatchUp(ctx) // again, so that it is past that
	}
	if err != nil {
		return err
	}
	place := s.Index.Place()
	gap, err := s.Index.Gap(ctx)
	switch {
	case err != nil:
		return err
	case gap.Last != 0:
		return lossError{gap}
	case place.Through < trimmed:
		return lossError{archive.Span{First: place.Through + 1, Last: trimmed}}
	}
	s.whole.Store(int64(place.Stream))
	return nil
}

// AcceptLoss fills each gap in the archive with what the bucket still has of it, and returns the gaps. It empties the
// index, which may know of what is lost.
func (s *Store) AcceptLoss(ctx context.Context) (gaps []archive.Span, err error) {
	trimmed, err := s.trimmed(ctx)
	if err != nil {
		return nil, err
	}
	state, err := s.Archive.State(ctx)
	if err != nil {
		return nil, err
	}
	added, last, err := s.Archive.List(ctx, state, 0)
	if err != nil {
		return nil, err
	}
	current, _ := archive.Current(added)
	var through uint64
	for _, segment := range append(current, archive.Segment{Span: archive.Span{First: trimmed + 1, Last: trimmed}}) {
		if segment.First > through+1 {
			gaps = append(gaps, archive.Span{First: through + 1, Last: segment.First - 1})
		}
		through = max(through, segment.Last)
	}
	if gaps != nil {
		if err := s.fill(ctx, gaps, last, through); err != nil {
			return nil, err
		}
	}
	return gaps, s.Index.Clear(ctx)
}

// fill adds segments after the archive's last message, which has come through some sequence of the bucket.
func (s *Store) fill(ctx context.Context, gaps []archive.Span, last, through uint64) error {
	bucket, err := s.Runs.State(ctx)
	if err != nil {
		return err
	}
	left := map[uint64]map[string]stored.Entry{} // by key, since carried values have the sequence of their revision
	if bucket.Messages > 0 {
		err = streams.Through(ctx, s.Runs, streams.Cursor{}, bucket.Last, func(m *streams.Message) bool {
			origin := s.seen(m).Origin
			if slices.ContainsFunc(gaps, func(gap archive.Span) bool { return gap.First <= origin && origin <= gap.Last }) {
				if left[origin] == nil {
					left[origin] = map[string]stored.Entry{}
				}
				for _, e := range stored.NewEntry(origin, s.key(m.Subject), m.Header.Get(stored.HeadHeader), m.Data).Unloaded(nil) {
					left[origin][e.Key] = e
				}
			}
			return true
		})
	}
	if err == nil {
		err = s.beginMending(ctx)
	}
	if err != nil {
		return err
	}
	var writes []streams.Write
	seqs := slices.Sorted(maps.Keys(left))
	for _, gap := range gaps {
		for gap.First <= gap.Last {
			span := gap
			var entries []stored.Entry
			for size := 0; len(seqs) > 0 && seqs[0] <= gap.Last; seqs = seqs[1:] {
				for _, e := range left[seqs[0]] {
					size += archive.Size(&e)
				}
				if size > archive.MaxBytes/2 && entries != nil {
					span.Last = seqs[0] - 1
					break
				}
				entries = slices.AppendSeq(entries, maps.Values(left[seqs[0]]))
			}
			archive.Sort(entries)
			w := s.Archive.Write(span, new(archive.Packer).Encode(entries), through)
			w.Fenced, w.After = true, last+uint64(len(writes))
			writes, gap.First = append(writes, w), span.Last+1
		}
	}
	return AppendAll(ctx, s.Archive, writes)
}
