package batch

import (
	"context"
	"fmt"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// stalledAfter gives a worker that is starting the time to say so.
	stalledAfter = time.Second
	lookEvery    = 2 * time.Second
)

// carryOut fills in a row's result. Its own error ends the batch.
func (b *Batch) carryOut(ctx context.Context, r *row, started func(), result *Result) error {
	if started != nil {
		defer started()
	}
	for {
		err := b.try(ctx, r, started, result)
		switch code := schemas.CodeOf(err); {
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

// try calls started, if that is set, once the row's run is on disk.
func (b *Batch) try(ctx context.Context, r *row, started func(), result *Result) error {
	start := r.start
	run, err := b.Client.Show(ctx, start.ID)
	switch {
	case schemas.CodeOf(err) == schemas.CodeNotFound:
		var done func()
		start, done, err = r.opened()
		defer done()
		if err != nil {
			return err
		}
	case err != nil:
		return err
	case run.Status == schemas.StatusFailed && b.Retry:
		err = b.Client.Retry(ctx, client.Retry{Run: start.ID})
		if schemas.CodeOf(err) == schemas.CodeRefused {
			result.Run, result.Earlier = run, true
		}
		if err != nil {
			return err
		}
	case run.Status.Ended():
		result.Run, result.Earlier = run, true
		return nil
	}
	start.Batch = b.share
	if started != nil {
		if run == nil {
			if _, err := b.Client.Start(ctx, start); err != nil {
				return err
			}
		}
		started()
	}
	result.Run, err = b.follow(ctx, start, run != nil || started != nil)
	return err
}

// follow returns a run once it has ended or parked.
func (b *Batch) follow(ctx context.Context, start client.Start, exists bool) (*schemas.Run, error) {
	following, stop := context.WithCancel(ctx)
	defer stop()
	defer time.AfterFunc(stalledAfter, func() { b.explainDelay(following, start.ID) }).Stop()
	switch {
	case !exists:
		start.UntilParked = !b.Wait
		return b.Client.Run(ctx, start)
	case b.Wait: // it may have another revision than the one that the row was read by, so it is not started again
		return b.Client.Wait(ctx, start.ID)
	}
	return b.Client.WaitParked(ctx, start.ID)
}

// explainDelay says what a run waits for, until ctx ends.
func (b *Batch) explainDelay(ctx context.Context, id string) {
	for err := error(nil); err == nil; err = task.Sleep(ctx, lookEvery) {
		switch run, err := b.Client.Show(ctx, id); {
		case ctx.Err() != nil:
		case err == nil:
			b.explain(run)
		case schemas.CodeOf(err) == schemas.CodeUnavailable:
			b.Stalled(err.Error())
		}
	}
}

// explain words each cause alike for every row, so that it can be said once.
func (b *Batch) explain(run *schemas.Run) {
	for _, w := range run.Waiting {
		switch {
		case w.Unserved:
			b.Stalled(fmt.Sprintf("no worker serves agent %s: start one with `stagebell worker`", w.Agent))
		case w.Delay == schemas.DelayPause:
			b.Stalled(fmt.Sprintf("agent %[1]s is paused: `stagebell resume %[1]s` ends that", w.Agent))
		case w.From != schemas.FromAgent && !w.Optional:
			b.Stalled(fmt.Sprintf("field %s needs an answer: `stagebell list --status waiting` has the runs", w.Field))
		}
	}
	switch {
	case run.Delay == schemas.DelayPause:
		b.Stalled(fmt.Sprintf("%[1]s is paused: `stagebell resume %[1]s` ends that", run.Machine))
	case run.Delay == schemas.DelayKey:
		b.Stalled("rows are queued for their keys, by policy.concurrency: `stagebell show` names the run that has one")
	case run.Status == schemas.StatusWaiting && len(run.Waiting) == 0:
		b.Stalled("a timer runs in state " + run.State)
	}
}
