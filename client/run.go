package client

import (
	"context"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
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
	return c.askRun(ctx, topology.APIShow, protocol.RunRequest{Run: id})
}

func (c *Client) askRun(ctx context.Context, endpoint topology.Endpoint, body protocol.RunRequest) (*schemas.Run, error) {
	if err := apicall.CheckRun(body.Run); err != nil {
		return nil, err
	}
	return apicall.Ask[schemas.Run](ctx, c.send, apicall.Run(endpoint, body))
}

// Cancel returns once the run's cancellation is on disk. Its compensations may still be running. It also
// undoes a run that is held.
func (c *Client) Cancel(ctx context.Context, id string) error {
	return c.cancel(ctx, protocol.CancelRequest{Run: id})
}

// CancelNoUndo is [Client.Cancel], but the run and its descendants undo nothing more, also if they have begun to.
// Each lists the rest in its error, as Uncompensated.
func (c *Client) CancelNoUndo(ctx context.Context, id string) error {
	return c.cancel(ctx, protocol.CancelRequest{Run: id, NoUndo: true})
}

func (c *Client) cancel(ctx context.Context, body protocol.CancelRequest) error {
	err := apicall.CheckRun(body.Run)
	if err == nil {
		_, err = c.send(ctx, apicall.JSON(topology.APICancel, &body))
	}
	return err
}

// Wait returns a run once it has ended. It goes on through outages of any length, until ctx ends.
func (c *Client) Wait(ctx context.Context, id string) (*schemas.Run, error) {
	return c.wait(ctx, id, "", nil)
}

// WaitParked is [Client.Wait], but also returns a run whose tree waits only for people and other systems,
// with no timer due within a minute.
func (c *Client) WaitParked(ctx context.Context, id string) (*schemas.Run, error) {
	return c.wait(ctx, id, protocol.UntilParked, func(run *schemas.Run) bool { return run.Rest == schemas.RestParked })
}

// Until returns a run once it has ended or holds returns true. It looks again whenever the run or
// a descendant has moved, so a state that is soon left may go unseen. Holds is given the run
// without the large values in its Stored; the run that is returned is whole. Like [Client.Wait], Until goes
// on through outages.
func (c *Client) Until(ctx context.Context, id string, holds func(*schemas.Run) bool) (*schemas.Run, error) {
	return c.wait(ctx, id, protocol.UntilChange, holds)
}

func (c *Client) wait(ctx context.Context, id string, until protocol.Until, holds func(*schemas.Run) bool) (*schemas.Run, error) {
	request := protocol.RunRequest{Run: id, WaitMS: int(apicall.Poll.Milliseconds()), Until: until}
	for {
		run, err := c.askRun(ctx, topology.APIWait, request)
		if err == nil {
			request.Seen, run.Seen = run.Seen, 0
		}
		if err == nil && (run.Status.Ended() || holds != nil && holds(run)) {
			if err = c.complete(ctx, run); err == nil {
				return run, nil
			}
		}
		if err != nil && schemas.CodeOf(err) != schemas.CodeUnavailable {
			return nil, err
		}
	}
}
