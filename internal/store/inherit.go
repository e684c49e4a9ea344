package store

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// CopyMemory gives a tree that is yet to start, for its own thread, what a record's thread remembers of the calls
// that went out before the record's visit. Namespaces are those to look in for the memory of format 1.
func (s *Store) CopyMemory(ctx context.Context, from *stored.Record, to stored.Tree, namespaces []string) error {
	memories, err := s.memoriesOf(ctx, from, namespaces)
	if err != nil {
		return err
	}
	heir := ownThread{s, to, to.Root}
	var names []dated
	for _, namespace := range slices.Sorted(maps.Keys(memories)) {
		n, err := heir.memory(namespace).inherit(ctx, newestOfEach(before(from.Visit.Entered, memories[namespace])))
		if err != nil {
			return err
		}
		if n > 0 {
			names = append(names, dated{MemoryEntry: protocol.MemoryEntry{Key: namespace}})
		}
	}
	_, err = heir.memory(directory).inherit(ctx, func(yield func(dated, error) bool) {
		for i := 0; i < len(names) && yield(names[i], nil); {
			i++
		}
	})
	return err
}

// memoriesOf returns the entries of a run's thread, by namespace.
func (s *Store) memoriesOf(ctx context.Context, run *stored.Record, namespaces []string) (map[string]iter.Seq2[dated, error], error) {
	memories, name := map[string]iter.Seq2[dated, error]{}, cmp.Or(run.Thread, run.Root())
	if own := run.Thread == "" || run.Parent != nil && run.Parent.Item; !own || run.Life == "" {
		shared, err := s.sharedOf(ctx, name, namespaces)
		for _, m := range shared {
			if m.namespace != directory {
				memories[m.namespace] = m.dated(ctx)
			}
		}
		s.addEarlier(ctx, memories, name, namespaces)
		return memories, err
	}
	thread := ownThread{s, stored.Tree{Root: run.Root(), Life: run.Life, Archived: true}, name}
	for entry, err := range thread.memory(directory).dated(ctx) {
		if err != nil {
			return nil, err
		}
		memories[entry.Key] = thread.memory(entry.Key).dated(ctx)
	}
	return memories, nil
}

func before(t schemas.Time, entries iter.Seq2[dated, error]) iter.Seq2[dated, error] {
	return func(yield func(dated, error) bool) {
		entries(func(entry dated, err error) bool { return err == nil && entry.Time >= t || yield(entry, err) })
	}
}

// inherit stores the entries that a memory begins with, and counts them.
func (m ownMemory) inherit(ctx context.Context, entries iter.Seq2[dated, error]) (n int, _ error) {
	const envelope = 256 // of an entry
	var list []dated
	part, size := 0, 0
	flush := func() error {
		err := m.store.Give(ctx, m.tree, m.inherited(), part, codec.Pack(list))
		list, part, size = nil, part+1, 0
		return err
	}
	for entry, err := range entries {
		more := entry.Size() + envelope
		if err == nil && list != nil && size+more > schemas.PartBytes {
			err = flush()
		}
		if err != nil {
			return n, err
		}
		list, size, n = append(list, entry), size+more, n+1
	}
	if list == nil {
		return n, nil
	}
	return n, flush()
}
