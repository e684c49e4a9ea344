package store

import (
	"context"
	"iter"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// In format 1 a submitter shared its threads' labels with everybody. What was remembered under a label then comes
// before the entries of each submitter's own thread with that label. What is remembered there now does not.

// WithEarlier returns the memory of a call's thread as it is recalled.
func (s *Store) WithEarlier(m Memory, call *schemas.Summon, namespace string) Memory {
	if label, own := topology.SubmitterLabel(call.Thread); own && call.Life == "" {
		return withEarlier{m, s.shared(label, namespace)}
	}
	return m
}

type withEarlier struct {
	Memory
	label sharedMemory
}

func (m withEarlier) Entries(ctx context.Context) iter.Seq2[protocol.MemoryEntry, error] {
	return chain(m.Memory.Entries(ctx), undated(m.label.earlier(ctx)))
}

func chain[T any](first, then iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range first {
			if !yield(item, err) {
				return
			}
		}
		then(yield)
	}
}

// earlier yields the entries of format 1, newest first.
func (m sharedMemory) earlier(ctx context.Context) iter.Seq2[dated, error] {
	return func(yield func(dated, error) bool) {
		list, _, err := m.get(ctx, m.subject)
		var oldest string
		if err == nil {
			oldest, err = m.oldest(ctx, list)
		}
		var some bool
		if oldest != "" { // they are the oldest
			_, some, err = m.earlierEntry(ctx, oldest)
		}
		if err != nil {
			yield(dated{}, err)
		}
		if !some {
			return
		}
		for key, err := range m.listed(ctx, list) {
			if err != nil {
				yield(dated{}, err)
				return
			}
			if entry, is, err := m.earlierEntry(ctx, key); (is || err != nil) && !yield(entry, err) {
				return
			}
		}
	}
}

// earlierEntry knows one of format 1 by its having no time.
func (m sharedMemory) earlierEntry(ctx context.Context, key string) (_ dated, is bool, _ error) {
	var value memoryValue
	stored, err := m.store.Memory.Get(ctx, streams.Query{LastFor: m.entry(key)})
	if err != nil || codec.Unpack(stored.Data, &value) != nil || value.Time != 0 {
		return dated{}, false, err
	}
	return value.entry(key, stored.Time), true, nil
}

// addEarlier is [Store.WithEarlier] for all of a thread's memories, by namespace.
func (s *Store) addEarlier(ctx context.Context, memories map[string]iter.Seq2[dated, error], thread string, namespaces []string) {
	label, own := topology.SubmitterLabel(thread)
	if !own {
		return
	}
	for _, namespace := range namespaces {
		memories[namespace] = chain(s.shared(thread, namespace).dated(ctx), s.shared(label, namespace).earlier(ctx))
	}
}
