package local

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/internal/agents"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// Drive serves the run's agents and supplies its fields until it ends, or until nothing in this
// process can move it. No command is left running when it returns. See, unless it is nil, gets each
// event of the run and its descendants, from the first.
func (r *Run) Drive(ctx context.Context, supply *Supply, see func(schemas.Event)) (*schemas.Run, error) {
	group, ctx := errgroup.WithContext(ctx)
	working, stop := context.WithCancel(ctx)
	defer stop()
	following, stopFollowing := context.WithCancel(ctx)
	defer stopFollowing()
	group.Go(func() error {
		config := stageworker.Config{Concurrency: r.job.Concurrency, Log: r.job.Log}
		return r.job.Handlers.Serve(agents.Stop{Drain: working, Abort: working}, r.mesh.Conn(), config, func() {})
	})
	if see != nil {
		group.Go(func() error { return r.follow(following, see) })
	}
	var run *schemas.Run
	group.Go(func() (err error) {
		defer stop()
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

func (r *Run) follow(ctx context.Context, see func(schemas.Event)) error {
	for e, err := range r.Client.Follow(ctx, r.ID) {
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			return err
		}
		see(e)
	}
	return nil
}

func (r *Run) advance(ctx context.Context, supply *Supply) (*schemas.Run, error) {
	if err := supply.giveEvents(ctx, r); err != nil {
		return nil, err
	}
	for {
		parked := false
		run, err := r.Client.Until(ctx, r.ID, func(run *schemas.Run) bool {
			if supply.has(run) {
				return true
			}
			parked = r.parked(ctx, run, supply)
			return parked
		})
		if err != nil || parked || run.Status.Ended() {
			return run, err
		}
		if err := supply.give(ctx, r, run); err != nil {
			return nil, err
		}
	}
}
