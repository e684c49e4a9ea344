package client

import (
	"context"
	"fmt"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Source returns a definition as the mesh stores it, for package machine to compile. With a run's
// Catalog it is the revision that the run has, and with 0 the newest.
func (c *Client) Source(ctx context.Context, name string, catalog uint64) (schemas.Source, error) {
	var source schemas.Source
	if err := checkMachine(name); err != nil {
		return source, err
	}
	request := apicall.JSON(topology.APIDefinitions, protocol.DefinitionsRequest{Name: name, Catalog: catalog})
	page, err := apicall.Ask[schemas.Page[schemas.Applied]](ctx, c.send, request)
	if err != nil {
		return source, err
	}
	if len(page.Items) != 1 {
		return source, fmt.Errorf("the mesh gave %d definitions of %s", len(page.Items), name)
	}
	if err := refs.Unpack(page.Items[0].Source, apicall.Loader(ctx, c.send, ""), &source); err != nil {
		return schemas.Source{}, fmt.Errorf("cannot load the definition of %s: %w", name, err)
	}
	source.Entry = page.Items[0].Entry
	return source, nil
}
