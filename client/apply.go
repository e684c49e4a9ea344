package client

import (
	"context"
	"time"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// checkPerByte is the time allowed for checking large sources, which a repeat would only check again.
const checkPerByte = 5 * time.Microsecond

// Apply makes definitions the newest of their names, all or nothing. Runs that have started keep
// the revisions that they have. Package machine makes sources from files. If a reply was lost and
// the request repeated, Changed is false for what the first try changed.
func (c *Client) Apply(ctx context.Context, sources ...schemas.Source) ([]schemas.Applied, error) {
	ref, err := c.sender(ctx, "").packed(sources)
	if err != nil {
		return nil, err
	}
	r := jsonRequest(topology.APIApply, protocol.ApplyRequest{Sources: sources})
	if ref != nil {
		r = jsonRequest(topology.APIApply, protocol.ApplyRequest{SourcesRef: ref})
		r.hold = time.Duration(ref.Size) * checkPerByte
	}
	applied, err := ask[[]schemas.Applied](ctx, c, r)
	if err != nil {
		return nil, err
	}
	return *applied, nil
}
