package purge

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// sweepAfter is how long a value may wait for the start, answer or fork that it was stored for.
	sweepAfter  = time.Hour
	sweptKey    = "swept"
	sweptAtOnce = 10_000
)

func (p *Purges) sweep(ctx context.Context) error { return p.Sweep(ctx, 0) }

// Sweep looks at each stored value once, when it is old enough, and erases it if no run has it. It takes each to be
// older by some time that a test has skipped.
func (p *Purges) Sweep(ctx context.Context, skipped time.Duration) error {
	if err := p.sweeping.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.sweeping.Release(1)
	s := p.parts.Store
	for {
		value, revision, err := s.GetMeta(ctx, sweptKey)
		if err != nil {
			return err
		}
		state, err := s.Values.State(ctx)
		var place stored.Place
		if json.Unmarshal(value, &place) != nil || place.Stream != state.Created {
			place = stored.Place{Stream: state.Created}
		}
		if err != nil || state.Messages == 0 || place.Seq >= state.Last {
			return err
		}
		old := p.parts.Clock.Real(p.parts.Clock.Now()).Add(min(skipped-sweepAfter, 0))
		holdings, last, err := p.oldHoldings(ctx, place.Seq, state.Last, old)
		if err != nil || last == place.Seq {
			return err
		}
		if err := p.parts.Upkeep.Do(ctx, func() error { return p.eraseUnowned(ctx, holdings, old) }); err != nil {
			return err
		}
		place.Seq = last
		if _, err := s.PutMeta(ctx, sweptKey, []byte(schemas.JSON(place)), revision); err != nil {
			return err
		}
	}
}

// oldHoldings returns those of some messages after a sequence that were stored by a time, and the last of these.
func (p *Purges) oldHoldings(ctx context.Context, after, to uint64, by schemas.Time) (holdings []store.Holding, last uint64, err error) {
	s, seen := p.parts.Store, map[store.Holding]bool{}
	last = after
	err = streams.Through(ctx, s.Values, streams.Cursor{From: after + 1, HeadersOnly: true}, to, func(m *streams.Message) bool {
		if m.Time > by {
			return false
		}
		if h, ok := s.HoldingOf(m.Subject); ok && !seen[h] {
			holdings, seen[h] = append(holdings, h), true
		}
		last = m.Seq
		return len(holdings) < sweptAtOnce
	})
	return holdings, last, err
}

func (p *Purges) eraseUnowned(ctx context.Context, holdings []store.Holding, storedBy schemas.Time) error {
	s := p.parts.Store
	var uploads []store.Holding
	err := p.parts.Archiver.Sync(ctx)
	for i := 0; i < len(holdings) && err == nil; i++ {
		h := holdings[i]
		if h.Upload != "" {
			uploads = append(uploads, h)
			continue
		}
		var root *index.Run
		if root, err = s.Index.Find(ctx, h.Root); err == nil && (root == nil || root.Life != h.Life) {
			err = p.eraseTreeless(ctx, h, storedBy)
		}
	}
	if err != nil {
		return err
	}
	return p.eraseUploads(uploads, storedBy)
}

// Discard erases the values of a tree that will not start, unless a backup is being written. Else the sweep does.
func (p *Purges) Discard(tree stored.Tree) {
	parts := &p.parts
	_ = parts.Upkeep.Do(parts.Term, func() error {
		return parts.Store.Erase(parts.Term, store.Holding{Root: tree.Root, Life: tree.Life}, math.MaxInt64)
	})
}

// eraseTreeless spares the values of a key that is there, but cannot be read.
func (p *Purges) eraseTreeless(ctx context.Context, h store.Holding, storedBy schemas.Time) error {
	revision, err := p.parts.Store.InBucket(ctx, h.Root)
	if errors.Is(err, stored.ErrUnreadable) || revision.Record != nil && revision.Record.Life == h.Life {
		return nil
	}
	if err != nil {
		return err
	}
	return p.parts.Store.Erase(ctx, h, storedBy)
}
