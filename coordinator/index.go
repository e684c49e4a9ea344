package coordinator

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

// keepIndex has the index follow the archive while the coordinator stands by, and returns what says how it stands.
func (c *Coordinator) keepIndex() func() election.Standing {
	const every = 500 * time.Millisecond
	x := c.store.Index
	var level atomic.Pointer[time.Time] // when it last was
	follow := func(ctx context.Context) (err error) {
		if c.term.Load() == nil {
			err = x.CatchUp(ctx)
		}
		if err == nil {
			level.Store(new(time.Now()))
		}
		return err
	}
	level.Store(new(time.Time))
	brief, cancel := context.WithTimeout(c.tasks, every/5) // most starts have little to catch up with
	defer cancel()
	_ = follow(brief) // the loop goes on with it
	c.tasks.Go(func() {
		for {
			if err := cmp.Or(follow(c.tasks), x.Scrub(c.tasks)); !errors.Is(err, streams.ErrNoStream) { // a restore makes it anew
				c.tasks.Setback(err, "keeping the index")
			}
			if task.Sleep(c.tasks, every) != nil {
				return
			}
		}
	})
	return func() election.Standing {
		return election.Standing{Behind: time.Since(*level.Load()) > 6*every, Scrubbed: x.Scrubbed()}
	}
}
