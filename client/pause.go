package client

import (
	"context"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
)

// Pause has an agent given no more calls, or a machine's new runs queued, until [Client.Resume]. What is under
// way goes on.
func (c *Client) Pause(ctx context.Context, name string) error {
	_, err := apicall.Ask[struct{}](ctx, c.send, apicall.JSON(topology.APIPause, protocol.PauseRequest{Name: name}))
	return err
}

// Resume ends a pause, if there is one.
func (c *Client) Resume(ctx context.Context, name string) error {
	_, err := apicall.Ask[struct{}](ctx, c.send, apicall.JSON(topology.APIResume, protocol.PauseRequest{Name: name}))
	return err
}
