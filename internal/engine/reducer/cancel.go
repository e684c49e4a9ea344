package reducer

import (
	"cmp"
	"fmt"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Cancel ends a run, after its children have ended and its steps have met their fate. Of a run that is ending
// or held, it changes only that fate.
//
// A child that gets the zero Cancel has learnt that an ancestor is ending, but not how. It stops its work,
// and undoes nothing until its parent says so.
type Cancel struct {
	Fate stored.Fate
	// Asked is set when a person or a program cancels.
	Asked bool
	// Child is set when a parent cancels. A child that does not exist yet is made, cancelled, so that
	// its start finds it so.
	Child *Start
	// Sent is when the parent made the call, and so when such a child began.
	Sent schemas.Time
	// Again has a child that has ended run its failed undos again. It comes with a new token.
	Again bool
}

func (m Cancel) apply(r *Fold) Verdict {
	switch {
	case !r.exists():
		r.create(m.Child.Parent, "")
		r.Started = cmp.Or(m.Sent, r.Started)
	case m.newer(r.Run) < 0: // a retry has taken the child on since
		return Verdict{}
	case m.newer(r.Run) > 0 && r.Status.Ended(): // so that the start that it has overtaken finds it too late
		parent := *r.Parent
		parent.Token = m.Child.Parent.Token
		r.Parent, r.changed = &parent, true
		if m.Again && r.hasStepsToUndo() {
			r.undoAgain(nil)
		}
		r.overrule(m.fate(r.Run))
		return Verdict{}
	case r.Held && r.Parent != nil && m.Asked:
		return Refuse(r.cancellable())
	case !r.live():
		r.overrule(m.fate(r.Run))
		if r.Ending == schemas.StatusCancelled || m.Fate == stored.FateLeave && r.Fate == m.Fate {
			return Verdict{}
		}
		return Refuse(r.over())
	}
	r.Fate = m.fate(r.Run)
	r.end(schemas.StatusCancelled)
	return Verdict{}
}

// cancellable says why a person's cancel could change nothing.
func (r *Run) cancellable() error {
	switch {
	case r.Held && r.Parent != nil:
		return fmt.Errorf("run %s is held with its root: retry or cancel %s", r.ID, r.Parent.Root)
	case r.Status.Ended() && !r.Held:
		return r.over()
	}
	return nil
}

// newer compares the attempt that a parent cancels with the one that its child answers.
func (m Cancel) newer(r *Run) int {
	if m.Child == nil || r.Parent == nil {
		return 0
	}
	return AttemptOf(m.Child.Parent.Token) - AttemptOf(r.Parent.Token)
}

func (m Cancel) fate(r *Run) stored.Fate {
	switch {
	case r.Parent != nil && m == Cancel{}:
		return stored.FateOpen
	case m.Fate == stored.FateHold && r.machine.Policy.NeverHold:
		return stored.FateUndo
	}
	return m.Fate
}

// overrule changes the fate of a run that is ending or held, if it may be changed to that.
func (r *Fold) overrule(fate stored.Fate) {
	if !fate.Overrules(r.Fate) || r.Status.Ended() && !r.Held {
		return
	}
	if r.Held {
		r.revive()
		r.note(schemas.Event{Type: schemas.EventRepaired, Reason: "cancelled while it was held"})
	}
	if r.Fate == stored.FateHold {
		r.Ending = schemas.StatusCancelled
	}
	r.decide(fate)
}
