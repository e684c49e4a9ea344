package reducer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Retry takes a failed run on from where it failed. Fields may be any of the run's.
type Retry struct {
	Fields map[string]Offer
	// Failed, if not 0, is when the run failed, so that a request that is sent twice retries once.
	Failed schemas.Time
	// Undo has a run that has ended undo the steps that are left in its tree, instead.
	Undo bool
}

func (m Retry) apply(r *Fold) Verdict {
	changes, err := r.overrides(m.Fields)
	if err != nil {
		return Refuse(err)
	}
	what := "retry after "
	if m.Undo {
		what = "undo after "
	}
	origin, _, err := r.origin(fmt.Sprint(what, m.Failed), schemas.Value{}, changes)
	if err != nil {
		return Refuse(err)
	}
	request := requestDigest(string(origin))
	switch {
	case m.Failed != 0 && r.knowsRequest(request):
		return Verdict{}
	case m.Failed != 0 && m.Failed < r.failedAt():
		return Refuse(fmt.Errorf("run %s has been retried already since that failure, with other values", r.ID))
	}
	if err := m.check(r.Run, changes); err != nil {
		return Refuse(err)
	}
	if m.Failed != 0 {
		r.keepRequest(request)
	}
	if m.Undo {
		r.undoAgain(changes)
	} else {
		r.takeUp("retried after: "+r.ownError().Message, changes)
	}
	return Verdict{}
}

func (m Retry) check(r *Run, changes []change) error {
	switch {
	case r.Parent != nil:
		return fmt.Errorf("run %s is a child: retry its root, %s, which takes it on too", r.ID, r.Parent.Root)
	case m.Undo && r.hasStepsToUndo():
		return nil
	case m.Undo && !r.Status.Ended():
		return fmt.Errorf("run %s is still %s: its failed undos can be run again once it has ended", r.ID, r.Status)
	case m.Undo && r.Held:
		return fmt.Errorf("run %s is held: cancel undoes its steps", r.ID)
	case m.Undo && len(r.Uncompensated) > 0:
		return fmt.Errorf("run %s has not kept what its failed undos were given: its history has their errors", r.ID)
	case m.Undo:
		return fmt.Errorf("run %s has no step left to undo", r.ID)
	case r.Status != schemas.StatusFailed:
		return fmt.Errorf("%w (fork makes a new run from any)", fmt.Errorf("run %s is %s, and only a failed run can be retried", r.ID, r.Status))
	}
	if err := r.resumable(); err != nil && r.hasStepsToUndo() {
		return fmt.Errorf("%w: use retry --undo for those that are left, or fork to make a new run from an earlier state", err)
	} else if err != nil {
		return fmt.Errorf("%w: use fork to make a new run from an earlier state", err)
	}
	return r.wouldIgnore(r.Record, changes, false)
}

// resumable says why a run that has ended cannot be taken up where it stopped.
func (r *Run) resumable() error {
	s, policy := r.state(), r.machine.Policy
	switch {
	case r.Undone > 0 && r.hasStepsToUndo():
		return fmt.Errorf("run %s has begun to undo its steps", r.ID)
	case r.Undone > 0:
		return fmt.Errorf("run %s has undone its steps", r.ID)
	case r.Fate == stored.FateLeave:
		return fmt.Errorf("run %s has left its steps", r.ID)
	case s == nil || r.Visit.Halt == nil || r.Path.Count == 0:
		return fmt.Errorf("run %s ended in no state of %s", r.ID, r.Machine)
	case s.Fail != nil && r.Visit.Halt.Step == stored.StepBegin:
		return fmt.Errorf("run %s ended in %s, which always fails", r.ID, r.State)
	case r.beyond(policy):
		return fmt.Errorf("run %s has spent its budget", r.ID)
	}
	return nil
}

var errNotResumed = errors.New("the child cannot be taken on again")

// rejoin makes a child that has ended the answer to a later attempt of its parent's.
func (r *Fold) rejoin(parent *stored.Parent) error {
	switch {
	case AttemptOf(parent.Token) < AttemptOf(r.Parent.Token), !r.Status.Ended():
		return errNotResumed
	case r.Status == schemas.StatusCompleted:
		r.Parent, r.changed = parent, true
		return nil
	case r.resumable() != nil:
		return errNotResumed
	}
	r.Parent = parent
	r.takeUp("retried with its parent", nil)
	return nil
}

// takeUp brings a halted visit back to life, with its clocks and its limits begun anew.
func (r *Fold) takeUp(reason string, changes []change) {
	visit, s := &r.Visit, r.state()
	visit.Step, visit.Leaving, visit.Acted = visit.Halt.Step, visit.Halt.Leaving, visit.Halt.Acted
	visit.Entered, visit.Aged, visit.Announced, visit.Halt, visit.Decided, visit.Exchanges = r.now, 0, false, nil, nil, nil
	r.Ending, r.Fate, visit.Retried = "", stored.FateUndo, true
	r.FailuresRetried = r.Failures.Count
	r.revive()
	r.setDeadline(r.now)
	r.resetVisits()

	var err error
	anew := changes != nil && visit.Leaving == 0
	if anew {
		err = r.keepAsked(s)
	}
	r.repair(reason, changes)
	if changes != nil && err == nil {
		visit.Changed, err = r.derive(r.entered(s), slices.Concat(visit.Changed, r.pinned))
	}
	visit.Answered = slices.DeleteFunc(visit.Answered, func(name string) bool { return !r.present(name) })
	switch {
	case anew && err == nil:
		err = r.goBack(s)
	case visit.Step <= stored.StepWork:
		visit.Step = min(visit.Step, stored.StepBegin)
	}
	if s.Kind == compiled.Requires && visit.Step > stored.StepWork && visit.Step <= stored.StepRoute && visit.Leaving == 0 && len(r.absent(s, "")) > 0 {
		visit.Step = stored.StepBegin
	}
	if err != nil {
		r.raise(asError(schemas.KindExpression, err))
	}
}

// repair stores an operator's values, and says so in the history.
func (r *Fold) repair(reason string, changes []change) {
	event := r.written(byOperator, changes...)
	event.Type, event.Reason, r.pinned = schemas.EventRepaired, codec.Abridge(reason, schemas.MaxErrorBytes), event.Fields
	for _, name := range r.pinned {
		delete(r.Visit.Before, name)
	}
	r.note(event)
}
