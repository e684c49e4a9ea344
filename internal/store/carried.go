package store

import (
	"bytes"
	"cmp"
	"context"
	"strconv"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
)

// A revision carries no more than this. So many values are as good as a batch, which shares its sync anyway.
const (
	carriedValues = 32
	carriedBytes  = 256 << 10
)

// carries reports whether a revision is to carry its small values. A child's does not: a value is asked for by its
// tree, and only the root's revisions can be found by that.
func carries(head stored.Head, record []byte, small []stored.Carried) bool {
	size := len(record)
	for _, v := range small {
		size += len(v.Data)
	}
	return len(small) > 0 && len(small) <= carriedValues && size <= carriedBytes && !head.Flags.Has(stored.HasParent|stored.Purging)
}

func (s *Store) partSubject(tree stored.Tree, id string) string {
	return topology.Record(s.ns, tree.PartKey(id, 0))
}

// loadCarried returns a value that has no key in the bucket, if the index knows of it or a later revision carries it.
func (s *Store) loadCarried(ctx context.Context, tree stored.Tree, id string) ([]byte, error) {
	unindexed := s.Index.Place().Through + 1                                         // first, since the index may move on
	if data, _ := s.archivedPart(ctx, tree.Root, tree.PartKey(id, 0)); data != nil { // if that fails, the long way tells why
		s.cache.Put(s.partSubject(tree, id), data)
		return data, nil
	}
	return s.findCarried(ctx, tree, id, unindexed)
}

// findCarried looks for a value in the root's revisions that the bucket has, from a sequence on.
func (s *Store) findCarried(ctx context.Context, tree stored.Tree, id string, from uint64) (data []byte, _ error) {
	for data == nil {
		page, err := streams.ReadPage(ctx, s.Runs, topology.Record(s.ns, tree.Root), from)
		if page == nil {
			return nil, err
		}
		for _, m := range page {
			if head, _ := stored.ParseHead(m.Header.Get(stored.HeadHeader)); head.Life == tree.Life {
				_, values := stored.Unload(m.Data)
				for _, v := range values {
					s.cache.Put(s.partSubject(tree, v.ID), bytes.Clone(v.Data)) // its neighbours are likely to be asked for next
					if v.ID == id {
						data = v.Data
					}
				}
			}
			from = m.Seq + 1
		}
	}
	return data, nil
}

// copyCarried gives each value that a revision carries a key of its own.
func (l *Log) copyCarried(run string, m streams.Message) error {
	head, _ := stored.ParseHead(m.Header.Get(stored.HeadHeader))
	tree, header := stored.Tree{Root: run, Life: head.Life}, nats.Header{stored.CopyHeader: {originOf(m)}}
	var writes []streams.Write
	_, values := stored.Unload(m.Data)
	for _, v := range values {
		writes = append(writes, streams.Write{Subject: l.store.partSubject(tree, v.ID), Header: header, Data: v.Data})
	}
	if writes == nil {
		return nil
	}
	return l.beforeMark(tree, func() error {
		_, err := l.write(&commit{writes: writes})
		return err
	})
}

func originOf(m streams.Message) string {
	return cmp.Or(m.Header.Get(stored.CopyHeader), strconv.FormatUint(m.Seq, 10))
}
