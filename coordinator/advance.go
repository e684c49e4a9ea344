package coordinator

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// skippedKey holds how much time a store has skipped. Its records have that time, so its next coordinator must too.
const skippedKey = "skipped"

type skipped struct {
	V  int           `json:"v"`
	By time.Duration `json:"by"`
}

// Advance lets time pass at once for the runs that this coordinator leads. It is for tests: see package mesh/meshtest.
func (c *Coordinator) Advance(ctx context.Context, d time.Duration) error {
	t := c.term.Load()
	if t == nil {
		return errors.New("the coordinator does not lead")
	}
	errSkip := t.timers.Skip(ctx, d, t.Runs.Busy)
	if err := errors.Join(errSkip, c.keepSkipped(t.Term)); err != nil {
		return err
	}
	if err := t.Archiver.Sync(ctx); err != nil {
		return err
	}
	return errors.Join(t.Purges.Expire(ctx), t.Purges.Sweep(ctx, d))
}

func (c *Coordinator) keepSkipped(ctx context.Context) error {
	return c.tasks.Persist(ctx, "storing the time", func() error {
		_, revision, err := c.store.GetMeta(ctx, skippedKey)
		if err == nil {
			_, err = c.store.PutMeta(ctx, skippedKey, []byte(schemas.JSON(skipped{schemas.Version, c.clock.Skipped()})), revision)
		}
		return err
	})
}

func (c *Coordinator) skipAgain(ctx context.Context) error {
	value, _, err := c.store.GetMeta(ctx, skippedKey)
	var earlier skipped
	if err == nil && json.Unmarshal(value, &earlier) == nil {
		c.clock.Skip(earlier.By)
	}
	return err
}
