package purge

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/coordinator/internal/outbox"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// longestStay is how long a purged tree may stay in the bucket, where trimming it may cost many copies.
	longestStay = 30 * time.Minute
	marksAtOnce = 50_000
)

// erase removes all that is stored of the marked trees that have left the bucket. A mark is in the last of its
// tree's segments, and so goes last: whoever leads next goes on with what a crash has left.
func (p *Purges) erase(ctx context.Context) error {
	if err := p.erasing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.erasing.Release(1)
	parts := &p.parts
	for {
		marks, err := parts.Store.Index.Marks(ctx, parts.Log.First(), marksAtOnce)
		if err != nil {
			return err
		}
		if marks != nil {
			err = parts.Upkeep.Do(parts.Term, func() error { return p.eraseTrees(marks) })
		}
		if err != nil || len(marks) < marksAtOnce {
			return cmp.Or(err, p.urge(ctx))
		}
	}
}

// urge has the marks trimmed out of the bucket, if one is old or the room that they hold is needed.
func (p *Purges) urge(ctx context.Context) error {
	parts := &p.parts
	oldest, err := parts.Store.Index.Marks(ctx, math.MaxInt64, 1)
	if oldest == nil {
		return err
	}
	urgent := parts.Clock.Now().Sub(oldest[0].Purged) > longestStay
	for _, stream := range []streams.Stream{parts.Store.Values, parts.Store.Archive, parts.Store.Outbox} {
		state, _ := stream.State(ctx) // the next round asks again
		urgent = urgent || state.Limit > 0 && int64(state.Bytes) > state.Limit/2
	}
	if urgent {
		parts.Archiver.Urge(parts.Store.Index.Place().Through)
	}
	return nil
}

func (p *Purges) eraseTrees(marks []index.Mark) error {
	parts := &p.parts
	if err := parts.Triggers.Erase(parts.Term, marks); err != nil { // first, since a message may yet become a refusal
		return err
	}
	if err := errors.Join(p.eraseEvents(marks), p.eraseRefusals(marks), p.eraseValues(marks)); err != nil {
		return err
	}
	var seqs []uint64
	through := make(map[string]uint64, len(marks))
	for _, m := range marks {
		seqs, through[m.Root] = append(append(seqs, m.Places...), m.Seq), m.Seq
	}
	return parts.Archiver.Erase(seqs, func(e *stored.Entry) (bool, error) {
		if e.Seq > through[e.Root()] {
			return true, nil
		}
		return false, p.forgetCalls(e)
	})
}

// requestsAtOnce is how many trees or uploads are erased at a time.
const requestsAtOnce = 16

func (p *Purges) eraseValues(marks []index.Mark) error {
	s, term := p.parts.Store, p.parts.Term
	uploads := make([][]store.Holding, len(marks))
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for i, m := range marks {
		for _, id := range m.Uploads {
			uploads[i] = append(uploads[i], store.Holding{Root: m.Root, Upload: id})
		}
		group.Go(func() error {
			err := s.Erase(term, store.Holding{Root: m.Root, Life: m.Life}, math.MaxInt64)
			if err != nil || m.Expired { // which nobody waits for: the sweep and the workers see to the rest
				return err
			}
			for _, run := range append(m.Children, m.Root) {
				if err := s.EraseSummons(term, run, m.Purged); err != nil {
					return err
				}
			}
			declined, err := s.Declined(term, m.Root)
			uploads[i] = append(uploads[i], declined...)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return p.eraseUploads(slices.Concat(uploads...), math.MaxInt64)
}

// eraseUploads leaves those that a kept run has taken, or is taking.
func (p *Purges) eraseUploads(uploads []store.Holding, storedBy schemas.Time) error {
	const heldAtOnce = 1000
	slices.SortFunc(uploads, func(a, b store.Holding) int { return cmp.Compare(a.Root, b.Root) }) // the order of locking
	for some := range slices.Chunk(uploads, heldAtOnce) {
		if err := p.eraseHeld(some, storedBy); err != nil {
			return err
		}
	}
	return nil
}

func (p *Purges) eraseHeld(uploads []store.Holding, storedBy schemas.Time) error {
	s, term := p.parts.Store, p.parts.Term
	for _, u := range slices.CompactFunc(slices.Clone(uploads), func(a, b store.Holding) bool { return a.Root == b.Root }) {
		if err := s.Uploads.Acquire(term, u.Root, 1); err != nil {
			return err
		}
		defer s.Uploads.Release(u.Root, 1)
	}
	if err := p.parts.Archiver.Sync(term); err != nil {
		return err
	}
	var erased atomic.Bool
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for _, u := range uploads {
		group.Go(func() error {
			if taken, err := s.Index.Taken(term, u.Root, u.Upload); err != nil || taken {
				return err
			}
			erased.Store(true)
			return s.Erase(term, u, storedBy)
		})
	}
	err := group.Wait()
	if erased.Load() {
		s.DropCache()
	}
	return err
}

func (p *Purges) eraseRefusals(marks []index.Mark) error {
	parts := &p.parts
	if err := parts.Refusals.Read(parts.Term, &p.refused); err != nil {
		return err
	}
	for _, m := range marks {
		for _, run := range append(m.Children, m.Root) {
			if err := parts.Refusals.Erase(parts.Term, &p.refused, run, m.Purged); err != nil {
				return err
			}
		}
	}
	return nil
}

// eraseEvents reads the outbox once, from when the first of the trees began until it has passed the last.
func (p *Purges) eraseEvents(marks []index.Mark) error {
	trees, since, through := map[string][]index.Mark{}, schemas.Time(math.MaxInt64), uint64(0)
	children := map[string]bool{} // whose ids no other life has, and whose times may be before the root's, if the clock went back
	for _, m := range marks {
		if !m.Expired {
			for _, child := range m.Children {
				children[child] = true
			}
			trees[m.Root], since, through = append(trees[m.Root], m), min(since, m.Started), max(through, cmp.Or(m.Last, m.Seq))
		}
	}
	if len(trees) == 0 {
		return nil
	}
	parts := &p.parts
	return outbox.Erase(parts.Term, parts.Store, parts.Clock.Real(since), through, func(e *schemas.Event) bool {
		return children[e.Run] || slices.ContainsFunc(trees[cmp.Or(e.Root, e.Run)], func(m index.Mark) bool { return e.Time >= m.Started && e.Time <= m.Purged })
	})
}

// forgetCalls removes what the calls of a revision have left in the memory of threads named after their root. Only a
// tree that began in format 1 has any there, beside the entries of other runs.
func (p *Purges) forgetCalls(e *stored.Entry) error {
	if head, headed := stored.ParseHead(e.Head); !e.IsRecord() || head.Life != "" || headed && head.Summons == 0 {
		return nil
	}
	record, _ := stored.Decode(e.Key, e.Data)
	if record == nil || record.Life != "" {
		return nil
	}
	parts := &p.parts
	reading, err := reducer.Read(parts.Env, record)
	for i := 0; err == nil && i < len(record.Calls); i++ {
		s := reading.SummonOf(record.Token(&record.Calls[i]))
		if s != nil && (s.Thread != record.Thread || record.Parent != nil && strings.HasPrefix(s.Thread, record.Root()+"/")) {
			err = parts.Store.ForgetCall(parts.Term, record.Root(), s.Key)
		}
	}
	if errors.Is(err, reducer.ErrNoMachine) {
		return nil
	}
	return err
}
