package reducer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Migrate moves a run to other definitions, where it stands.
// Calls that the new state would still make go on; others are cancelled, and made anew.
type Migrate struct {
	Catalog uint64
	Reason  string
	// Map gives states of the run's machine their new names.
	Map map[string]string
}

func (m Migrate) name(state string) string { return cmp.Or(m.Map[state], state) }

func (m Migrate) apply(r *Fold) Verdict {
	own := r.calleeAt(r.Machine, m.Catalog)
	if own == nil {
		return Refuse(fmt.Errorf("there is no machine %s any more", r.Machine))
	}
	if r.Catalog >= m.Catalog {
		return Verdict{}
	}
	old, to := r.machine, own.Runs(r.Outer)
	if err := m.check(r.Run, to); err != nil {
		return Refuse(err)
	}
	s, from := to.State(m.name(r.State)), r.State
	stale := func(c *stored.Call) bool { return !stillMade(c, s, r.calleeAt(c.Callee, m.Catalog)) }
	remake := slices.ContainsFunc(r.Calls, func(c stored.Call) bool { return c.Role == stored.RoleWork && stale(&c) })
	path, errPath := refs.ReadLog[string](r.Path, r.values.part)
	changes, errFields := r.fitFields(to)
	if err := cmp.Or(errPath, errFields, m.checkSteps(r.Run, to, remake)); err != nil {
		return Refuse(err)
	}
	if r.live() {
		r.cancelCalls(func(c *stored.Call) bool { return stale(c) || remake && c.Role == stored.RoleWork })
	}
	m.moveSteps(r, to)

	oldTimeout, _ := r.runTimeout()
	older := r.Catalog
	path = m.rename(r, path)
	r.machine, r.Catalog = to, m.Catalog
	for _, c := range changes {
		r.keep(r.Writers[c.field.Name], c)
	}
	for _, f := range to.Fields {
		if old.Field(f.Name) == nil {
			r.setDefault(f)
		}
	}
	if err := r.hideAnew(older); err != nil {
		r.values.fault = cmp.Or(r.values.fault, error(Refusal{err}))
	}
	r.reindex()
	r.recount(path)
	if timeout, _ := r.runTimeout(); timeout != oldTimeout && !r.queued() {
		r.setDeadline(r.now)
	}
	r.note(schemas.Event{Type: schemas.EventRepaired, From: from, Reason: m.Reason})
	if !r.live() {
		return Verdict{}
	}
	if err := r.reopen(s, remake); err != nil {
		r.raise(err)
	}
	return Verdict{}
}

// goesOn reports whether a run's visit is under way, or may yet be taken up by a retry.
func (r *Run) goesOn() bool {
	return r.live() || r.Fate == stored.FateHold || r.Fate == stored.FateOpen || r.Fate == stored.FateUndo && r.Undone+r.Undos.Count == 0
}

func (m Migrate) check(r *Run, to *compiled.Machine) error {
	if r.Status.Ended() && !r.Held && len(r.Uncompensated) == 0 || r.Ending == schemas.StatusCompleted {
		return r.over()
	}
	for _, name := range sortedKeys(m.Map) {
		if r.machine.State(name) != nil && to.State(m.Map[name]) == nil {
			return fmt.Errorf("the new revision has no state %s, for %s to become", m.Map[name], name)
		}
	}
	s := to.State(m.name(r.State))
	switch {
	case s == nil || r.state() == nil:
		return fmt.Errorf("the new revision has no state %s", r.State)
	case !r.goesOn():
		return nil
	case r.beyond(to.Policy):
		return errors.New("it has spent more than the new revision's policy.budget")
	}
	return r.fitsState(s)
}

// fitsState says why the visit cannot go on in a state of the new revision.
func (r *Run) fitsState(s *compiled.State) error {
	at := stored.Halt{Step: r.Visit.Step, Leaving: r.Visit.Leaving}
	if !r.live() && r.Visit.Halt != nil {
		at = *r.Visit.Halt
	}
	switch old := r.state(); {
	case at.Step == stored.StepRecover || at.Leaving != 0:
		return fmt.Errorf("it is leaving state %s: try again once it has", r.State)
	case r.Visit.Entering && at.Acted > 0:
		return fmt.Errorf("it has failed part of the way through the onEnter of state %s: retry it first", r.State)
	case at.Step < stored.StepWork && r.Visit.Begun == 0:
		return nil
	case s.Kind != old.Kind:
		return fmt.Errorf("state %s does another kind of work in the new revision", r.State)
	case len(s.Calls) != len(old.Calls) || s.Join != old.Join:
		return fmt.Errorf("state %s has begun its calls, and the new revision makes or joins others", r.State)
	}
	return nil
}

// rename gives the states in a record their new names, and returns its path with those. The visit's calls keep their keys.
func (m Migrate) rename(r *Fold, path []string) []string {
	if renamed := func(state string) bool { return m.name(state) != state }; !renamed(r.State) && !slices.ContainsFunc(path, renamed) {
		return path
	}
	r.Visit.Keyed, r.State, r.Path = r.visitKey(), m.name(r.State), schemas.Log{}
	had := map[string]int{}
	for i, state := range path {
		if path[i] = m.name(state); path[i] != state {
			had[state]++
		}
		r.values.push(&r.Path, inlineBytes/2, codec.Pack(path[i]))
	}
	if r.Visits == nil {
		r.Visits = map[string][2]int{}
	}
	for state, count := range had { // a later visit to a state of that name must not have the keys of these
		r.Visits[state] = [2]int{max(count, r.Visits[state][0]), 0}
	}
	if r.Error != nil {
		r.Error.State = m.name(r.Error.State)
	}
	listed := r.Uncompensated
	r.Uncompensated = nil
	for _, state := range listed {
		r.notUndone(m.name(state))
	}
	return path
}

// fitFields refuses to drop or bend any value.
func (r *Run) fitFields(m *compiled.Machine) (changes []change, err error) {
	for _, name := range sortedKeys(r.Context) {
		old, f := r.machine.Field(name), m.Field(name)
		switch {
		case f == nil:
			err = errors.Join(err, fmt.Errorf("field %s has a value, and the new revision does not declare it", name))
		case old == nil || f.Type != old.Type || !slices.Equal(f.Values, old.Values) || f.Schema != old.Schema:
			c, misfit := r.replace(f, Offer{Value: r.Context[name]})
			changes, err = append(changes, c), errors.Join(err, misfit)
		}
	}
	return changes, err
}

// stillMade reports whether a state of the new revision would make a call that is open, and in the same way.
func stillMade(c *stored.Call, s *compiled.State, callee *compiled.Callee) bool {
	if c.Child != (callee != nil && callee.Machine != nil) {
		return false
	}
	switch c.Role {
	case stored.RoleWork:
		call := declared(s, c.Index)
		return call.Callee == c.Callee || slices.Contains(call.Choices, c.Callee)
	case stored.RoleTurn:
		return slices.ContainsFunc(s.Requires, func(q compiled.Requirement) bool { return q.Agent == c.Callee })
	}
	return false // a hook or a condition is simply asked again
}

// recount brings the visits in line with the states that the new machine counts. It adds those that the
// run has been in and may now come back to, on a cycle or not, since each visit needs keys of its own.
func (r *Fold) recount(path []string) {
	ahead, visits := map[*compiled.State]bool{}, map[string][2]int{}
	for queue := []*compiled.State{r.state()}; len(queue) > 0; queue = queue[1:] {
		for _, e := range slices.Concat(queue[0].Transitions, queue[0].OnError) {
			if !ahead[e.To] {
				ahead[e.To], queue = true, append(queue, e.To)
			}
		}
	}
	for _, name := range path {
		if s := r.machine.State(name); s != nil && (s.Counted || ahead[s] || r.Visits[name][0] > 0) {
			visits[name] = [2]int{visits[name][0] + 1, r.Visits[name][1]}
		}
	}
	for name, count := range r.Visits { // a state that has been renamed is no longer on the path
		if r.machine.State(name) != nil && count[0] > visits[name][0] {
			visits[name] = count
		}
	}
	r.Visits = visits
}

// reopen gives the visit the work that its state now asks for.
func (r *Fold) reopen(s *compiled.State, remake bool) *schemas.Error {
	visit := &r.Visit
	visit.Announced, visit.Decided = false, nil
	if visit.Step > stored.StepWork && len(r.absent(s, "")) > 0 {
		visit.Step = stored.StepWork
	}
	if visit.Step == stored.StepWork && s.Kind == compiled.Loop {
		visit.Total = len(s.Calls) * s.Max
	}
	if remake {
		return asError(schemas.KindFailed, r.rewindWork(s))
	}
	if s.Kind != compiled.Requires || visit.Exchanges == nil {
		return nil
	}
	for _, q := range s.Requires {
		if q.Agent != "" && q.Required && !slices.ContainsFunc(r.Calls, func(c stored.Call) bool { return c.Callee == q.Agent && c.For == nil }) {
			delete(visit.Exchanges, q.Agent)
		}
	}
	return r.summonAgents(s)
}
