package reducer

import (
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Purge replaces the record of an ended root run with a mark that its tree is gone.
type Purge struct {
	// Started, if not 0, keeps it from a later run with the same id.
	Started schemas.Time
	// Expired has it do nothing unless the run's retention is over.
	Expired bool
}

func (m Purge) apply(r *Fold) Verdict {
	switch due := r.Due(); {
	case m.Started != 0 && m.Started != r.Started:
		return Verdict{NoRun, ErrNoRun}
	case m.Expired && (!r.Status.Ended() || r.Held || due == 0 || due > r.now):
		return Verdict{}
	case r.Parent != nil:
		return Refuse(fmt.Errorf("run %s is a child, whose values are its tree's: purge its root, %s", r.ID, r.Parent.Root))
	case !r.Status.Ended():
		return Refuse(fmt.Errorf("run %s is still %s: cancel it first", r.ID, r.Status))
	case r.Held:
		return Refuse(fmt.Errorf("run %s is held: retry it, or cancel it first", r.ID))
	}
	*r.Record = stored.Record{
		V: r.V, ID: r.ID, Machine: r.Machine, Life: r.Life, Catalog: r.Catalog, Status: r.Status, Started: r.Started, Updated: r.now,
		Input: schemas.Value{Inline: ""}, Purging: true, Expired: m.Expired,
	}
	r.events, r.changed = nil, true
	return Verdict{}
}

// Fail ends a run that its coordinator cannot carry on.
type Fail struct {
	Kind  schemas.Kind
	Cause error
}

func (m Fail) apply(r *Fold) Verdict {
	if r.live() {
		r.fail(asError(m.Kind, m.Cause))
	}
	return Verdict{}
}

func (r *Fold) terminate(s *compiled.State) *schemas.Error {
	seen := scope{Run: r.Run}
	if s.Fail != nil {
		message, err := s.Fail.Text(seen)
		if err != nil {
			return asError(schemas.KindExpression, err)
		}
		r.failWith(stored.FateUndo, errorOf(schemas.KindFailed, "%s", message))
		return nil
	}
	if s.Output != nil {
		output, err := seen.expand(s.Output, inlineBytes)
		if err != nil {
			return asError(schemas.KindExpression, err)
		}
		r.Output, r.PrivateOutput = output, false
	}
	r.end(schemas.StatusCompleted)
	return nil
}

// fail ends the run with an error that no edge takes.
func (r *Fold) fail(err *schemas.Error) {
	if r.holds() {
		r.failWith(stored.FateHold, err)
	} else {
		r.failWith(stored.FateUndo, err)
	}
}

func (r *Fold) failWith(fate stored.Fate, err *schemas.Error) {
	r.Error, r.Fate = r.own(err), fate
	if s := r.state(); s != nil {
		r.Error.Message = s.ErrorPrefix + r.Error.Message
	}
	r.end(schemas.StatusFailed)
}

// end stops the run's work. Its steps are undone, unless it has been given another fate.
func (r *Fold) end(status schemas.Status) {
	r.halt()
	r.Ending = status
	if status == schemas.StatusCompleted {
		r.Undos, r.Visit.Halt = schemas.Log{}, nil
	}
	r.decide(r.Fate)
}

// decide gives an ending run's steps their fate.
func (r *Fold) decide(fate stored.Fate) {
	r.Fate, r.changed = fate, true
	if fate == stored.FateLeave {
		r.leaveSteps()
	} else if fate == stored.FateUndo && r.Undos.Count > 0 {
		r.dropDoubles()
		r.note(schemas.Event{Type: schemas.EventCompensating})
	}
	if r.Undos.Count == 0 || fate == stored.FateLeave { // nothing can overtake the agents that are stopping
		r.Stopping = slices.DeleteFunc(r.Stopping, func(c stored.Call) bool { return !c.Child })
	}
}

// unwind takes an ending run's next step: wait for what is stopping, make the newest undo, or end.
func (r *Fold) unwind() {
	r.tellChildren()
	for r.Fate == stored.FateUndo && len(r.Calls)+len(r.Stopping) == 0 && r.Undos.Count > 0 {
		r.undoNext()
	}
	hasSteps := r.Undos.Count+len(r.Holding) > 0
	switch {
	case len(r.Calls)+len(r.Stopping) > 0, r.Fate == stored.FateOpen && hasSteps:
		return
	case r.Fate == stored.FateHold && r.Parent != nil && hasSteps && r.resumable() != nil:
		r.decide(stored.FateUndo)
		r.unwind()
		return
	case r.Fate == stored.FateHold && (r.Parent == nil || hasSteps):
		r.Held, r.HeldSince = true, r.now
	case r.Fate != stored.FateLeave:
		r.Fate = stored.FateUndo
	}
	r.Status = r.Ending
	event := schemas.Event{Type: schemas.EventType(r.Status), Error: r.ownError(), Held: r.Held}
	if r.Key != nil && r.Key.Replaced {
		event.Reason = "replaced by a later run with its key"
	}
	if !r.Usage.IsZero() {
		event.Usage = new(r.Usage)
	}
	if output, isText := r.output().Inline.(string); isText && r.Output != nil && r.Status == schemas.StatusCompleted {
		event.Output, event.Private = &output, r.PrivateOutput
	}
	r.note(event)
}

// revive has a run that has ended move again.
func (r *Fold) revive() {
	r.Status, r.Revived, r.Held, r.HeldSince = schemas.StatusRunning, true, false, 0
}

// ErrorOf is the error that a run ends with, if it ends with one.
func ErrorOf(record *stored.Record) *schemas.Error { return (&Run{Record: record}).ownError() }

func (r *Run) ownError() *schemas.Error {
	var err schemas.Error
	switch {
	case r.Ending == schemas.StatusFailed && r.Error != nil:
		err = *r.Error
	case len(r.Uncompensated) > 0 && r.Fate == stored.FateLeave:
		err = schemas.Error{Kind: schemas.KindFailed, Message: "the run was cancelled, and its steps were not to be undone", State: r.State}
	case len(r.Uncompensated) > 0:
		err = schemas.Error{Kind: schemas.KindFailed, Message: "the run was cancelled, and not every step could be undone", State: r.State}
	default:
		return nil
	}
	err.Uncompensated = slices.Clone(r.Uncompensated)
	return &err
}
