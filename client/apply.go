package client

import (
	"context"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Apply makes definitions the newest of their names, all or nothing. Runs that have started keep
// the revisions that they have. Package machine makes sources from files.
func (c *Client) Apply(ctx context.Context, sources ...schemas.Source) ([]schemas.Applied, error) {
	ref, err := c.sender(ctx, "").packed(sources)
	if err != nil {
		return nil, err
	}
	body := schemas.ApplyRequest{SourcesRef: ref}
	if ref == nil {
		body.Sources = sources
	}
	applied, err := ask[[]schemas.Applied](ctx, c, jsonRequest(subjects.APIApply, body))
	if err != nil {
		return nil, err
	}
	return *applied, nil
}
