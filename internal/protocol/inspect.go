package protocol

import "github.com/stagebell/stagebell/schemas"

// InspectRequest asks for an [Inspection].
type InspectRequest struct {
	Run string `json:"run"`
	// Repair also asks for what only a form needs: all of ForkAt, and Parent.
	Repair bool `json:"repair,omitempty"`
	// Cursor is the Next of earlier Failures.
	Cursor string `json:"cursor,omitempty"`
}

// Inspection is what an operator may want to know of a run, besides what show has.
type Inspection struct {
	Submitter string `json:"submitter,omitempty"`
	// Key is the run's key of policy.concurrency, if the fields that it was made of are as they were, and else its template.
	Key  string `json:"key,omitempty"`
	Lent bool   `json:"lent,omitempty"`

	// Barred says why each of "retry", "undo", "fork" and "cancel" would be refused, if it would.
	Barred map[string]string `json:"barred"`
	// ForkAt has the states to fork at. With Unsure the run is too long to check, and some may be refused.
	ForkAt []string `json:"forkAt,omitempty"`
	Unsure bool     `json:"unsure,omitempty"`
	// Parent is what the parent would do if the run were cancelled now.
	Parent *Sequel `json:"parent,omitempty"`

	// Original is the run of which this is a fork, unless it has been purged. Forks has its own newest ones.
	Original  string            `json:"original,omitempty"`
	Forks     []schemas.Summary `json:"forks,omitempty"`
	MoreForks bool              `json:"moreForks,omitempty"`

	// Failed counts the items, branches and undos that have failed for good. Failures has some, newest first.
	Failed   int                   `json:"failed,omitempty"`
	Failures schemas.Page[Failure] `json:"failures"`
}

// Failure is a call that has failed for good, as an event with no seq.
type Failure struct {
	schemas.Event
	// Retried means that the run has been retried since.
	Retried bool `json:"retried,omitempty"`
}

// Sequel is what a run would do next. With nothing set, it would go on where it is.
type Sequel struct {
	Retries bool           `json:"retries,omitempty"` // the call
	Enters  string         `json:"enters,omitempty"`
	Ends    schemas.Status `json:"ends,omitempty"`
	Holds   bool           `json:"holds,omitempty"`
}
