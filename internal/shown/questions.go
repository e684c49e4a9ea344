package shown

import (
	"slices"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// Asks reports whether a tree needs an answer of a person. A question that may be left open counts once nothing else goes on.
func Asks(run *schemas.Run) bool {
	return run.Undoing == "" && slices.ContainsFunc(run.Waiting, func(w schemas.Waiting) bool {
		return spec.Person(w.From) && (!w.Optional || run.Status == schemas.StatusWaiting)
	})
}
