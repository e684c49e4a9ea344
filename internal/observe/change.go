// Package observe is the seam between what does the work and what reports on it. It stands on schemas
// alone, so that only a program which imports package telemetry links an SDK.
package observe

import (
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Change is one committed revision of a run. It is valid only during the call that it is given to.
type Change struct {
	Record *stored.Record
	Events []schemas.Event
	// Spent is what workers have newly reported. A child's spending is in the child's own changes.
	Spent []Spending
	// Out holds the attempts that were out before. It is kept only while there is a [Tracer].
	Out []Attempt

	ongoing Stay
}

// Spending is some of an agent's usage.
type Spending struct {
	Agent string
	schemas.Usage
}

// Attempt is an attempt at a call that has gone out.
type Attempt struct {
	Token string
	Sent  schemas.Time
}

// Stay is a visit to a state, or what an operator's retry adds to one.
type Stay struct {
	State   string // empty before the first visit, and after the last
	Visit   int
	Entered schemas.Time
}

// Begin notes what a revision is about to overwrite in its record.
func (c *Change) Begin(record *stored.Record) {
	*c = Change{}
	if !record.Status.Ended() {
		c.ongoing = Stay{State: record.State, Entered: record.Visit.Entered}
	}
	if Tracing() != nil {
		for i := range record.Calls {
			if call := &record.Calls[i]; call.N != 0 {
				c.Out = append(c.Out, Attempt{record.Token(call), call.Sent})
			}
		}
	}
}

// Walk calls step with each event, the stay that it came in, and whether it ended that stay.
func (c *Change) Walk(step func(e *schemas.Event, in Stay, ends bool)) {
	stay := c.ongoing
	stay.Visit = c.Record.Path.Count
	for i := range c.Events {
		if c.Events[i].Type == schemas.EventEntered {
			stay.Visit--
		}
	}
	for i := range c.Events {
		e := &c.Events[i]
		step(e, stay, stay.State != "" && (e.Type == schemas.EventEntered || e.Type.Ending()))
		switch {
		case e.Type == schemas.EventEntered:
			stay = Stay{e.State, e.Visit, e.Time}
		case e.Type == schemas.EventRepaired && stay.State == "": // a retry or a fork, not a migration
			stay.State, stay.Entered = e.State, e.Time
		case e.Type.Ending():
			stay.State = ""
		}
	}
}
