package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// A run's end is told at once. These pace the looks at one that may have parked.
	firstLook = 50 * time.Millisecond
	lastLook  = 2 * time.Second
	// stalledAfter gives a worker that is starting the time to say so.
	stalledAfter = time.Second
	// horizon is how soon a parked run's timer must be due to be worth waiting for.
	horizon = time.Minute
)

// carryOut fills in a row's result. Its own error ends the batch.
func (b *Batch) carryOut(ctx context.Context, start client.Start, result *Result) error {
	for {
		err := b.try(ctx, start, result)
		switch code := codeOf(err); {
		case ctx.Err() != nil && err != nil:
			return ctx.Err()
		case code == schemas.CodeUnavailable:
			b.Stalled(err.Error())
		case code != "":
			result.Fault = err
			return nil
		default:
			return err
		}
	}
}

func (b *Batch) try(ctx context.Context, start client.Start, result *Result) error {
	run, err := b.Client.Show(ctx, start.ID)
	switch {
	case codeOf(err) == schemas.CodeNotFound:
	case err != nil:
		return err
	case run.Status == schemas.StatusFailed && b.Retry:
		err = b.Client.Retry(ctx, client.Retry{Run: start.ID})
		if codeOf(err) == schemas.CodeRefused {
			result.Run, result.Earlier = run, true
		}
		if err != nil {
			return err
		}
	case run.Status.Ended():
		result.Run, result.Earlier = run, true
		return nil
	}
	result.Run, err = b.follow(ctx, start, run != nil)
	return err
}

// follow returns a run once it has ended or parked. [client.Client.Until] would have every row of the
// window read every event of the mesh.
func (b *Batch) follow(ctx context.Context, start client.Start, exists bool) (*schemas.Run, error) {
	following, stop := context.WithCancel(ctx)
	defer stop()
	parked := make(chan *schemas.Run, 1)
	watcher := time.AfterFunc(firstLook, func() {
		parked <- b.untilParked(following, start.ID)
		stop()
	})
	var run *schemas.Run
	var err error
	if exists { // it may have another revision than the one that the row was read by
		run, err = b.Client.Wait(following, start.ID)
	} else {
		run, err = b.Client.Run(following, start)
	}
	if stop(); !watcher.Stop() {
		if seen := <-parked; seen != nil && err != nil {
			return seen, nil
		}
	}
	return run, err
}

// untilParked returns nil if ctx ends first.
func (b *Batch) untilParked(ctx context.Context, id string) *schemas.Run {
	var before *schemas.Run
	for began, pause := time.Now(), firstLook; ; pause = min(2*pause, lastLook) {
		run, err := b.Client.Show(ctx, id)
		switch {
		case codeOf(err) == schemas.CodeUnavailable:
			b.Stalled(err.Error())
		case err != nil:
		case !b.Wait && isParked(run):
			// A tree is not read at one instant: a result may be on its way from a child to its parent.
			inChild := slices.ContainsFunc(run.Waiting, func(w schemas.Waiting) bool { return w.Run != id })
			if !inChild || before != nil && isParked(before) && before.Updated == run.Updated {
				return run
			}
		case time.Since(began) >= stalledAfter:
			b.explain(run)
		}
		before = run
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

func isParked(run *schemas.Run) bool {
	timerSoon := run.Due != 0 && time.Until(run.Due.Std()) <= horizon
	return run.Status == schemas.StatusWaiting && len(run.Waiting) > 0 && !timerSoon
}

// explain words each cause alike for every row, so that it can be said once.
func (b *Batch) explain(run *schemas.Run) {
	for _, w := range run.Waiting {
		if w.Unserved {
			b.Stalled(fmt.Sprintf("no worker serves agent %s: start one with `stagebell worker`", w.Agent))
		} else if w.From != schemas.FromAgent && !w.Optional {
			b.Stalled(fmt.Sprintf("field %s needs an answer: `stagebell list --status waiting` has the runs", w.Field))
		}
	}
	if run.Status == schemas.StatusWaiting && len(run.Waiting) == 0 {
		b.Stalled("a timer runs in state " + run.State)
	}
}

func codeOf(err error) schemas.Code {
	if refusal, ok := errors.AsType[*schemas.APIError](err); ok {
		return refusal.Code
	}
	return ""
}
