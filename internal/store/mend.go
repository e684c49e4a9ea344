package store

import (
	"context"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// fillerKey takes the sequences of entries that the archive does not hold.
const fillerKey = "_.filler"

// Mend lets a bucket go on that has lost its end, or all, as one does whose loss an operator has accepted. No sequence
// may be used twice, so what the archive has beyond the bucket is put back in its place. It returns how many that were.
func (s *Store) Mend(ctx context.Context) (lost uint64, err error) {
	through, err := s.Archive.Through(ctx) // first, since the bucket is always ahead
	if err != nil || through == 0 {
		return 0, err
	}
	bucket, err := s.Runs.State(ctx)
	if err != nil || bucket.Last >= through {
		return 0, err
	}
	if err := s.Index.CatchUp(ctx); err != nil {
		return 0, err
	}
	if bucket.Messages == 0 {
		err = s.Runs.Reset(ctx, through+1)
	}
	for next := bucket.Last + 1; bucket.Messages > 0 && next <= through && err == nil; {
		next, err = s.putBack(ctx, next)
	}
	if err != nil {
		return 0, err
	}
	return through - bucket.Last, s.putBackLive(ctx)
}

// putBack writes one segment's entries from a sequence on, and returns the sequence after them.
func (s *Store) putBack(ctx context.Context, from uint64) (next uint64, err error) {
	segment, err := s.Index.Segment(ctx, from)
	if err != nil {
		return 0, err
	}
	body, err := s.Archive.Body(ctx, segment)
	if err != nil {
		return 0, err
	}
	entries, err := archive.Decode(body)
	if err != nil {
		return 0, err
	}
	writes := slices.Repeat([]streams.Write{s.copyOf(stored.Entry{Seq: from, Key: fillerKey})}, int(segment.Last+1-from))
	for _, e := range entries {
		if e.Seq >= from {
			writes[e.Seq-from] = s.copyOf(e)
			writes[e.Seq-from].Header.Del(stored.CopyHeader)
		}
	}
	for i := range writes {
		writes[i].Fenced, writes[i].After = true, from-1+uint64(i)
	}
	return segment.Last + 1, AppendAll(ctx, s.Runs, writes)
}

// putBackLive copies each live run that the bucket lacks, so that it is found and goes on.
func (s *Store) putBackLive(ctx context.Context) error {
	for _, status := range []schemas.Status{schemas.StatusRunning, schemas.StatusWaiting} {
		rows, err := s.Index.List(ctx, index.Query{Filter: schemas.Filter{Status: status}}, true, nil, math.MaxInt32)
		for i := 0; i < len(rows) && err == nil; i++ {
			var entry stored.Entry
			if entry, err = s.archived(ctx, rows[i].Tree(), rows[i].ID, rows[i].Seq); err == nil {
				w := s.copyOf(entry)
				w.Compare = true
				if _, err = Append(ctx, s.Runs, w); errors.Is(err, streams.ErrConflict) {
					err = nil
				}
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) copyOf(e stored.Entry) streams.Write {
	header := nats.Header{stored.CopyHeader: {strconv.FormatUint(e.Seq, 10)}}
	if e.Head != "" {
		header.Set(stored.HeadHeader, e.Head)
	}
	return streams.Write{Subject: s.records + e.Key, Header: header, Data: e.Data}
}
