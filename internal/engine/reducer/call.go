package reducer

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

func (r *Run) machineOf(name string) *compiled.Machine {
	if callee := r.callee(name); callee != nil {
		return callee.Machine
	}
	return nil
}

// openChecked opens a call, unless that would make too deep a child, or its tools lack a value.
func (r *Fold) openChecked(c stored.Call) *schemas.Error {
	if r.Parent != nil && r.Parent.Depth >= schemas.MaxNesting && r.machineOf(c.Callee) != nil {
		return tooDeep(c.Callee)
	}
	if err := r.hide(&c); err != nil {
		failure := asError(schemas.KindExpression, err)
		failure.Private = errors.As(err, new(*schemas.Error))
		return failure
	}
	if err := r.checkAttached(&c); err != nil {
		return err
	}
	r.open(c)
	return nil
}

func tooDeep(callee string) *schemas.Error {
	return errorOf(schemas.KindFailed, "a child run of %s would be more than %d deep, which is the limit", callee, schemas.MaxNesting)
}

func (r *Fold) open(c stored.Call) {
	c.Child = c.For != nil || r.machineOf(c.Callee) != nil
	if old, same := r.haltedChild(&c); same && !r.replacesChild(&c) {
		c.Run, c.Reported = old.Run, old.Reported
	}
	r.takeHeld(&c)
	if r.replacesChild(&c) { // after a migration, or a retry with new values
		r.Calls, r.changed = append(r.Calls, c), true
		return
	}
	r.Calls = append(r.Calls, c)
	r.send(&r.Calls[len(r.Calls)-1])
}

// send makes the next attempt at a call. It leaves when the revision is committed.
func (r *Fold) send(c *stored.Call) {
	if !r.mayCall() { // it rests until the run has its place
		c.N, r.changed = 0, true
		return
	}
	r.Attempts++
	c.N, c.Sent = r.Attempts, r.now
	event := schemas.Event{Type: schemas.EventDelegate, Resumed: resumes(c)}
	if event.Resumed {
		c.Suspension.N = 0
	} else {
		c.Attempt++
	}
	if c.Child {
		event.ChildRun = r.childID(c)
		if timeout := r.timeout(c); timeout > 0 {
			c.Due = r.now.Add(max(timeout, time.Microsecond))
		}
	}
	r.noteCall(c, event)
}

// resume sends what a run at rest has to send: word to its stopping children, and the calls that have rested.
func (r *Fold) resume() {
	r.tellChildren()
	for i := range r.Calls {
		if c := &r.Calls[i]; c.N == 0 && c.Due == 0 && !c.Suspended() && r.mayCall() && !r.replacesChild(c) {
			r.send(c)
		}
	}
}

// replacesChild reports whether a call takes the place of a child that has yet to end. It must wait, or
// the child's undoing could overtake its work.
func (r *Run) replacesChild(c *stored.Call) bool {
	if len(r.Stopping) == 0 {
		return false
	}
	key := r.key(c)
	return slices.ContainsFunc(r.Stopping, func(old stored.Call) bool { return old.Child && old.Key == key })
}

// close removes a call, and returns it.
func (r *Fold) close(i int) stored.Call {
	c := r.Calls[i]
	r.Calls, r.changed = slices.Delete(r.Calls, i, i+1), true
	return c
}

func (r *Run) inputOf(c *stored.Call) schemas.Value {
	switch c.Role {
	case stored.RoleWork:
		return *cmp.Or(c.Input, r.Visit.Input, r.Output, &r.Input)
	case stored.RoleTurn:
		return *cmp.Or(c.Input, r.Visit.Input, c.Objective, &r.Input)
	}
	return *cmp.Or(c.Input, r.Output, &r.Input)
}
