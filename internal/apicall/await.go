package apicall

import (
	"context"
	"time"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/schemas"
)

// Await returns a run once it has ended or is as until says, or else as it stands at the deadline. Wait makes one request
// for that. A wait that the mesh cannot keep up is no error, since a door's caller must still learn of what it has done.
func Await(ctx context.Context, run *schemas.Run, until protocol.Until, deadline time.Time, wait func(context.Context) (*schemas.Run, error)) (*schemas.Run, error) {
	// A run that asks and is running may be about to wait, which the service allows for.
	for sure := run.Status != schemas.StatusRunning; !run.Status.Ended() && (!sure || !shown.Reached(run, until)); sure = true {
		if time.Until(deadline) < time.Millisecond {
			break
		}
		bounded, stop := context.WithDeadline(ctx, deadline.Add(time.Second))
		newer, err := wait(bounded)
		late := bounded.Err() != nil
		stop()
		switch {
		case err != nil && ctx.Err() == nil && (late || schemas.CodeOf(err) == schemas.CodeUnavailable):
			return run, nil
		case err != nil:
			return nil, err
		case newer.Started != run.Started:
			return nil, protocol.Errorf(schemas.CodeNotFound, "run %s has been purged, and another has its id", run.ID)
		}
		run = newer
	}
	return run, nil
}
