// Package purge removes what is no longer to be kept. A purge itself is only a mark in place of a root's record,
// which hides the tree. This package has retention make such marks, erases what is stored of the marked trees, and
// sweeps up the values that belong to no run.
package purge

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/archiver"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/coordinator/internal/inbox"
	"github.com/stagebell/stagebell/coordinator/internal/refusals"
	"github.com/stagebell/stagebell/coordinator/internal/triggers"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/task"
)

// Parts is what the purges work with.
type Parts struct {
	Term      *election.Term
	Clock     *clock.Clock
	Store     *store.Store
	Log       *store.Log
	Upkeep    *store.Upkeep
	Archiver  *archiver.Archiver
	Admission *admission.Admission
	Inbox     *inbox.Inbox
	Triggers  *triggers.Triggers
	Refusals  *refusals.Refusals
	Env       reducer.Env
	// Roll returns how the other coordinators stand.
	Roll func(context.Context) ([]election.Standing, error)
}

// Purges is one term's. It is safe for concurrent use.
type Purges struct {
	parts Parts
	// Each is held for one round of its kind.
	expiring, erasing, sweeping *semaphore.Weighted
	refused                     refusals.ByRun
}

const (
	expireEvery = time.Second
	eraseEvery  = 5 * time.Second
	sweepEvery  = time.Minute
)

// Start has the purges work until the term ends.
func Start(parts Parts) *Purges {
	p := &Purges{parts: parts, expiring: semaphore.NewWeighted(1), erasing: semaphore.NewWeighted(1), sweeping: semaphore.NewWeighted(1)}
	every := func(pause time.Duration, what string, round func(context.Context) error) {
		parts.Term.Every(pause, func() {
			if !parts.Archiver.Ready() {
				return
			}
			if err := round(parts.Term); !errors.Is(err, store.ErrHeld) {
				parts.Term.Setback(err, what)
			}
		})
	}
	every(expireEvery, "purging what has expired", p.Expire)
	every(eraseEvery, "erasing what has been purged", p.erase)
	every(sweepEvery, "sweeping up uploads", p.sweep)
	return p
}

// Clear returns once no leader can take the starts of some ended runs again, or their triggers' answers. Their marks must wait for that.
func (p *Purges) Clear(ctx context.Context, runs ...string) error {
	ctx, release := p.parts.Term.Bind(ctx)
	defer release()
	if err := p.parts.Inbox.Clear(ctx); err != nil {
		return err
	}
	return p.parts.Triggers.Clear(ctx, runs)
}

// Expire purges the runs in the index whose retention is over.
func (p *Purges) Expire(ctx context.Context) error {
	const atOnce = 16_384
	if err := p.expiring.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.expiring.Release(1)
	for {
		runs, err := p.parts.Store.Index.Expired(ctx, p.parts.Clock.Now(), atOnce)
		if err != nil || runs == nil {
			return err
		}
		ids := make([]string, len(runs))
		for i, run := range runs {
			ids[i] = run.ID
		}
		if err := p.Clear(ctx, ids...); err != nil {
			return err
		}
		verdicts := make(chan engine.Verdict, len(runs))
		for _, run := range runs {
			purge := engine.Input{Message: reducer.Purge{Started: run.Started, Expired: true}}
			p.parts.Admission.Tend("retention", run.ID, purge, func(verdict engine.Verdict) { verdicts <- verdict })
		}
		purged := 0
		for range runs {
			select {
			case verdict := <-verdicts:
				if verdict.Outcome == reducer.Taken && verdict.Run.State == "" { // as a mark has none
					purged++
				}
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		// Until the index has the marks, it would name the same runs again.
		if err := p.parts.Archiver.Sync(ctx); err != nil || purged < atOnce {
			return err
		}
	}
}

// Wait returns once all that has been purged so far is in no stream, and in no running coordinator's index.
func (p *Purges) Wait(ctx context.Context) error {
	parts := &p.parts
	ctx, release := parts.Term.Bind(ctx)
	defer release()
	if err := parts.Archiver.Sync(ctx); err != nil {
		return err
	}
	last, err := parts.Store.Index.LastMark(ctx)
	for done := false; err == nil && !done; {
		if done, err = p.eraseThrough(ctx, last); errors.Is(err, store.ErrHeld) || err == nil && !done {
			err = task.Sleep(ctx, 20*time.Millisecond)
		}
	}
	if err != nil {
		return err
	}
	return p.awaitIndexes(ctx, parts.Store.Index.Place().Seq)
}

// eraseThrough erases what it can for now, and reports whether no mark up to a sequence is left.
func (p *Purges) eraseThrough(ctx context.Context, last uint64) (done bool, err error) {
	parts := &p.parts
	parts.Archiver.Urge(last)
	if err := p.erase(ctx); err != nil {
		return false, err
	}
	if marks, err := parts.Store.Index.Marks(ctx, last+1, 1); err != nil || marks != nil {
		return false, err
	}
	err = parts.Archiver.Tidy()
	return err == nil, err
}

func (p *Purges) awaitIndexes(ctx context.Context, seq uint64) error {
	for {
		if err := p.parts.Store.Index.Scrub(ctx); err != nil {
			return err
		}
		others, err := p.parts.Roll(ctx)
		behind := func(s election.Standing) bool { return s.Scrubbed < seq }
		if err != nil || p.parts.Store.Index.Scrubbed() >= seq && !slices.ContainsFunc(others, behind) {
			return err
		}
	}
}
