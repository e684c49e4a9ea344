package reducer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// An operator's values take effect in the state that a repair takes up: what its entry made of the old ones is
// made again. If only an earlier state could use a value, it is refused.

// entered returns the actions of onEnter that the visit has run.
func (r *Run) entered(s *compiled.State) []compiled.Action {
	if r.Visit.Entering {
		return s.OnEnter[:r.Visit.Acted]
	}
	return s.OnEnter
}

// restore gives a field a value from [stored.Visit.Before].
func (r *Fold) restore(name string, v schemas.Value) {
	before := change{field: r.machine.Field(name)}
	if v.Ref != nil || v.Log != nil || v.Inline != nil {
		before.value = &v
	}
	if before.field != nil { // a migration may have dropped it
		r.keep(byMachine, before)
	}
}

// derive makes those fields again that the actions made from a changed one, and returns all that has changed
// then. It leaves fields that have been written by others since.
func (r *Fold) derive(actions []compiled.Action, changed []string) ([]string, error) {
	stale := madeFrom(actions, changed, func(name string) bool {
		return !byOthers(r.Record, name) && !slices.Contains(r.pinned, name)
	})
	return append(changed, stale...), r.remake(actions, stale)
}

// byOthers reports whether a field has a value that the machine's own actions did not write.
func byOthers(record *stored.Record, field string) bool {
	return cmp.Or(record.Writers[field], byMachine) != byMachine
}

// remake takes fields back to what they held on entry, and then through the actions.
func (r *Fold) remake(actions []compiled.Action, stale []string) error {
	for _, name := range stale {
		if v, kept := r.Visit.Before[name]; kept {
			r.restore(name, v)
		}
	}
	fresh := func(b compiled.Binding) bool { return !slices.Contains(stale, b.Name) }
	for _, a := range actions {
		err := errors.Join(
			r.bind(slices.DeleteFunc(slices.Clone(a.Assign), fresh), r.replace),
			r.bind(slices.DeleteFunc(slices.Clone(a.Append), fresh), r.write))
		if err != nil {
			return err
		}
	}
	return nil
}

// keepBeforeHook notes what the enter hook is about to overwrite. What others have written since the entry, or
// since the hook last ran, must not be taken out with the hook's word.
func (r *Fold) keepBeforeHook(changes []change) {
	for _, c := range changes {
		switch name := c.field.Name; {
		case !writesField(r.state().OnEnter, name):
			delete(r.Visit.Before, name)
			r.keepBefore([]change{c})
		case byOthers(r.Record, name):
			delete(r.Visit.Before, name)
		}
	}
}

func writesField(actions []compiled.Action, field string) bool {
	return slices.ContainsFunc(actions, func(a compiled.Action) bool {
		return slices.ContainsFunc(slices.Concat(a.Assign, a.Append), func(b compiled.Binding) bool { return b.Name == field })
	})
}

// madeFrom returns the fields, of those that count, that actions make from the given ones or from each other.
func madeFrom(actions []compiled.Action, given []string, counts func(field string) bool) (made []string) {
	for _, a := range actions {
		from := slices.Concat(given, made)
		for _, b := range slices.Concat(a.Assign, a.Append) {
			if counts(b.Name) && reads(b.Value.Reads(), from...) && !slices.Contains(made, b.Name) {
				made = append(made, b.Name)
			}
		}
	}
	return made
}

func reads(read expr.Reads, fields ...string) bool {
	return slices.ContainsFunc(fields, func(name string) bool { return slices.Contains(read.Fields, name) })
}

// wouldIgnore refuses a value that the state's work reads only through a field that cannot be made again.
// With anew, the state is entered anew, and so all that onEnter makes can.
func (r *Run) wouldIgnore(record *stored.Record, changes []change, anew bool) error {
	s := r.machine.State(record.State)
	if s == nil || changes == nil {
		return nil
	}
	path, err := refs.ReadLog[string](record.Path, r.values.part)
	if err != nil {
		return err
	}
	given := map[string]bool{}
	for _, c := range changes {
		given[c.field.Name] = true
	}
	work := workReads(s)
	for _, name := range sortedKeys(given) {
		own := madeFrom(s.OnEnter, []string{name}, func(f string) bool { return !given[f] })
		for _, f := range own {
			_, kept := record.Visit.Before[f]
			if !anew && !record.Visit.Entering && reads(work, f) && buildsOn(s.OnEnter, f) && (!kept || byOthers(record, f)) {
				return fmt.Errorf("%s would have no effect, since what onEnter added to %s cannot be taken out again: set %s too", name, f, f)
			}
		}
		if reads(work, append(own, name)...) {
			continue
		}
		for _, f := range madeFrom(r.earlierActions(path), []string{name}, func(f string) bool { return !byOthers(record, f) }) {
			if !given[f] && reads(work, f) && !reads(work, sortedKeys(given)...) {
				return fmt.Errorf("%s would have no effect, since %s reads %s, which was made from it on the way there: set %s", name, s.Name, f, f)
			}
		}
	}
	return nil
}

// buildsOn reports whether the first action that writes a field needs the value that it had.
func buildsOn(actions []compiled.Action, field string) bool {
	for _, a := range actions {
		for _, b := range slices.Concat(a.Assign, a.Append) {
			if b.Name == field {
				return a.Assign == nil || reads(b.Value.Reads(), field)
			}
		}
	}
	return false
}

// earlierActions returns the actions that may have run on a path before its last state, each state's once.
func (r *Run) earlierActions(path []string) (actions []compiled.Action) {
	seen := map[[2]string]bool{}
	for i := 0; i+1 < len(path); i++ {
		s, step := r.machine.State(path[i]), [2]string{path[i], path[i+1]}
		if s == nil || seen[step] {
			continue
		}
		seen[step], actions = true, append(append(actions, s.OnEnter...), s.OnExit...)
		for _, e := range slices.Concat(s.Transitions, s.OnError) {
			if e.To.Name == path[i+1] {
				actions = append(actions, e.OnTransition...)
			}
		}
	}
	return actions
}

// workReads returns the fields that a state's calls, items and edges read.
func workReads(s *compiled.State) (all expr.Reads) {
	for i := range s.Calls {
		all.Fields = append(all.Fields, callReads(s, &s.Calls[i])...)
	}
	tests := []*expr.Expr{s.Items, s.Until}
	for _, e := range s.Transitions {
		for _, guard := range e.Guards {
			tests = append(tests, guard.Expr)
		}
	}
	for _, x := range tests {
		if x != nil {
			all.Fields = append(all.Fields, x.Reads().Fields...)
		}
	}
	return all
}

// justGiven reports whether an operator has set a field for the work that is about to begin.
func (r *Run) justGiven(field string) bool {
	return r.Writers[field] == byOperator && slices.Contains(r.Visit.Changed, field)
}

// goBack returns a visit to the first step that new values may change.
func (r *Fold) goBack(s *compiled.State) error {
	visit := &r.Visit
	step := stored.StepInputHook
	if visit.Step > stored.StepWork && s.Hooks.Input == "" && (s.Kind != compiled.ForEach || !reads(s.Items.Reads(), visit.Changed...)) {
		outdated, err := r.outdated(s)
		if err != nil {
			return err
		}
		if len(outdated) == 0 {
			step = visit.Step
		}
	}
	// What a function reads is not known.
	hooked := slices.DeleteFunc(sortedKeys(visit.Before), func(name string) bool { return s.Hooks.Enter == "" || r.Writers[name] != s.Hooks.Enter })
	if len(hooked) > 0 {
		visit.Changed, step = append(visit.Changed, hooked...), stored.StepEnterHook
		if err := r.remake(s.OnEnter, hooked); err != nil {
			return err
		}
	}
	visit.Step = min(visit.Step, step)
	if visit.Step > stored.StepWork {
		visit.Changed, visit.Asked = nil, schemas.Log{}
	} else if visit.Found != nil && isFanOut(s) {
		visit.Found.RestoreTo(r.Record)
	}
	return nil
}
