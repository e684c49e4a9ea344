package shown

import (
	"slices"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// Asks reports whether a tree needs an answer of a person. A question that may be left open counts once nothing else goes on.
func Asks(run *schemas.Run) bool {
	return run.Undoing == "" && slices.ContainsFunc(run.Waiting, func(w schemas.Waiting) bool {
		return spec.Person(w.From) && (!w.Optional || run.Status == schemas.StatusWaiting)
	})
}

// Reached reports whether a run that has not ended is as a wait asks.
func Reached(run *schemas.Run, until protocol.Until) bool {
	switch until {
	case protocol.UntilParked:
		return run.Rest == schemas.RestParked
	case protocol.UntilAsked:
		return Asks(run)
	case protocol.UntilSubmitter:
		return Asks(run) && slices.ContainsFunc(run.Waiting, func(w schemas.Waiting) bool { return w.From == schemas.FromSubmitter })
	}
	return until == protocol.UntilChange
}
