package client

import (
	"context"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// These calls cost the same however many runs there are, and however long or large.

// Peek is [Client.Show], but leaves large values in the run's Stored, for [Client.Load]. The run's
// input is there too, whatever its size, under the key "input", and until it completes its last output, under "last".
func (c *Client) Peek(ctx context.Context, id string) (*schemas.Run, error) {
	if err := apicall.CheckRun(id); err != nil {
		return nil, err
	}
	return apicall.Ask[schemas.Run](ctx, c.send, apicall.JSON(topology.APIShow, protocol.RunRequest{Run: id, Input: true, Last: true}))
}

// Load returns a value from a run's Stored.
func (c *Client) Load(ctx context.Context, run string, value schemas.Value) (any, error) {
	return refs.Load(value, c.loader(ctx, run))
}

// Recent returns the last of a run's own events, oldest first, without reading those before them.
func (c *Client) Recent(ctx context.Context, request schemas.RecentRequest) ([]schemas.Event, error) {
	events, err := apicall.Ask[[]schemas.Event](ctx, c.send, apicall.JSON(topology.APIRecent, request))
	if err != nil {
		return nil, err
	}
	return *events, nil
}

// Ask sends one request of the NATS API, such as "read.refused" for a single page, and decodes the reply.
func Ask[Reply any](ctx context.Context, c *Client, endpoint topology.Endpoint, request any) (*Reply, error) {
	return apicall.Ask[Reply](ctx, c.send, apicall.JSON(endpoint, request))
}
