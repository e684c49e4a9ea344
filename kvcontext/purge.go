package kvcontext

import (
	"context"

	"github.com/nats-io/nats.go/jetstream"
)

// PurgeRun removes a run's revisions up to a sequence. A later run with the same id is safe from it.
func (s *Store) PurgeRun(ctx context.Context, run string, through uint64) error {
	return s.purge(ctx, s.ns.RunStream(), s.ns.Record(run), through)
}

// PurgeValues removes all that is stored under a root run, the journals of its calls included.
func (s *Store) PurgeValues(ctx context.Context, root string) error {
	defer s.DropCache()
	return s.purgeAll(ctx, s.ns.ValueStream(), s.ns.Values(root))
}

// purgeAll looks first, since a purge holds the stream's lock and most runs have nothing to purge.
func (s *Store) purgeAll(ctx context.Context, stream, filter string) error {
	last, err := s.Read(ctx, stream, Query{LastFor: filter})
	if err != nil || last.Seq == 0 {
		return err
	}
	return s.purge(ctx, stream, filter, last.Seq)
}

func (s *Store) purge(ctx context.Context, name, filter string, through uint64) error {
	stream, err := s.js.Stream(ctx, name)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(filter), jetstream.WithPurgeSequence(through+1))
}

// DropCache forgets which values are stored. A new leader must, since another may have purged some.
func (s *Store) DropCache() {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.parts.Purge()
}
