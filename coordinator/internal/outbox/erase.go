package outbox

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

// Erase removes the stored events for which drop says so. It reads those from a time on, up to the last of a revision.
func Erase(ctx context.Context, s *store.Store, since schemas.Time, through uint64, drop func(*schemas.Event) bool) error {
	const skew = time.Minute // between the clocks of two nodes
	first, err := s.Outbox.Get(ctx, streams.Query{Since: max(since.Add(-skew), 1)})
	if err != nil || first.Seq == 0 {
		return err
	}
	state, errState := s.Outbox.State(ctx)
	bucket, errBucket := s.Runs.State(ctx)
	if err := cmp.Or(errState, errBucket); err != nil {
		return err
	}
	var seqs []uint64
	err = streams.Through(ctx, s.Outbox, streams.Cursor{From: first.Seq}, state.Last, func(m *streams.Message) bool {
		var e schemas.Event
		if json.Unmarshal(m.Data, &e) == nil && drop(&e) {
			seqs = append(seqs, m.Seq)
		}
		place := placeOf(m)
		return place.Stream != bucket.Created || place.Seq < through
	})
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(16)
	for _, seq := range seqs {
		group.Go(func() error { return s.Outbox.Delete(ctx, seq) })
	}
	return group.Wait()
}

func placeOf(m *streams.Message) (place stored.Place) {
	_ = json.Unmarshal([]byte(m.Header.Get(placeHeader)), &place) // most have none
	return place
}
