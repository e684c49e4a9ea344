package store

import (
	"context"
	"errors"
	"iter"
	"math"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// ownThread is a thread that belongs to one tree.
type ownThread struct {
	store *Store
	tree  stored.Tree
	name  string
}

// directory is the namespace in which a thread of a tree's own lists its others, as keys. No agent has it.
const directory = ""

// ownMemory is that of such a thread. It is a journal, and so moves and goes with the tree's records. Of two
// entries with one key, the later counts. Before the journal's entries come those that a fork began with.
type ownMemory struct {
	ownThread
	namespace string
	// Log and now are only for remembering.
	log *Log
	now schemas.Time
}

type ownEntry struct {
	V int `json:"v"`
	dated
}

func (t ownThread) memory(namespace string) ownMemory {
	return ownMemory{ownThread: t, namespace: namespace}
}

func (m ownMemory) hash() string {
	_, hash, _ := strings.Cut(topology.MemoryKey(m.name, m.tree.Life, m.namespace), ".")
	return hash
}

func (m ownMemory) journal() string { return protocol.JournalPrefix + "memory-" + m.hash() }

// inherited is the id of a value whose parts are lists of entries, newest first.
func (m ownMemory) inherited() string { return "memory-" + m.hash() }

func (m ownMemory) Remember(ctx context.Context, entry protocol.MemoryEntry) error {
	s, key := m.store, m.tree.PartKey(m.journal(), 0)
	if err := s.threads.Acquire(ctx, key, 1); err != nil {
		return err
	}
	defer s.threads.Release(key, 1)
	n, err := m.length(ctx)
	if err == nil && n == 0 && m.namespace != directory {
		err = ownMemory{m.ownThread, directory, m.log, m.now}.Remember(ctx, protocol.MemoryEntry{Key: m.namespace})
	}
	if err != nil {
		return err
	}
	if err = m.log.Upload(m.tree, m.journal(), n, codec.Pack(&ownEntry{schemas.Version, dated{entry, m.now}})); errors.Is(err, ErrPartDiffers) {
		return streams.ErrConflict // with an earlier leader's
	}
	return err
}

func (m ownMemory) Entries(ctx context.Context) iter.Seq2[protocol.MemoryEntry, error] {
	return undated(newestOfEach(m.dated(ctx)))
}

// newestOfEach passes over the entries that later ones have replaced, and those that are forgotten.
func newestOfEach(entries iter.Seq2[dated, error]) iter.Seq2[dated, error] {
	return func(yield func(dated, error) bool) {
		seen := map[string]bool{}
		for entry, err := range entries {
			if err == nil && seen[entry.Key] {
				continue
			}
			seen[entry.Key] = true
			if !yield(entry, err) || len(seen) == schemas.MaxMemoryEntries {
				return
			}
		}
	}
}

// dated yields every entry that was ever made, newest first.
func (m ownMemory) dated(ctx context.Context) iter.Seq2[dated, error] {
	return func(yield func(dated, error) bool) {
		n, err := m.length(ctx)
		load, journal := m.store.Loader(ctx, m.tree), m.journal()
		read := func(id string, part int, into any) {
			var data []byte
			if data, err = load(id, part); err == nil {
				err = codec.Unpack(data, into)
			}
		}
		for n--; n >= 0 && err == nil; n-- {
			var entry dated
			read(journal, n, &entry)
			if err == nil && !yield(entry, nil) {
				return
			}
		}
		for part := 0; err == nil; part++ {
			var entries []dated
			read(m.inherited(), part, &entries)
			if errors.Is(err, schemas.ErrNoValue) {
				return
			}
			for _, entry := range entries {
				if !yield(entry, nil) {
					return
				}
			}
		}
		yield(dated{}, err)
	}
}

// length finds the first part that is missing, in steps that double and then halve.
func (m ownMemory) length(ctx context.Context) (int, error) {
	s, journal := m.store, m.journal()
	key := m.tree.PartKey(journal, 0)
	load := s.Loader(ctx, m.tree)
	least, _ := s.lengths.Get(key)
	for most, step := math.MaxInt, 1; least < most; step *= 2 {
		part := least + min(step-1, (most-least)/2)
		if _, err := load(journal, part); errors.Is(err, schemas.ErrNoValue) {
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
