// Package store keeps runs: each run's record as the revisions of one key in a KV bucket, from which older ones move
// to the archive, and large values by reference in a stream. Its readers cannot tell where a run is.
package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/cache"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

// Store is one namespace's runs. It is safe for concurrent use.
type Store struct {
	*streams.Streams
	Archive *archive.Archive
	// Index must be set before a run is read. Making or loading a backup needs none.
	Index *index.Index
	// Uploads is held, by the root's id, while a caller's uploads are taken or erased.
	Uploads *task.Shares
	// Watcher, if set, shares the watch of each term.
	Watcher Watcher

	ns      subjects.Namespace
	records string // begins the subject of each key of the bucket
	values  *group
	cache   *cache.Cache // by subject
	threads *task.Shares
	whole   atomic.Int64            // when the archive was made, once it has been found to lack nothing
	lengths *lru.Cache[string, int] // the least that some journals of memory have
}

// New returns a store that works until tasks end. Writes that are under way then have an unknown outcome.
func New(tasks *task.Group, opened *streams.Streams, ns subjects.Namespace) *Store {
	lengths, _ := lru.New[string, int](10_000) // it fails only for a size below 1
	return &Store{
		Streams: opened, Archive: archive.New(opened.Archive, ns), Uploads: task.NewShares(1),
		ns: ns, records: topology.Record(ns, ""), values: newGroup(tasks, opened.Values), cache: cache.New(cacheBytes), threads: task.NewShares(1), lengths: lengths,
	}
}

// Prepare checks the store's format, and makes any stream that is missing.
func (s *Store) Prepare(ctx context.Context) error {
	format, revision, err := s.format(ctx)
	if err != nil && !errors.Is(err, streams.ErrNoStream) {
		return err
	}
	if err := s.Meta.Ensure(ctx); err != nil {
		return err
	}
	// An older store is marked as one of this release's, which an older release then refuses.
	if present := strconv.Itoa(stored.Format); string(format) != present {
		if _, err := s.PutMeta(ctx, formatKey, []byte(present), revision); err != nil {
			return err
		}
		if format != nil {
			s.Logger().Info().Bytes("from", format).Str("to", present).Msg("migrated the store's format, so older releases can no longer open it")
		}
	}
	for _, stream := range []streams.Inbox{s.Runs, s.Archive, s.Values, s.Memory, s.Catalog, s.Inbox, s.Outbox, s.Refused, s.Queue} {
		if err := stream.Ensure(ctx); err != nil {
			return err
		}
	}
	return nil
}

const formatKey = "format"

// PausedKey is the key of the mesh's own that names what is paused.
const PausedKey = "paused"

func (s *Store) format(ctx context.Context) (format []byte, revision uint64, err error) {
	format, revision, err = s.GetMeta(ctx, formatKey)
	if err == nil && format != nil {
		err = CheckFormat(string(format))
	}
	return format, revision, err
}

// CheckFormat refuses a store that is too new, and changes nothing.
func (s *Store) CheckFormat(ctx context.Context) error {
	_, _, err := s.format(ctx)
	return err
}

// CheckFormat refuses a stored format, given as its number, that this release does not know.
func CheckFormat(format string) error {
	if n, err := strconv.Atoi(format); err != nil || n > stored.Format {
		return fmt.Errorf("%w: the store has format %q, and this release reads up to %d: use a newer stagebell",
			streams.ErrIncompatible, codec.Cut(format, 20), stored.Format)
	}
	return nil
}

// GetMeta returns one of the mesh's own keys, which is nil if it is not there, and its revision.
func (s *Store) GetMeta(ctx context.Context, key string) (value []byte, revision uint64, err error) {
	m, err := s.Meta.Get(ctx, streams.Query{LastFor: topology.Meta(s.ns, key)})
	if len(m.Data) == 0 { // the bucket's mark for a deleted key too
		return nil, m.Seq, err
	}
	return m.Data, m.Seq, err
}

// PutMeta stores such a key if it is still at a revision, and returns the new one.
func (s *Store) PutMeta(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	return Append(ctx, s.Meta, streams.Write{Subject: topology.Meta(s.ns, key), Data: value, Compare: true, Last: revision})
}

// DeleteMeta removes such a key.
func (s *Store) DeleteMeta(ctx context.Context, key string) error {
	return s.Meta.Purge(ctx, topology.Meta(s.ns, key), 0)
}

// Append stores one write, and returns its sequence.
func Append(ctx context.Context, stream streams.Stream, w streams.Write) (uint64, error) {
	ack := stream.Append(ctx, []streams.Write{w})[0]
	return ack.Seq, ack.Err
}

// AppendAll stores any number of writes in order. It goes on to no further round after a failure.
func AppendAll(ctx context.Context, stream streams.Stream, writes []streams.Write) error {
	for len(writes) > 0 {
		n := roundOf(writes)
		for _, ack := range stream.Append(ctx, writes[:n]) {
			if ack.Err != nil {
				return ack.Err
			}
		}
		writes = writes[n:]
	}
	return nil
}

// roundOf returns how many of some writes one Append takes.
func roundOf(writes []streams.Write) (n int) {
	for size := 0; n < min(len(writes), streams.MaxWrites) && size < streams.MaxWriteBytes; n++ {
		size += len(writes[n].Data)
	}
	return n
}
