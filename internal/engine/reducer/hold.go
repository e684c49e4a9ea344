package reducer

import (
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Only a root can be retried, so a child stays held only for as long as a retry of its root could take it on. Its
// parent decides that. Every child that is stopped, or has failed and is held, is among the parent's Stopping, with
// an open fate. Once the parent has come to rest it tells the child its own fate or, if it goes on, to undo.

// holds reports whether a failure would hold the run. One that has nothing of its own to undo is held with its child.
func (r *Run) holds() bool {
	if policy := &r.machine.Policy; policy.Hold || policy.NeverHold {
		return policy.Hold
	}
	spared := func(c stored.Call) bool { return c.Held && c.Fate == stored.FateOpen }
	return r.Parent != nil && r.Parent.Hold || r.Undos.Count == 0 && (len(r.Holding) > 0 || slices.ContainsFunc(r.Stopping, spared))
}

// dismissHeld has a child that is held undone, or left.
func (r *Fold) dismissHeld(c stored.Call, fate stored.Fate) {
	c.Run = r.childID(&c)
	r.dismiss(c, fate)
}

// tellChildren gives the stopping and the held children of a run at rest their fate.
func (r *Fold) tellChildren() {
	if len(r.Stopping)+len(r.Holding) == 0 {
		return
	}
	fate := r.Fate
	if r.live() && r.Visit.Step == stored.StepRecover && r.holds() { // it may yet find no edge
		fate = stored.FateOpen
	}
	for i := range r.Stopping {
		if c := &r.Stopping[i]; c.Child && fate.Overrules(c.Fate) {
			r.Words++
			c.Fate, c.Word, r.changed = fate, r.Words, true
		}
	}
	if mayTakeOn := r.live() && r.Visit.Retried && r.Visit.Step <= stored.StepWork; mayTakeOn || !fate.Overrules(stored.FateHold) {
		return
	}
	for _, c := range r.Holding {
		r.dismissHeld(c, fate)
	}
	r.Holding = nil
}

// takeHeld finds the held child in whose place a call is made. Unless the call takes that child on, it must wait
// until the child is undone.
func (r *Fold) takeHeld(c *stored.Call) {
	i := slices.IndexFunc(r.Holding, func(old stored.Call) bool {
		if c.For != nil {
			return old.Key == c.Key
		}
		return r.childID(&old) == c.Run || old.Role == c.Role && old.Index == c.Index && (c.Role == stored.RoleWork || old.Callee == c.Callee)
	})
	if i < 0 {
		return
	}
	old := r.Holding[i]
	r.Holding = slices.Delete(r.Holding, i, i+1)
	if c.Held = r.childID(&old) == c.Run; !c.Held {
		old.Key = r.key(c)
		r.dismissHeld(old, stored.FateUndo)
	}
}

// failedAt is when a run that has ended did so. The events that a held run takes move its Updated on.
func (r *Run) failedAt() schemas.Time {
	if r.Held {
		return r.HeldSince
	}
	return r.Updated
}

// showFate says in a run's view what becomes of its steps.
func showFate(record *stored.Record, view *schemas.Run) {
	view.Held, view.HasUncompensated = record.Held, (&Run{Record: record}).hasStepsToUndo()
	if !record.Status.Ended() && record.Ending != schemas.StatusCompleted && record.Fate != stored.FateHold {
		view.Undoing = record.Ending
	}
}

// noteSteps keeps track of a child that has ended with steps which are not undone. It reports whether the child
// has not ended for good, since it is held and has been told otherwise.
func (r *Fold) noteSteps(m Report) (goesOn bool) {
	if !m.Held && !m.Uncompensated {
		return false
	}
	var c stored.Call
	i, j := r.find(r.Calls, m.Token), r.find(r.Stopping, m.Token)
	switch {
	case i >= 0:
		c = r.stopping(&r.Calls[i])
	case j >= 0:
		c = r.Stopping[j]
	default:
		return false
	}
	c.Held, c.Reported = m.Held, new(m.Usage)
	switch {
	case !m.Held:
		child := stored.Call{Callee: c.Callee, Child: true, Run: r.childID(&c), Reported: c.Reported}
		r.values.push(&r.Unfinished, inlineBytes, codec.Pack(&child))
	case i >= 0:
		r.dismiss(c, stored.FateOpen)
	case c.Fate == stored.FateHold:
		r.Holding = append(r.Holding, c)
	default:
		return true
	}
	return false
}
