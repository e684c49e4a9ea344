package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Memory is one thread's entries in one namespace of agents. Its key lists the calls that have an
// entry, and each entry has a key below that one.
type Memory struct {
	store   *Store
	subject string
}

// memoryValue is either the list or an entry.
type memoryValue struct {
	V      int      `json:"v"`
	Calls  []string `json:"calls,omitempty"` // their idempotency keys, oldest first
	Input  string   `json:"input,omitempty"`
	Output string   `json:"output,omitempty"`
}

// Thread returns a thread's memory, which is empty until something is remembered.
func (s *Store) Thread(thread, life, namespace string) Memory {
	return Memory{s, s.ns.Memory(subjects.MemoryKey(thread, life, namespace))}
}

// Forget removes the memory of a tree's own threads: the one named after its root, and those of its
// forEach items. A thread that was named at the start stays.
func (s *Store) Forget(ctx context.Context, root, life string) error {
	return purgeAll(ctx, s.Memory, s.ns.Memory(subjects.MemoryFamily(root, life)+".>"))
}

// ForgetCall removes one call's entries from the threads named after a root run that has no life. Those
// may hold the entries of other runs too.
func (s *Store) ForgetCall(ctx context.Context, root, key string) error {
	return purgeAll(ctx, s.Memory, s.ns.Memory(subjects.MemoryFamily(root, "")+".*."+key))
}

// Remember adds an entry, or replaces the text of the one with its key. After an error, call it again.
func (m Memory) Remember(ctx context.Context, entry schemas.MemoryEntry) error {
	// The entry comes first, so that whatever is listed can be read.
	if err := m.put(ctx, kvcontext.Write{Subject: m.entry(entry.Key)}, memoryValue{Input: entry.Input, Output: entry.Output}); err != nil {
		return err
	}
	// A thread's writers take turns, or n of them would need n² tries. Compare-and-set is what keeps the list right.
	if err := m.store.threads.Acquire(ctx, m.subject, 1); err != nil {
		return err
	}
	defer m.store.threads.Release(m.subject, 1)
	list, seq, err := m.get(ctx, m.subject)
	if err != nil || slices.Contains(list.Calls, entry.Key) {
		return err
	}
	if len(list.Calls) >= schemas.MaxMemoryEntries {
		if err := purgeAll(ctx, m.store.Memory, m.entry(list.Calls[0])); err != nil {
			return err
		}
		list.Calls = list.Calls[1:]
	}
	list.Calls = append(list.Calls, entry.Key)
	return m.put(ctx, kvcontext.Write{Subject: m.subject, Compare: true, Last: seq}, list)
}

// Recall returns the last entries, newest first, but for the one with the key except. If they would not
// fit in a message it reports more: ask again with before, the key of the oldest so far.
func (m Memory) Recall(ctx context.Context, last int, before, except string) (entries []schemas.MemoryEntry, more bool, err error) {
	const envelope = 256 // for the reply, and for each entry in it
	list, _, err := m.get(ctx, m.subject)
	if err != nil {
		return nil, false, err
	}
	if before != "" {
		list.Calls = list.Calls[:max(slices.Index(list.Calls, before), 0)]
	}
	room := schemas.MaxMessageBytes - envelope
	for _, key := range slices.Backward(list.Calls) {
		if len(entries) == last {
			break
		}
		if key == except {
			continue
		}
		value, seq, err := m.get(ctx, m.entry(key))
		if err != nil {
			return nil, false, err
		}
		if room -= len(value.Input) + len(value.Output) + envelope; room < 0 {
			return entries, true, nil
		}
		if seq != 0 { // else it is the oldest, and on its way out
			entries = append(entries, schemas.MemoryEntry{Key: key, Input: value.Input, Output: value.Output})
		}
	}
	return entries, false, nil
}

func (m Memory) entry(key string) string { return m.subject + "." + key }

func (m Memory) get(ctx context.Context, subject string) (value memoryValue, seq uint64, err error) {
	stored, err := m.store.Memory.Get(ctx, kvcontext.Query{LastFor: subject})
	if err != nil || len(stored.Data) == 0 {
		return value, stored.Seq, err
	}
	if err = schemas.Unpack(stored.Data, &value); err != nil || value.V < 1 || value.V > schemas.Version {
		err = errors.Join(fmt.Errorf("%w: %s is not memory of version 1 to %d", kvcontext.ErrIncompatible, subject, schemas.Version), err)
	}
	return value, stored.Seq, err
}

func (m Memory) put(ctx context.Context, w kvcontext.Write, value memoryValue) error {
	value.V = schemas.Version
	w.Data = schemas.Pack(&value)
	_, err := Append(ctx, m.store.Memory, w)
	return err
}
