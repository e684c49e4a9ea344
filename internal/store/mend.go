package store

import (
	"cmp"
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

// mendingKey is there from when a loss is found until each live run is back in the bucket.
const mendingKey = "mending"

func (s *Store) beginMending(ctx context.Context) error {
	_, revision, err := s.GetMeta(ctx, mendingKey)
	if err == nil {
		_, err = s.PutMeta(ctx, mendingKey, []byte("true"), revision)
	}
	return err
}

// Mend lets a mesh go on after a loss, and returns how many entries the bucket had lost of those that the archive has.
func (s *Store) Mend(ctx context.Context) (lost uint64, err error) {
	s.whole.Store(0)
	if lost, err = s.mendEnd(ctx); err != nil {
		return 0, err
	}
	mending, _, err := s.GetMeta(ctx, mendingKey)
	if mending == nil {
		return lost, err
	}
	if err := s.putBackLive(ctx); err != nil {
		return 0, err
	}
	return lost, s.DeleteMeta(ctx, mendingKey)
}

// mendEnd puts what the archive has beyond the bucket back in its place, since no sequence may be used twice.
func (s *Store) mendEnd(ctx context.Context) (lost uint64, err error) {
	through, err := s.Archive.Through(ctx) // first, since the bucket is always ahead
	if err != nil || through == 0 {
		return 0, err
	}
	bucket, err := s.Runs.State(ctx)
	if err != nil || bucket.Last >= through {
		return 0, err
	}
	if err := cmp.Or(s.CatchUpWhole(ctx), s.beginMending(ctx)); err != nil {
		return 0, err
	}
	if bucket.Messages == 0 {
		err = s.Runs.Reset(ctx, through+1)
	}
	for next := bucket.Last + 1; bucket.Messages > 0 && next <= through && err == nil; {
		next, err = s.putBack(ctx, next)
	}
	return through - bucket.Last, err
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
	for _, e := range slices.Backward(entries) { // so that a revision takes the place that it shares with its values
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
	if err := s.CatchUpWhole(ctx); err != nil {
		return err
	}
	rows, err := s.Index.List(ctx, index.Query{Filter: schemas.Filter{Live: true}}, true, nil, math.MaxInt32)
	if err != nil {
		return err
	}
	for _, row := range rows {
		entry, err := s.archived(ctx, row.Tree(), row.ID, row.Seq)
		if err != nil {
			return err
		}
		w := s.copyOf(entry)
		w.Compare = true
		if _, err := Append(ctx, s.Runs, w); err != nil && !errors.Is(err, streams.ErrConflict) {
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
