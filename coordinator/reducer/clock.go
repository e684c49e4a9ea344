package reducer

import (
	"slices"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// Tick lets timers fire that are due by Until. Every answer stamped before then has been applied.
// With no Until it only brings a record to rest.
type Tick struct{ Until schemas.Time }

func (m Tick) apply(r *Revision) error {
	if !r.exists() {
		return ErrNoRun
	}
	if !r.Status.Ended() {
		r.now = max(r.now, m.Until)
		r.age(m.Until)
	}
	return nil
}

func (r *Revision) age(until schemas.Time) {
	edgeDue := r.nextTimedEdge()
	if r.live() && r.Deadline != 0 && r.Deadline <= until {
		if edgeDue != 0 && edgeDue < r.Deadline {
			r.age(edgeDue) // it came first, and may end the run in time
			r.advance()
		}
		if r.live() {
			r.fail(errorOf(schemas.KindTimeout, "the run took longer than policy.timeout (%s)", r.env.Machine.Policy.Timeout))
		}
	} else if edgeDue != 0 && edgeDue <= until {
		r.openTimedEdges(until)
	}
	waited := func(c schemas.Call) bool { return c.Due != 0 && c.Due <= until }
	if slices.ContainsFunc(r.Stopping, waited) {
		r.Stopping, r.changed = slices.DeleteFunc(r.Stopping, waited), true
	}
	for {
		i := slices.IndexFunc(r.Calls, waited)
		if i < 0 {
			return
		}
		if c := &r.Calls[i]; c.N == 0 {
			c.Due, r.changed = 0, true // rested; it goes out when the run next advances
		} else {
			r.stop(c)
			c.Unknown = true
			r.attemptFailed(i, errorOf(schemas.KindTimeout, "%s took longer than its timeout (%s)", c.Callee, r.timeout(c)))
		}
	}
}

// openTimedEdges opens the edges that are due one deadline at a time, so that a late wake takes the
// edge that a punctual one would have.
func (r *Revision) openTimedEdges(until schemas.Time) {
	for visit := r.Path.Count; r.Path.Count == visit; r.advance() {
		due := r.nextTimedEdge()
		if due == 0 || due > until {
			return
		}
		r.Visit.Aged, r.changed = due, true
	}
}

// nextTimedEdge is when the next of the state's timed edges opens, or 0.
func (r *run) nextTimedEdge() (due schemas.Time) {
	s := r.state()
	if s == nil || !r.live() || r.Visit.Step == schemas.StepRecover || r.Visit.Leaving != 0 {
		return 0
	}
	for _, e := range s.Transitions {
		if e.Timed && !r.opened(e) {
			due = earliest(due, r.Visit.Entered.Add(e.After))
		}
	}
	return due
}

func (r *run) opened(e *machine.Edge) bool {
	return r.Visit.Entered.Add(e.After) <= max(r.Visit.Aged, r.Visit.Entered)
}

// due is the run's earliest deadline, or 0.
func (r *run) due() schemas.Time {
	due := r.nextTimedEdge()
	if r.live() {
		due = earliest(due, r.Deadline)
	} else if r.Status.Ended() {
		return 0
	} else {
		for i := range r.Stopping {
			due = earliest(due, r.Stopping[i].Due)
		}
	}
	for i := range r.Calls {
		due = earliest(due, r.Calls[i].Due)
	}
	return due
}

func earliest(a, b schemas.Time) schemas.Time {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
