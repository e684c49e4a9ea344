package client

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Show returns a run as it stands, with every value but its blobs loaded.
func (c *Client) Show(ctx context.Context, id string) (*schemas.Run, error) {
	run, err := c.show(ctx, id)
	if err == nil {
		err = c.complete(ctx, run)
	}
	if err != nil {
		return nil, err
	}
	return run, nil
}

// show leaves large values unloaded.
func (c *Client) show(ctx context.Context, id string) (*schemas.Run, error) {
	return c.askRun(ctx, subjects.APIShow, id, 0)
}

func (c *Client) askRun(ctx context.Context, endpoint subjects.Endpoint, id string, hold time.Duration) (*schemas.Run, error) {
	if err := checkRun(id); err != nil {
		return nil, err
	}
	r := jsonRequest(endpoint, schemas.RunRequest{Run: id, WaitMS: int(hold.Milliseconds())})
	r.hold = hold
	return ask[schemas.Run](ctx, c, r)
}

// Cancel returns once the run's cancellation is on disk. Its compensations may still be running.
func (c *Client) Cancel(ctx context.Context, id string) error {
	_, err := c.askRun(ctx, subjects.APICancel, id, 0)
	return err
}

// Wait returns a run once it has ended. It goes on through outages of any length, until ctx ends.
func (c *Client) Wait(ctx context.Context, id string) (*schemas.Run, error) {
	for {
		run, err := c.askRun(ctx, subjects.APIWait, id, pollEvery)
		if err == nil && run.Status.Ended() {
			if err = c.complete(ctx, run); err == nil {
				return run, nil
			}
		}
		if err != nil && !hasCode(err, schemas.CodeUnavailable) {
			return nil, err
		}
	}
}

// Until returns a run once it has ended or holds returns true. It looks again whenever the run or
// a descendant has moved, so a state that is soon left may go unseen. The run that holds is shown
// lacks the values in its Stored; the one that is returned is whole. Like [Client.Wait], Until goes
// on through outages.
func (c *Client) Until(ctx context.Context, id string, holds func(*schemas.Run) bool) (*schemas.Run, error) {
	moved := make(chan struct{}, 1)
	var sub *nats.Subscription
	for {
		began := time.Now()
		run, err := c.show(ctx, id)
		took := min(time.Since(began), longestPause)
		if err == nil && (run.Status.Ended() || holds(run)) {
			if err = c.complete(ctx, run); err == nil {
				return run, nil
			}
		}
		switch {
		case hasCode(err, schemas.CodeUnavailable):
			continue
		case err != nil:
			return nil, err
		case sub == nil:
			if sub, err = c.signalMoves(cmp.Or(run.Root, id), moved); err != nil {
				return nil, err
			}
			defer sub.Unsubscribe() //nolint:errcheck // it fails only once the connection has closed
			continue                // the run may have moved before the subscription
		}
		// A busy run always has news: leave the coordinator most of its time for the run itself.
		if err := sleep(ctx, 3*took); err != nil {
			return nil, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-moved:
		case <-time.After(pollEvery):
		}
	}
}

func (c *Client) signalMoves(root string, moved chan<- struct{}) (*nats.Subscription, error) {
	return c.nc.Subscribe(c.ns.Event("*", "*", "*"), func(msg *nats.Msg) {
		var e struct{ Run, Root string }
		if json.Unmarshal(msg.Data, &e) == nil && cmp.Or(e.Root, e.Run) == root {
			select {
			case moved <- struct{}{}:
			default:
			}
		}
	})
}
