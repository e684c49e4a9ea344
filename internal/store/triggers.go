package store

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/stagebell/stagebell/internal/streams"
)

// PrepareTriggers makes the streams that only a mesh with triggers has.
func (s *Store) PrepareTriggers(ctx context.Context) error {
	for _, stream := range []streams.Stream{s.Receipts, s.Choices, s.Early, s.Triggers} {
		if err := stream.Ensure(ctx); err != nil {
			return err
		}
	}
	return nil
}

// backUpTriggers takes the streams as they are being trimmed: what has left one is in the next.
func (s *Store) backUpTriggers(ctx context.Context, put func(*backupEntry) error) error {
	for i := triggerSection; i <= receiptSection; i++ {
		section := s.sections()[i]
		state, err := section.stream.State(ctx)
		if errors.Is(err, streams.ErrNoStream) || err == nil && state.Messages == 0 {
			continue
		} else if err != nil {
			return err
		}
		var failure error
		err = streams.Through(ctx, section.stream, streams.Cursor{}, state.Last, func(m *streams.Message) bool {
			failure = put(&backupEntry{Section: i, Key: strings.TrimPrefix(m.Subject, section.prefix), Data: m.Data})
			return failure == nil
		})
		if err := cmp.Or(err, failure); err != nil {
			return err
		}
	}
	return nil
}

// dropReceipts is for a restore, after which their effects are gone.
func (s *Store) dropReceipts(ctx context.Context) error {
	state, err := s.Receipts.State(ctx)
	if err == nil && state.Messages > 0 {
		err = s.Receipts.Reset(ctx, state.Last+1)
	}
	if errors.Is(err, streams.ErrNoStream) {
		return nil
	}
	return err
}

// restoreTriggers adds the backup's messages to the mesh's, which hooks may have acknowledged meanwhile. One that is there
// twice still takes effect once.
func (r *Restorer) restoreTriggers(ctx context.Context, s *Store) error {
	if !r.triggers {
		return nil
	}
	if err := s.PrepareTriggers(ctx); err != nil {
		return err
	}
	return r.load(ctx, func(entry *backupEntry) (w streams.Write, stream streams.Stream, _ error) {
		if entry.Section >= triggerSection {
			section := s.sections()[entry.Section]
			w, stream = streams.Write{Subject: section.prefix + entry.Key, Data: entry.Data}, section.stream
		}
		return w, stream, nil
	})
}
