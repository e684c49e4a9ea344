package reducer

import (
	"slices"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// stop cancels the attempt that is out. The run keeps track of it if it is a child, which must end
// before its parent does, or if it may have to be undone.
func (r *Fold) stop(c *stored.Call) {
	c.Unknown = c.Unknown || c.Suspension != nil // it has worked, whether or not it is out
	if c.N == 0 {
		if c.Held { // it was waiting to take that child on
			r.Attempts++
			held := r.stopping(c)
			held.N = r.Attempts
			r.dismiss(held, stored.FateOpen)
		}
		return
	}
	event := schemas.Event{Type: schemas.EventStopped}
	stopping := r.stopping(c)
	if c.N > r.sent || !c.Child && r.env.Recall != nil && r.env.Recall(c.N) { // it never left
		if c.Held {
			r.dismiss(stopping, stored.FateOpen)
		}
		r.noteCall(c, event)
		return
	}
	c.Unknown = true
	if c.Child {
		event.ChildRun = r.childID(c)
		r.dismiss(stopping, stored.FateOpen)
	} else if c.Role == stored.RoleWork && r.state().Compensate != nil {
		stopping.Due = r.now.Add(r.env.Lease)
		gone := func(old stored.Call) bool { return old.Due != 0 && old.Due <= r.now }
		r.Stopping = append(slices.DeleteFunc(r.Stopping, gone), stopping)
	}
	r.noteCall(c, event)
}

// heardFromStopping counts what a cancelled call has spent, and forgets the call once it has stopped.
func (r *Fold) heardFromStopping(i int, total schemas.Usage, stopped bool) {
	r.spend(&r.Stopping[i], total)
	if stopped {
		r.settleHalted(&r.Stopping[i])
		r.Stopping, r.changed = slices.Delete(r.Stopping, i, i+1), true
	}
	r.overBudget()
}

// cancelCalls closes the calls that match, or with no test, all. A needed call goes with its caller, which it follows.
func (r *Fold) cancelCalls(match func(*stored.Call) bool) {
	var callers []int
	r.Calls = slices.DeleteFunc(r.Calls, func(c stored.Call) bool {
		if match != nil && (c.For == nil && !match(&c) || c.For != nil && !slices.Contains(callers, c.For.N)) {
			return false
		}
		if resumes(&c) {
			callers = append(callers, c.Suspension.N)
		}
		r.changed = true
		if r.state() != nil {
			r.stop(&c)
			if c.Role == stored.RoleWork {
				r.abandon(&c)
			}
		}
		return true
	})
}

// stopping is what is kept of an attempt that is out, until it has stopped.
func (r *Run) stopping(c *stored.Call) stored.Call {
	return stored.Call{
		N: c.N, Role: c.Role, Callee: c.Callee, Child: c.Child, Run: c.Run, Index: c.Index, Sent: c.Sent, Key: r.key(c),
		Holder: c.Holder, Reported: c.Reported, Held: c.Held, For: c.For,
	}
}

// dismiss has a child cancelled.
func (r *Fold) dismiss(c stored.Call, fate stored.Fate) {
	r.Words++
	c.Fate, c.Word = fate, r.Words
	r.Stopping, r.changed = append(r.Stopping, c), true
}
