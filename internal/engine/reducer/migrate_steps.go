package reducer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// checkSteps refuses to move a step whose undo could no longer be given its input. With cutsOff, the migration is
// about to add steps of the run's state.
func (m Migrate) checkSteps(r *Run, to *compiled.Machine, cutsOff bool) error {
	waiting, errWaiting := r.steps(r.Undos)
	if cutsOff {
		waiting = append(waiting, stored.Call{Role: stored.RoleUndo, State: r.State})
	}
	failed, errFailed := r.steps(r.Unfinished)
	for _, c := range slices.Concat(r.Calls, waiting, failed) {
		if r.compensation(&c).Input == nil {
			continue
		}
		if s := to.State(m.name(c.State)); s == nil || s.Compensate == nil && r.goesOn() {
			return fmt.Errorf("a call of state %s may have to be undone, and the new revision does not say with what input: "+
				"if the state has been renamed, map it", c.State)
		}
	}
	return cmp.Or(errWaiting, errFailed)
}

// moveSteps has the steps undone as the new revision says. If it says nothing of one, that is undone as before. But
// a run that is undoing already is moved to mend that, and drops the steps of a state that has lost its compensate.
func (m Migrate) moveSteps(r *Fold, to *compiled.Machine) {
	// move reports whether a step is still to be undone.
	move := func(c *stored.Call) bool {
		c.State = m.name(c.State)
		s := to.State(c.State)
		if s != nil && s.Compensate != nil {
			c.Callee = s.Compensate.Callee
		}
		return s == nil || s.Compensate != nil || r.goesOn()
	}
	if len(r.Calls) > 0 && isStep(&r.Calls[0]) {
		c := r.Calls[0]
		stays, callee := move(&c), r.calleeAt(c.Callee, m.Catalog)
		after := (&Run{machine: to}).compensation(&c)
		if stays && c.Callee == r.Calls[0].Callee && c.Child == (callee != nil && callee.Machine != nil) &&
			source(after.Input) == source(r.compensation(&r.Calls[0]).Input) {
			r.Calls[0] = c
		} else {
			r.stopUndo()
		}
	}
	for _, log := range []*schemas.Log{&r.Undos, &r.Unfinished} {
		calls, _ := r.steps(*log) // they have been checked
		var kept []stored.Call
		same := true
		for _, old := range calls {
			c := old
			if !isStep(&c) || move(&c) {
				kept = append(kept, c)
			} else {
				r.Undone++ // so that no retry builds on it
				r.Uncompensated = slices.DeleteFunc(r.Uncompensated, func(state string) bool { return state == old.State })
			}
			same = same && c.State == old.State && c.Callee == old.Callee
		}
		if !same || len(kept) < len(calls) {
			*log = stack(&r.values, kept)
		}
	}
}

func source(t *expr.Template) string {
	if t == nil {
		return "{{" // which no template is
	}
	return t.String()
}
