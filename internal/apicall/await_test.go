package apicall

import (
	"context"
	"testing"
	"time"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

func TestAwaitKeepsItsRunThroughAnOutageAndTakesNoOtherForIt(t *testing.T) {
	run := &schemas.Run{ID: "r", Status: schemas.StatusWaiting, Started: 1}
	await := func(newer *schemas.Run, err error) (*schemas.Run, error) {
		return Await(t.Context(), run, protocol.UntilAsked, time.Now().Add(time.Minute), func(context.Context) (*schemas.Run, error) { return newer, err })
	}
	if got, err := await(nil, protocol.Errorf(schemas.CodeUnavailable, "no leader")); got != run || err != nil {
		t.Errorf("in an outage: got %v, %v", got, err)
	}
	if got, err := await(&schemas.Run{ID: "r", Status: schemas.StatusCompleted, Started: 2}, nil); schemas.CodeOf(err) != schemas.CodeNotFound {
		t.Errorf("for a later run with its id: got %v, %v", got, err)
	}
}
