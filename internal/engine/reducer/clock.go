package reducer

import (
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Tick lets timers fire that are due by Until. Every answer stamped before then has been applied.
// With no Until it only brings a record to rest.
type Tick struct{ Until schemas.Time }

func (m Tick) apply(r *Fold) Verdict {
	if !r.Status.Ended() {
		r.now = max(r.now, m.Until)
		r.age(m.Until)
	}
	return Verdict{}
}

// age takes the deadlines up to until one at a time, so that a late wake goes the way that punctual
// ones would have. Deadlines that it sets count from now, and so are not among them. Nor is retention.
func (r *Fold) age(until schemas.Time) {
	for due := r.Due(); due != 0 && due <= until && !r.Status.Ended() && r.values.fault == nil; due = r.Due() {
		r.expire(due)
		r.advance()
	}
}

// expire deals with one thing that is due. Of two at the same time, the wider one comes first.
func (r *Fold) expire(due schemas.Time) {
	r.changed = true
	isDue := func(c stored.Call) bool { return c.Due == due }
	switch i := slices.IndexFunc(r.Calls, isDue); {
	case r.live() && r.Deadline == due:
		timeout, setting := r.runTimeout()
		r.fail(errorOf(schemas.KindTimeout, "the run took longer than %s (%s)", setting, timeout))
	case r.nextTimedEdge() == due:
		r.Visit.Aged = due
	case i < 0:
		r.Stopping = slices.DeleteFunc(r.Stopping, isDue)
	case r.Calls[i].N == 0:
		r.Calls[i].Due = 0 // rested; it goes out when the run next advances
	default:
		c := &r.Calls[i]
		r.stop(c)
		r.attemptFailed(i, errorOf(schemas.KindTimeout, "%s took longer than its timeout (%s)", c.Callee, r.timeout(c)))
	}
}

// nextTimedEdge is when the next of the state's timed edges opens, or 0.
func (r *Run) nextTimedEdge() (due schemas.Time) {
	s := r.state()
	if s == nil || !r.live() || r.queued() || r.Visit.Entered == 0 || r.Visit.Step == stored.StepRecover || r.Visit.Leaving != 0 {
		return 0
	}
	for _, e := range s.Transitions {
		if e.Timed && !r.opened(e) {
			due = earliest(due, r.Visit.Entered.Add(e.After))
		}
	}
	return due
}

func (r *Run) opened(e *compiled.Edge) bool {
	return r.Visit.Entered.Add(e.After) <= max(r.Visit.Aged, r.Visit.Entered)
}

// Due is when the run next needs a [Tick], or 0. An ended run's is when its retention is over.
func (r *Run) Due() schemas.Time {
	switch retention := r.machine.Policy.Retention; {
	case r.Status.Ended() && retention > 0 && r.Parent == nil && !r.Purging && !r.Held:
		return r.Updated.Add(retention)
	case r.Status.Ended():
		return 0
	}
	due := r.nextTimedEdge()
	if r.live() {
		due = earliest(due, r.Deadline)
	}
	if !r.live() || r.lends() { // neither goes on while a call may be stopping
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

func (r *Fold) setDeadline(from schemas.Time) {
	r.Deadline, r.Left = 0, 0
	if timeout, _ := r.runTimeout(); timeout > 0 {
		r.Deadline = from.Add(timeout)
	}
}

// runTimeout is the limit on the whole run, and its setting. A preset that is started by itself has no
// caller to hold it to its entry's timeout.
func (r *Run) runTimeout() (time.Duration, string) {
	if r.Parent == nil && !r.Outer {
		if own := r.callee(r.Machine); own != nil && own.Machine != nil && own.Timeout > 0 {
			return own.Timeout, "its timeout"
		}
	}
	return r.machine.Policy.Timeout, "policy.timeout"
}
