package client

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/stagebell/stagebell/internal/apicall"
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
	return c.Deploy(ctx, Change{Sources: sources})
}

// Change is one change of a mesh's definitions. It has one of Sources, Rollback and Remove.
type Change struct {
	// Sources are applied. With StartUp, those that the last start-up gave too are left out, so that a restart
	// undoes no later change.
	Sources []schemas.Source
	StartUp bool
	// Rollback is a name whose Revision is made the newest again. By default that is the one before the present.
	Rollback string
	Revision int
	// Remove names definitions that no live run and no other machine needs. Their ended runs stay.
	Remove []string
	// DryRun only says what would change, and which live runs would be left without a worker.
	DryRun bool
}

// Deploy makes a change, all or nothing, and returns what each of its names stands for afterwards.
func (c *Client) Deploy(ctx context.Context, change Change) ([]schemas.Applied, error) {
	switch rollback, remove := change.Rollback != "" || change.Revision != 0, len(change.Remove) > 0; {
	case rollback && remove, (rollback || remove) && len(change.Sources) > 0:
		return nil, errors.New("a change has only one of Sources, Rollback and Remove")
	case rollback:
		return c.rollback(ctx, protocol.RollbackRequest{Name: change.Rollback, Revision: change.Revision, DryRun: change.DryRun})
	case remove:
		return c.change(ctx, apicall.JSON(topology.APIRemove, protocol.RemoveRequest{Names: change.Remove, DryRun: change.DryRun}))
	}
	ref, err := apicall.Sender(ctx, c.send, "").Packed(change.Sources)
	if err != nil {
		return nil, err
	}
	apply := protocol.ApplyRequest{Sources: change.Sources, StartUp: change.StartUp, DryRun: change.DryRun}
	var hold time.Duration
	if ref != nil {
		apply.Sources, apply.SourcesRef, hold = nil, ref, time.Duration(ref.Size)*checkPerByte
	}
	r := apicall.JSON(topology.APIApply, apply)
	r.Hold = hold
	return c.change(ctx, r)
}

// rollback first asks for the number, since "the one before" would undo itself if the request were repeated.
func (c *Client) rollback(ctx context.Context, request protocol.RollbackRequest) ([]schemas.Applied, error) {
	if request.Revision == 0 {
		found, err := c.change(ctx, apicall.JSON(topology.APIRollback, protocol.RollbackRequest{Name: request.Name, DryRun: true}))
		if err != nil || request.DryRun || len(found) == 0 {
			return found, err
		}
		request.Revision = found[0].Revision
	}
	return c.change(ctx, apicall.JSON(topology.APIRollback, request))
}

func (c *Client) change(ctx context.Context, r apicall.Request) ([]schemas.Applied, error) {
	applied, err := apicall.Ask[[]schemas.Applied](ctx, c.send, r)
	if err != nil {
		return nil, err
	}
	return *applied, nil
}

// Machines yields the newest revision of each machine and agent, with the live runs on all of its revisions. Given a
// name, it yields every revision of that, each with its own live runs.
func (c *Client) Machines(ctx context.Context, name string) iter.Seq2[schemas.Applied, error] {
	return pages[schemas.Applied](ctx, c, schemas.PageRequest{}, func(page schemas.PageRequest) apicall.Request {
		return apicall.JSON(topology.APIRevisions, protocol.RevisionsRequest{Name: name, PageRequest: page})
	})
}
