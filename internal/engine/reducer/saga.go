package reducer

import (
	"cmp"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// remember notes how to undo a call of a state that has compensate. Output is nil unless the call has finished.
func (r *Fold) remember(c *stored.Call, input schemas.Value, output *schemas.Value) {
	if undo := r.state().Compensate; undo != nil {
		key := r.key(c)
		r.values.push(&r.Undos, inlineBytes, codec.Pack(&stored.Call{
			Role: stored.RoleUndo, Callee: undo.Callee, State: r.State, Key: digest([]byte("undo " + key)),
			Deed: &stored.Deed{Key: key, Input: &input, Output: output},
		}))
	}
}

// compensation returns what the run's revision says of a call that undoes. After a migration, that may be nothing.
func (r *Run) compensation(c *stored.Call) compiled.Compensation {
	if s := r.machine.State(c.State); c.Role == stored.RoleUndo && s != nil && s.Compensate != nil {
		return *s.Compensate
	}
	return compiled.Compensation{}
}

// unbegun returns a call that undoes as it was before its first attempt.
func unbegun(c *stored.Call) stored.Call {
	deed := cmp.Or(c.Deed, &stored.Deed{Output: c.Input})
	return stored.Call{Role: stored.RoleUndo, Callee: c.Callee, State: c.State, Key: c.Key, Deed: deed}
}

// isStep tells a call that undoes from a child with failed undos, which a retry of those puts among them.
func isStep(c *stored.Call) bool { return c.Role == stored.RoleUndo }

// undoNext begins to undo the newest step.
func (r *Fold) undoNext() {
	var c stored.Call
	r.changed = true
	if err := r.values.pop(&r.Undos, &c); err != nil {
		r.Undos, r.Undone = schemas.Log{}, r.Undone+1
		r.lostSteps(err)
		return
	}
	if !isStep(&c) {
		r.Attempts++
		c.N, c.Again = r.Attempts, true
		r.dismiss(c, stored.FateUndo)
		return
	}
	r.Undone++
	c = unbegun(&c)
	input, cause := scope{Run: r.Run, undoes: c.Deed}.expand(r.compensation(&c).Input, inlineBytes)
	c.Input = cmp.Or(input, c.Deed.Output, c.Deed.Input)
	err := asError(schemas.KindExpression, cause)
	if err == nil {
		err = r.openChecked(c)
	}
	if err != nil {
		// It may quote the step's output, and the run no longer knows whether that went into a private field.
		err.Private = err.Private || err.Kind == schemas.KindExpression
		r.undoFailed(&c, err)
	}
}

// undoFailed gives up on a step, and keeps it for a retry of the undos.
func (r *Fold) undoFailed(c *stored.Call, err *schemas.Error) {
	r.noteCall(c, schemas.Event{Type: schemas.EventErrored, Error: err})
	r.keepFailure(c, err)
	r.notUndone(c.State)
	r.values.push(&r.Unfinished, inlineBytes, codec.Pack(new(unbegun(c))))
}

func (r *Fold) notUndone(state string) {
	if !slices.Contains(r.Uncompensated, state) {
		r.Uncompensated = append(r.Uncompensated, state)
	}
}

// lostSteps lists the steps of a log that cannot be read.
func (r *Fold) lostSteps(cause error) {
	if cause != nil {
		r.notUndone("(every earlier step: " + cause.Error() + ")")
	}
}

// steps returns the Calls of a log, newest first. They may be more than one value can hold.
func (r *Run) steps(log schemas.Log) (calls []stored.Call, err error) {
	for log.Count > 0 {
		var c stored.Call
		if err := r.values.pop(&log, &c); err != nil {
			return calls, err
		}
		calls = append(calls, c)
	}
	return calls, nil
}

// stopUndo cancels the undo that is under way, if there is one, and makes it the next again.
func (r *Fold) stopUndo() {
	for i := range r.Calls {
		r.stop(&r.Calls[i])
		if isStep(&r.Calls[i]) {
			r.values.push(&r.Undos, inlineBytes, codec.Pack(new(unbegun(&r.Calls[i]))))
		}
	}
	r.Calls = nil
}

// leaveSteps lists all that is not undone yet. The steps are kept, since an operator may want them undone after all.
func (r *Fold) leaveSteps() {
	for _, c := range r.Stopping {
		r.Quiet = max(r.Quiet, c.Due)
	}
	r.stopUndo()
	calls, err := r.steps(r.Undos)
	for i := range calls {
		if isStep(&calls[i]) {
			r.notUndone(calls[i].State)
		}
	}
	r.lostSteps(err)
}

// dropDoubles has a call undone once, that was cut off and then made again by a retry.
func (r *Fold) dropDoubles() {
	if !r.Revived || r.Undos.Count < 2 {
		return
	}
	calls, err := r.steps(r.Undos)
	seen := map[[2]string]bool{}
	calls = slices.DeleteFunc(calls, func(c stored.Call) bool {
		id := [2]string{c.Callee, c.Key}
		double := seen[id] && c.Deed != nil && c.Deed.Output == nil
		seen[id] = true
		return double
	})
	if err == nil && len(calls) < r.Undos.Count {
		r.Undos = stack(&r.values, calls)
	}
}

// hasStepsToUndo reports whether a run has ended for good with steps that are not undone, its own or a descendant's.
func (r *Run) hasStepsToUndo() bool {
	return r.Status.Ended() && !r.Held && r.Unfinished.Count+r.Undos.Count > 0
}

// undoAgain has such a run undo them, newest first, and end as it did.
func (r *Fold) undoAgain(changes []change) {
	failed, errFailed := r.steps(r.Unfinished)
	left, _ := r.steps(r.Undos) // undoNext meets the same fault
	for _, c := range slices.Concat(failed, left) {
		r.Uncompensated = slices.DeleteFunc(r.Uncompensated, func(state string) bool { return state == c.State })
	}
	children := map[string]bool{} // one that a retry has taken on is there again, with its later total
	for i := range failed {
		if c := &failed[i]; isStep(c) || !children[c.Run] {
			children[c.Run] = true
			r.values.push(&r.Undos, inlineBytes, codec.Pack(c))
		}
	}
	r.Unfinished, r.Visit.Retried = schemas.Log{}, true
	r.lostSteps(errFailed)
	if r.Quiet > r.now { // so that no undo overtakes its call
		r.Stopping = append(r.Stopping, stored.Call{Due: r.Quiet})
	}
	r.revive()
	r.repair("undoing again", changes)
	r.decide(stored.FateUndo)
}
