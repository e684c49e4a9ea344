package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// carrier is a live run, each of whose revisions carries a value. Nothing is archived or trimmed unless a test does it.
type carrier struct {
	*Log
	t    *testing.T
	tree stored.Tree
}

const carrierRevisions = 6

func newCarrier(t *testing.T) carrier {
	c := carrier{open(t), t, stored.Tree{Root: "run", Life: "life"}}
	c.newIndex()
	for seq := range uint64(carrierRevisions) {
		record := &stored.Record{V: stored.Format, ID: c.tree.Root, Life: c.tree.Life, Status: schemas.StatusRunning, Started: 1}
		_, err := commitAndWait(c.Log, Next{
			Run: record.ID, Base: Base{Seq: seq}, Head: stored.HeadOf(record), Record: codec.Pack(record), Values: []stored.Carried{carriedAt(seq + 1)},
		})
		c.check(err)
	}
	c.store.DropCache()
	return c
}

func carriedAt(seq uint64) stored.Carried {
	return stored.Carried{ID: fmt.Sprint(stored.SmallPrefix, seq), Data: bytes.Repeat([]byte{byte(seq)}, 30_000)}
}

func (c carrier) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c carrier) newIndex() {
	x, err := index.Open("", c.store.ns, c.store.Archive)
	c.check(err)
	c.t.Cleanup(x.Close)
	c.check(x.CatchUp(c.t.Context()))
	c.store.Index = x
}

// archive adds one lot, with a segment up to each of some sequences.
func (c carrier) archive(lasts ...uint64) {
	place := c.store.Index.Place()
	var lot []index.Piece
	first := place.Through + 1
	for _, last := range lasts {
		span := archive.Span{First: first, Last: last}
		entries, _, err := c.Read(c.t.Context(), span, 1<<20)
		c.check(err)
		archive.Sort(entries)
		lot, first = append(lot, index.Piece{Span: span, Entries: entries, Body: new(archive.Packer).Encode(entries)}), last+1
	}
	c.check(c.store.Index.Add(c.t.Context(), place, lot...))
}

func (c carrier) want(values ...stored.Carried) {
	c.t.Helper()
	for _, v := range values {
		if data, err := c.store.Loader(c.t.Context(), c.tree)(v.ID, 0); !bytes.Equal(data, v.Data) {
			c.t.Errorf("%s has %d bytes: %v", v.ID, len(data), err)
		}
	}
}

func TestACarriedValueIsReadWhereverItsRevisionIs(t *testing.T) {
	for name, move := range map[string]func(carrier){
		"in the bucket":   func(carrier) {},
		"partly archived": func(c carrier) { c.archive(3) },
		"trimmed": func(c carrier) {
			c.archive(2, 4)
			c.check(c.Trim(c.t.Context(), 4))
		},
		"in a segment that has been lost since": func(c carrier) {
			c.archive(2, 4)
			c.check(c.store.Archive.Delete(c.t.Context(), 1))
		},
		"put back after the bucket has lost its end": func(c carrier) {
			c.archive(carrierRevisions)
			ctx, bucket := c.t.Context(), c.store.Runs
			first, err := bucket.Get(ctx, streams.Query{Seq: 1})
			c.check(errors.Join(err, bucket.Reset(ctx, 1)))
			header := nats.Header{stored.HeadHeader: first.Header.Values(stored.HeadHeader)}
			_, err = Append(ctx, bucket, streams.Write{Subject: first.Subject, Header: header, Data: first.Data})
			_, errMend := c.store.Mend(ctx)
			newest, errRead := c.store.InBucket(ctx, c.tree.Root)
			if err := errors.Join(err, errMend, errRead); err != nil || newest.Seq != carrierRevisions {
				c.t.Errorf("the run's newest revision is %d: %v", newest.Seq, err)
			}
		},
		"in a gap of a new index": func(c carrier) {
			c.archive(2, 4)
			c.check(c.store.Archive.Delete(c.t.Context(), 1))
			c.newIndex()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCarrier(t)
			move(c)
			for seq := range uint64(carrierRevisions) {
				c.store.DropCache()
				c.want(carriedAt(seq + 1))
			}
		})
	}
}

// counted counts the reads of a stream.
type counted struct {
	streams.Stream
	gets, pages atomic.Int32
}

func (s *counted) Get(ctx context.Context, q streams.Query) (streams.Message, error) {
	s.gets.Add(1)
	return s.Stream.Get(ctx, q)
}

func (s *counted) Page(ctx context.Context, subject string, from uint64) ([]streams.Message, error) {
	s.pages.Add(1)
	return s.Stream.Page(ctx, subject, from)
}

func TestReadingValuesAgainAndAgainDoesNotReadRevisionsAgain(t *testing.T) {
	c := newCarrier(t)
	c.archive(3)
	inherited := carriedAt(100)
	c.check(c.store.Give(t.Context(), c.tree, inherited.ID, 0, inherited.Data))
	bucket := &counted{Stream: c.store.Runs}
	c.store.Runs = bucket
	c.want(inherited, inherited)
	if n := bucket.pages.Load(); n != 0 {
		t.Errorf("a fork's value took %d looks through its revisions", n)
	}
	c.want(carriedAt(1), carriedAt(6))
	first := bucket.gets.Load()
	c.want(carriedAt(1), carriedAt(5), carriedAt(6))
	if again := bucket.gets.Load() - first; again != 0 || bucket.pages.Load() != 1 {
		t.Errorf("values that had been read took %d more requests, and %d looks in all", again, bucket.pages.Load())
	}
}

func TestARecordThatIsReadKeepsNoCarriedValueInMemory(t *testing.T) {
	record := codec.Pack(&stored.Record{V: stored.Format, ID: "run"})
	data := stored.Carry(record, []stored.Carried{carriedAt(1)})
	revision, err := decode("run", 1, data)
	clear(data)
	if err != nil || !bytes.Equal(revision.Packed, record) {
		t.Errorf("its bytes are those of the message: %v", err)
	}
}

func TestARunsRevisionsAreFoundInEachSegmentOfALot(t *testing.T) {
	c := newCarrier(t)
	c.archive(2, 4, 5)
	c.check(c.Trim(t.Context(), 5))
	var seqs []uint64
	for revision, err := range c.store.Revisions(t.Context(), c.tree.Root, 0, carrierRevisions) {
		c.check(err)
		seqs = append(seqs, revision.Seq)
	}
	if !slices.Equal(seqs, []uint64{1, 2, 3, 4, 5, 6}) {
		t.Errorf("it has the revisions %v", seqs)
	}
}
