package local

import (
	"context"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// Watcher gets each event of a run and its descendants, from the first, and their tokens.
type Watcher interface {
	See(schemas.Event)
	Hear(schemas.Token)
}

// Drive serves the run's agents and supplies its fields until it ends, or until nothing in this
// process can move it. No command is left running when it returns. The watcher may be nil. What jsonl
// programs print goes where [host.WithEcho] says.
func (r *Run) Drive(ctx context.Context, supply *Supply, watcher Watcher) (*schemas.Run, error) {
	group, ctx := errgroup.WithContext(ctx)
	working, stop := context.WithCancel(ctx)
	defer stop()
	following, stopFollowing := context.WithCancel(ctx)
	defer stopFollowing()
	if watcher != nil { // before any agent can stream
		updates, err := r.Client.FollowTokens(following, r.ID)
		if err != nil {
			return nil, err
		}
		group.Go(func() error { return watch(following, updates, watcher) })
	}
	serving := make(chan struct{}) // until then, the mesh takes every agent for unserved
	group.Go(func() error {
		config := stageworker.Config{Concurrency: r.job.Concurrency, Log: r.job.Log}
		return r.job.Handlers.Serve(agents.Stop{Drain: working, Abort: working}, r.mesh.Conn(), r.job.App, config, func() { close(serving) })
	})
	var run *schemas.Run
	group.Go(func() (err error) {
		defer stop()
		select {
		case <-serving:
		case <-ctx.Done():
			return ctx.Err()
		}
		if run, err = r.advance(ctx, supply); err == nil && !run.Status.Ended() {
			stopFollowing()
		}
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return run, nil
}

func watch(ctx context.Context, updates iter.Seq2[client.Update, error], watcher Watcher) error {
	for u, err := range updates {
		switch {
		case u.Token != nil: // a parked run's last words are shown too
			watcher.Hear(*u.Token)
		case ctx.Err() != nil:
			return nil
		case err != nil:
			return err
		default:
			watcher.See(*u.Event)
		}
	}
	return nil
}

func (r *Run) advance(ctx context.Context, supply *Supply) (*schemas.Run, error) {
	if err := supply.giveEvents(ctx, r); err != nil {
		return nil, err
	}
	for {
		run, err := r.Client.Until(ctx, r.ID, func(run *schemas.Run) bool {
			return supply.has(run) || run.Rest == schemas.RestParked || run.Rest == schemas.RestUnserved
		})
		if err != nil || run.Status.Ended() {
			return run, err
		}
		if !supply.has(run) {
			run.Status = schemas.StatusWaiting // a call that nobody here serves is not running
			return run, nil
		}
		if err := supply.give(ctx, r, run); err != nil {
			return nil, err
		}
	}
}
