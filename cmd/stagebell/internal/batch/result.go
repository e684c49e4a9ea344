package batch

import (
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// Result is what became of a row.
type Result struct {
	Line int
	// Run has ended or is parked. It is nil if the row could not be started, and Fault says why.
	Run *schemas.Run
	// Fault, with a Run, is why its retry was refused.
	Fault error
	// Earlier means that the run had ended before the batch came to it.
	Earlier bool

	file  string
	cells []cell
}

// StatusInvalid is that of a row that started no run.
const StatusInvalid schemas.Status = "invalid"

// Status is the run's, or [StatusInvalid].
func (r *Result) Status() schemas.Status {
	if r.Run == nil {
		return StatusInvalid
	}
	return r.Run.Status
}

// Problem says why the row has no output, and is empty if it has completed.
func (r *Result) Problem() string {
	var parts []string
	if run := r.Run; run != nil {
		if run.Error != nil && run.Status != schemas.StatusCompleted && run.Status.Ended() {
			parts = append(parts, run.Error.Message)
		} else if run.Status == schemas.StatusCancelled {
			parts = append(parts, "the run was cancelled")
		}
		for _, w := range run.Waiting {
			parts = append(parts, fmt.Sprintf("run %s waits for %s (from %s)", w.Run, w.Field, w.From))
		}
	}
	if r.Fault != nil {
		parts = append(parts, r.Fault.Error())
	}
	return strings.Join(parts, "; ")
}
