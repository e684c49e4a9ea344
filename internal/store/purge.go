package store

import (
	"context"

	"github.com/stagebell/stagebell/kvcontext"
)

// PurgeRun removes a run's revisions up to a sequence. A later run with the same id is safe from it.
func (s *Store) PurgeRun(ctx context.Context, run string, through uint64) error {
	return s.Runs.Purge(ctx, s.ns.Record(run), through)
}

// PurgeValues removes all that is stored under a root run, the journals of its calls included.
func (s *Store) PurgeValues(ctx context.Context, root string) error {
	defer s.DropCache()
	return purgeAll(ctx, s.Values, s.ns.Value(root+".>"))
}

// purgeAll looks first, since a purge holds the stream's lock and most runs have nothing to purge.
func purgeAll(ctx context.Context, stream kvcontext.Inbox, filter string) error {
	last, err := stream.Get(ctx, kvcontext.Query{LastFor: filter})
	if err != nil || last.Seq == 0 {
		return err
	}
	return stream.Purge(ctx, filter, last.Seq)
}

// DropCache forgets which values are stored. A new leader must, since another may have purged some.
func (s *Store) DropCache() {
	s.cache.mu.Lock()
	defer s.cache.mu.Unlock()
	s.cache.parts.Purge()
}
