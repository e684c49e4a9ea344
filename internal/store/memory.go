package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Memory is one thread's entries in one namespace of agents.
type Memory interface {
	// Remember adds an entry, or replaces the text of the one with its key. After an error, call it again.
	Remember(context.Context, protocol.MemoryEntry) error
	// Entries yields them newest first.
	Entries(context.Context) iter.Seq2[protocol.MemoryEntry, error]
}

// Thread returns the memory of a call's thread, which is empty until something is remembered.
func (l *Log) Thread(tree stored.Tree, call *schemas.Summon, namespace string) Memory {
	if call.Life != "" {
		return ownMemory{ownThread{l.store, tree, call.Thread}, namespace, l, call.Time}
	}
	m := l.store.shared(call.Thread, namespace)
	m.now = call.Time
	return m
}

// dated is an entry with the time at which its call went out.
type dated struct {
	protocol.MemoryEntry
	Time schemas.Time `json:"time,omitempty"`
}

func undated(entries iter.Seq2[dated, error]) iter.Seq2[protocol.MemoryEntry, error] {
	return func(yield func(protocol.MemoryEntry, error) bool) {
		entries(func(entry dated, err error) bool { return yield(entry.MemoryEntry, err) })
	}
}

// Recall returns a memory's last entries, newest first, but for the one with the key except. If they would not
// fit in a message it reports more: ask again with Before, the key of the oldest so far.
func Recall(ctx context.Context, m Memory, request *protocol.MemoryRequest, except string) (entries []protocol.MemoryEntry, more bool, err error) {
	const envelope = 256 // for the reply, and for each entry in it
	room, before, through := schemas.MaxMessageBytes-envelope, request.Before, ""
	for entry, err := range m.Entries(ctx) {
		if err != nil {
			return nil, false, err
		}
		if entry.Key == through {
			break
		}
		if entry.Key == except || !request.Whole && entry.OnlySummary() {
			continue
		}
		if !request.Whole {
			entry = protocol.MemoryEntry{Key: entry.Key, Input: entry.Input, Output: entry.Output}
		}
		through = cmp.Or(through, entry.Through)
		if before != "" {
			if entry.Key == before {
				before = ""
			}
			continue
		}
		if room -= entry.Size() + envelope; room < 0 {
			return entries, true, nil
		}
		if entries = append(entries, entry); len(entries) == request.Last {
			break
		}
	}
	return entries, false, nil
}

// sharedMemory is that of a thread which outlasts its runs. Its key in the memory's bucket lists the newest calls that
// have an entry. Each entry has a key below that one, and so has each page of older calls.
type sharedMemory struct {
	store                      *Store
	subject, thread, namespace string
	now                        schemas.Time
}

func (s *Store) shared(thread, namespace string) sharedMemory {
	subject := topology.Memory(s.ns, topology.MemoryKey(thread, "", namespace))
	return sharedMemory{store: s, subject: subject, thread: threadHash(thread), namespace: namespace}
}

func threadHash(thread string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(thread)))[:32] }

// memoryValue is the list, one of its pages, or an entry.
type memoryValue struct {
	V         int          `json:"v"`
	Calls     []string     `json:"calls,omitempty"`     // their idempotency keys, oldest first
	Thread    string       `json:"thread,omitempty"`    // a hash of its name, in a list
	Namespace string       `json:"namespace,omitempty"` // in a list
	Time      schemas.Time `json:"time,omitempty"`
	// Paged counts the calls that have moved from a list to its pages, and Forgotten the oldest of those, which are gone.
	Paged     int `json:"paged,omitempty"`
	Forgotten int `json:"forgotten,omitempty"`

	Input   string `json:"input,omitempty"`
	Output  string `json:"output,omitempty"`
	Tools   string `json:"tools,omitempty"`
	Files   string `json:"files,omitempty"`
	Summary string `json:"summary,omitempty"`
	Through string `json:"through,omitempty"`
}

func (v *memoryValue) entry(key string, time schemas.Time) dated {
	return dated{protocol.MemoryEntry{Key: key, Input: v.Input, Output: v.Output, Tools: v.Tools, Files: v.Files, Summary: v.Summary, Through: v.Through}, time}
}

// pageCalls is how many calls a page lists. A page never changes, so an old thread writes no more than a young one.
const pageCalls = 32

// sharedOf returns a named thread's memories that may have entries, by subject. Format 1 does not say whose a
// list is, so for those it takes the namespaces to look in.
func (s *Store) sharedOf(ctx context.Context, thread string, namespaces []string) (map[string]sharedMemory, error) {
	known := map[string]sharedMemory{}
	for _, namespace := range namespaces {
		m := s.shared(thread, namespace)
		known[m.subject] = m
	}
	for seq := uint64(1); ; {
		m, err := s.Memory.Get(ctx, streams.Query{Seq: seq, NextFor: topology.Memory(s.ns, topology.MemoryFamily(thread, "")+".*")})
		if err != nil || m.Seq == 0 {
			return known, err
		}
		var list memoryValue
		seq = m.Seq + 1
		if _, named := known[m.Subject]; !named && codec.Unpack(m.Data, &list) == nil && list.Thread == threadHash(thread) {
			known[m.Subject] = sharedMemory{store: s, subject: m.Subject, namespace: list.Namespace}
		}
	}
}

// ForgetThread removes a named thread's memory. Namespaces are those to look in for that of format 1.
func (s *Store) ForgetThread(ctx context.Context, thread string, namespaces []string) error {
	known, err := s.sharedOf(ctx, thread, namespaces)
	if err != nil {
		return err
	}
	for _, subject := range slices.Sorted(maps.Keys(known)) {
		if err := purgeAll(ctx, s.Memory, subject+".*"); err != nil { // before the list, by which they are found
			return err
		}
		if err := purgeAll(ctx, s.Memory, subject); err != nil {
			return err
		}
	}
	return nil
}

// ForgetCall removes one call's entries from the threads named after a root run that has no life. Those
// may hold the entries of other runs too.
func (s *Store) ForgetCall(ctx context.Context, root, key string) error {
	return purgeAll(ctx, s.Memory, topology.Memory(s.ns, topology.MemoryFamily(root, "")+".*."+key))
}

func (m sharedMemory) Remember(ctx context.Context, entry protocol.MemoryEntry) error {
	// The entry comes first, so that whatever is listed can be read.
	value := memoryValue{Input: entry.Input, Output: entry.Output, Tools: entry.Tools, Files: entry.Files, Summary: entry.Summary, Through: entry.Through, Time: m.now}
	err := m.put(ctx, streams.Write{Subject: m.entry(entry.Key), Compare: true}, value)
	replaces := errors.Is(err, streams.ErrConflict)
	if replaces {
		err = m.put(ctx, streams.Write{Subject: m.entry(entry.Key)}, value)
	}
	if err != nil {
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
	if replaces {
		for key, err := range m.listed(ctx, list) {
			if err != nil || key == entry.Key {
				return err
			}
		}
	}
	if err := m.makeRoom(ctx, &list); err != nil {
		return err
	}
	list.Calls, list.Thread, list.Namespace = append(list.Calls, entry.Key), m.thread, m.namespace
	list.Time = m.now
	return m.put(ctx, streams.Write{Subject: m.subject, Compare: true, Last: seq}, list)
}

// makeRoom moves a list's full pages out, and forgets the oldest entry of a full memory. Both are safe to repeat.
func (m sharedMemory) makeRoom(ctx context.Context, list *memoryValue) error {
	for ; len(list.Calls) >= pageCalls; list.Calls, list.Paged = list.Calls[pageCalls:], list.Paged+pageCalls {
		if err := m.put(ctx, streams.Write{Subject: m.page(list.Paged)}, memoryValue{Calls: list.Calls[:pageCalls], Time: m.now}); err != nil {
			return err
		}
	}
	if list.Paged-list.Forgotten+len(list.Calls) < schemas.MaxMemoryEntries {
		return nil
	}
	oldest, err := m.oldest(ctx, *list)
	if oldest != "" {
		err = purgeAll(ctx, m.store.Memory, m.entry(oldest))
	}
	if list.Forgotten++; err == nil && list.Forgotten%pageCalls == 0 {
		err = purgeAll(ctx, m.store.Memory, m.page(list.Forgotten-1))
	}
	return err
}

// oldest returns the key of a list's oldest call, or none if that is on its way out.
func (m sharedMemory) oldest(ctx context.Context, list memoryValue) (_ string, err error) {
	at := list.Forgotten % pageCalls
	if list.Paged > list.Forgotten {
		list, _, err = m.get(ctx, m.page(list.Forgotten))
	}
	if err != nil || at >= len(list.Calls) {
		return "", err
	}
	return list.Calls[at], nil
}

// listed yields the keys of a list's calls, newest first.
func (m sharedMemory) listed(ctx context.Context, list memoryValue) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for calls, first := list.Calls, list.Paged; ; first -= pageCalls {
			for i, key := range slices.Backward(calls) {
				if first+i < list.Forgotten || !yield(key, nil) {
					return
				}
			}
			if first <= list.Forgotten {
				return
			}
			page, _, err := m.get(ctx, m.page(first-1))
			if err != nil {
				yield("", err)
				return
			}
			calls = page.Calls
		}
	}
}

func (m sharedMemory) Entries(ctx context.Context) iter.Seq2[protocol.MemoryEntry, error] {
	return undated(m.dated(ctx))
}

func (m sharedMemory) dated(ctx context.Context) iter.Seq2[dated, error] {
	return func(yield func(dated, error) bool) {
		list, _, err := m.get(ctx, m.subject)
		if err != nil {
			yield(dated{}, err)
			return
		}
		for key, err := range m.listed(ctx, list) {
			var value memoryValue
			var seq uint64
			if err == nil {
				value, seq, err = m.get(ctx, m.entry(key))
			}
			if seq == 0 && err == nil { // it is the oldest, and on its way out
				continue
			}
			if !yield(value.entry(key, value.Time), err) {
				return
			}
		}
	}
}

func (m sharedMemory) entry(key string) string { return m.subject + "." + key }

// page is the subject of the one that lists a thread's nth call. No call has such a key.
func (m sharedMemory) page(n int) string { return m.entry("page-" + strconv.Itoa(n/pageCalls)) }

func (m sharedMemory) get(ctx context.Context, subject string) (value memoryValue, seq uint64, err error) {
	stored, err := m.store.Memory.Get(ctx, streams.Query{LastFor: subject})
	if err != nil || len(stored.Data) == 0 {
		return value, stored.Seq, err
	}
	if err = codec.Unpack(stored.Data, &value); err != nil || value.V < 1 || value.V > schemas.Version {
		err = errors.Join(fmt.Errorf("%w: %s is not memory of version 1 to %d", streams.ErrIncompatible, subject, schemas.Version), err)
	}
	value.Time = cmp.Or(value.Time, stored.Time) // format 1 has none
	return value, stored.Seq, err
}

func (m sharedMemory) put(ctx context.Context, w streams.Write, value memoryValue) error {
	value.V = schemas.Version
	w.Data = codec.Pack(&value)
	_, err := Append(ctx, m.store.Memory, w)
	return err
}
