package reducer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Cancel ends a run, after its children have ended and its steps are undone.
type Cancel struct {
	// Child is set when a parent cancels. A child that does not exist yet is made, cancelled, so that
	// its start finds it so.
	Child *Start
	// Sent is when the parent made the call, and so when such a child began.
	Sent schemas.Time
}

func (m Cancel) apply(r *Fold) Verdict {
	switch {
	case !r.exists():
		r.create(m.Child.Parent, "")
		r.Started = cmp.Or(m.Sent, r.Started)
	case m.newer(r.Run) < 0: // a retry has taken the child on since
		return Verdict{}
	case m.newer(r.Run) > 0 && r.Status.Ended(): // so that the start that it has overtaken finds it too late
		r.Parent, r.changed = m.Child.Parent, true
		return Verdict{}
	case r.Ending == schemas.StatusCancelled:
		return Verdict{}
	case !r.live():
		return Refuse(r.over())
	}
	r.end(schemas.StatusCancelled)
	return Verdict{}
}

// newer compares the attempt that a parent cancels with the one that its child answers.
func (m Cancel) newer(r *Run) int {
	if m.Child == nil || r.Parent == nil {
		return 0
	}
	return AttemptOf(m.Child.Parent.Token) - AttemptOf(r.Parent.Token)
}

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
	case m.Expired && (!r.Status.Ended() || due == 0 || due > r.now):
		return Verdict{}
	case r.Parent != nil:
		return Refuse(fmt.Errorf("run %s is a child, whose values are its tree's: purge its root, %s", r.ID, r.Parent.Root))
	case !r.Status.Ended():
		return Refuse(fmt.Errorf("run %s is still %s: cancel it first", r.ID, r.Status))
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
		r.fail(errorOf(schemas.KindFailed, "%s", message))
		return nil
	}
	if s.Output != nil {
		output, err := seen.expand(s.Output, inlineBytes)
		if err != nil {
			return asError(schemas.KindExpression, err)
		}
		r.Output = output
	}
	r.end(schemas.StatusCompleted)
	return nil
}

// fail ends the run with an error that no edge takes.
func (r *Fold) fail(err *schemas.Error) {
	r.Error = r.own(err)
	if s := r.state(); s != nil {
		r.Error.Message = s.ErrorPrefix + r.Error.Message
	}
	r.end(schemas.StatusFailed)
}

func (r *Fold) end(status schemas.Status) {
	r.halt()
	r.Ending, r.changed = status, true
	if status == schemas.StatusCompleted {
		r.Undos, r.Visit.Halt = schemas.Log{}, nil
	} else if r.Undos.Count > 0 {
		r.note(schemas.Event{Type: schemas.EventCompensating})
	}
	if r.Undos.Count == 0 { // nothing can overtake the agents that are stopping
		r.Stopping = slices.DeleteFunc(r.Stopping, func(c stored.Call) bool { return !c.Child })
	}
}

// remember notes how to undo a call of a state that has compensate.
func (r *Fold) remember(c *stored.Call, input schemas.Value) {
	if undo := r.state().Compensate; undo != nil {
		r.values.push(&r.Undos, inlineBytes, codec.Pack(&stored.Call{
			Role: stored.RoleUndo, Callee: undo.Callee, Input: &input, State: r.State, Key: digest([]byte("undo " + r.key(c))),
		}))
	}
}

// unwind takes an ending run's next step: wait for what is stopping, make the newest undo, or end.
func (r *Fold) unwind() {
	for len(r.Calls)+len(r.Stopping) == 0 && r.Undos.Count > 0 {
		var undo stored.Call
		r.Undone, r.changed = r.Undone+1, true
		if err := r.values.pop(&r.Undos, &undo); err != nil {
			r.Undos = schemas.Log{}
			r.notUndone("(every earlier step: " + err.Error() + ")")
		} else if r.openChecked(undo) != nil {
			r.notUndone(undo.State)
		}
	}
	if len(r.Calls)+len(r.Stopping) > 0 {
		return
	}
	r.Status = r.Ending
	event := schemas.Event{Type: schemas.EventType(r.Status), Error: r.ownError()}
	if !r.Usage.IsZero() {
		event.Usage = new(r.Usage)
	}
	if output, isText := r.output().Inline.(string); isText && r.Output != nil && r.Status == schemas.StatusCompleted {
		event.Output = &output
	}
	r.note(event)
}

func (r *Fold) notUndone(state string) {
	if !slices.Contains(r.Uncompensated, state) {
		r.Uncompensated = append(r.Uncompensated, state)
	}
}

// ErrorOf is the error that a run ends with, if it ends with one.
func ErrorOf(record *stored.Record) *schemas.Error { return (&Run{Record: record}).ownError() }

func (r *Run) ownError() *schemas.Error {
	var err schemas.Error
	switch {
	case r.Ending == schemas.StatusFailed && r.Error != nil:
		err = *r.Error
	case len(r.Uncompensated) > 0:
		err = schemas.Error{Kind: schemas.KindFailed, Message: "the run was cancelled, and not every step could be undone", State: r.State}
	default:
		return nil
	}
	err.Uncompensated = slices.Clone(r.Uncompensated)
	return &err
}
