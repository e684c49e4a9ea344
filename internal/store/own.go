package store

import (
	"context"
	"errors"
	"iter"
	"math"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// ownMemory is that of a tree's own thread. It is a journal, and so moves and goes with the tree's records. Of two
// entries with one key, the later counts.
type ownMemory struct {
	log  *Log
	tree stored.Tree
	id   string
}

type ownEntry struct {
	V int `json:"v"`
	schemas.MemoryEntry
}

func (m ownMemory) Remember(ctx context.Context, entry schemas.MemoryEntry) error {
	s, key := m.log.store, m.tree.PartKey(m.id, 0)
	if err := s.threads.Acquire(ctx, key, 1); err != nil {
		return err
	}
	defer s.threads.Release(key, 1)
	n, err := m.length(ctx)
	if err != nil {
		return err
	}
	if err = m.log.Upload(m.tree, m.id, n, codec.Pack(&ownEntry{schemas.Version, entry})); errors.Is(err, ErrPartDiffers) {
		return streams.ErrConflict // with an earlier leader's
	}
	return err
}

func (m ownMemory) Entries(ctx context.Context) iter.Seq2[schemas.MemoryEntry, error] {
	return func(yield func(schemas.MemoryEntry, error) bool) {
		n, err := m.length(ctx)
		load, seen := m.log.store.Loader(ctx, m.tree), map[string]bool{}
		for n--; n >= 0 && err == nil && len(seen) < schemas.MaxMemoryEntries; n-- {
			var entry schemas.MemoryEntry
			var data []byte
			if data, err = load(m.id, n); err == nil {
				err = codec.Unpack(data, &entry)
			}
			if err == nil && !seen[entry.Key] && !yield(entry, nil) {
				return
			}
			seen[entry.Key] = true
		}
		if err != nil {
			yield(schemas.MemoryEntry{}, err)
		}
	}
}

// length finds the first part that is missing, in steps that double and then halve.
func (m ownMemory) length(ctx context.Context) (int, error) {
	s, key := m.log.store, m.tree.PartKey(m.id, 0)
	load := s.Loader(ctx, m.tree)
	least, _ := s.lengths.Get(key)
	for most, step := math.MaxInt, 1; least < most; step *= 2 {
		part := least + min(step-1, (most-least)/2)
		if _, err := load(m.id, part); errors.Is(err, schemas.ErrNoValue) {
			most = part
		} else if err != nil {
			return 0, err
		} else {
			least = part + 1
		}
	}
	s.lengths.Add(key, least)
	return least, nil
}
