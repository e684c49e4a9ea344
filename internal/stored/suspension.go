package stored

import (
	"slices"

	"github.com/stagebell/stagebell/schemas"
)

// Suspension is what a call keeps from the first time that it suspends.
type Suspension struct {
	// N is the number that the attempt had when it suspended. It is 0 once the attempt has gone out again.
	N     int            `json:"n,omitempty"`
	Since schemas.Time   `json:"since"`
	Needs []Need         `json:"needs"`
	Saved *schemas.Value `json:"saved,omitempty"`

	// Done holds Calls for the children that have completed for any of the call's suspensions, as in [Visit.Halted].
	Done schemas.Log `json:"done,omitempty"`

	Count int `json:"count"` // of the call's suspensions
	First int `json:"first"` // the number of its first attempt
	// TookMS is how much of its timeout the attempt has used.
	TookMS int64 `json:"tookMs,omitempty"`
}

// Need is a [schemas.Need] of a call's last suspension. One that has no Field is a [Call] with a [Use].
type Need struct {
	ID string `json:"id"`
	// Field is the name under which From is asked. Asked is the question as JSON, until it has been answered.
	Field   string           `json:"field,omitempty"`
	From    schemas.From     `json:"from,omitempty"`
	Asked   *schemas.Value   `json:"asked,omitempty"`
	Outcome *schemas.Outcome `json:"outcome,omitempty"` // nil until it is met
}

// Use ties a call to the suspended one that needs it.
type Use struct {
	N    int    `json:"n"` // as in the [Suspension]
	ID   string `json:"id"`
	Tool string `json:"tool"`
	// Thread, Item and Undo are the suspended call's, as in [Parent].
	Thread string `json:"thread,omitempty"`
	Item   bool   `json:"item,omitempty"`
	Undo   bool   `json:"undo,omitempty"`
	// Spent is the usage of the attempts that have failed.
	Spent schemas.Usage `json:"spent,omitempty"`
	// Budget is that of the [schemas.Need].
	Budget schemas.Budget `json:"budget,omitzero"`
}

// Suspended reports whether the call waits for its needs.
func (c *Call) Suspended() bool { return c.Parked && !c.Child }

// Met reports whether every need has its outcome.
func (s *Suspension) Met() bool {
	return !slices.ContainsFunc(s.Needs, func(n Need) bool { return n.Outcome == nil })
}

// Asks reports whether a question is open.
func (s *Suspension) Asks() bool {
	return slices.ContainsFunc(s.Needs, func(n Need) bool { return n.Field != "" && n.Outcome == nil })
}
