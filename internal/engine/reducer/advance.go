package reducer

import (
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// maxEdges bounds a run that fires edge after edge and never parks.
const maxEdges = 10_000

// advance moves the run until it is at rest. On a run that is at rest it does nothing.
func (r *Fold) advance() {
	if r.waitsToBegin() {
		return
	}
	r.edges = 0
	for moved := true; moved && r.live() && r.values.fault == nil; {
		var err *schemas.Error
		if moved, err = r.step(); err != nil {
			r.raise(err)
			moved = true
		}
	}
	if !r.Status.Ended() {
		if r.Ending != "" {
			r.unwind()
		}
		r.resume()
	}
	r.settleKey()
	r.park()
}

// step makes one move, if there is one to make.
func (r *Fold) step() (moved bool, err *schemas.Error) {
	s, visit := r.state(), &r.Visit
	switch {
	case r.State == "":
		r.enter(r.machine.Initial, 0)
		return true, nil
	case s == nil:
		r.fail(errorOf(schemas.KindFailed, "%s has no state %q", r.Machine, r.State))
		return true, nil
	case visit.Entered == 0 && r.now != 0: // another program has put the run here
		r.arrive(s, "", 0)
		return true, nil
	case visit.Step == stored.StepRecover:
		return r.recover(s)
	case visit.Entering:
		if err = r.act(s.OnEnter); err == nil {
			visit.Entering, visit.Acted = false, 0
		}
		return true, err
	case visit.Step == stored.StepBegin:
		if err = r.begin(s); err == nil {
			visit.Step, visit.Changed, r.changed = stored.StepWork, nil, true
		}
		return true, err
	case visit.Step == stored.StepWork:
		if done, err := r.work(s); err != nil {
			return true, err
		} else if done {
			visit.Step, r.changed = stored.StepOutputHook, true
			r.reconsider()
			return true, nil
		}
	case visit.Step < stored.StepRoute:
		name := hook(s, visit.Step)
		if name == "" {
			visit.Step, r.changed = visit.Step+1, true
			return true, nil
		}
		r.callFunction(stored.RoleHook, name)
	}
	return r.route(s)
}

func hook(s *compiled.State, step stored.Step) string {
	switch {
	case step == stored.StepEnterHook:
		return s.Hooks.Enter
	case s.Kind == compiled.Terminal:
		return ""
	case step == stored.StepInputHook:
		return s.Hooks.Input
	case step == stored.StepOutputHook:
		return s.Hooks.Output
	default:
		return s.Hooks.Exit
	}
}

// callFunction calls one of the machine's own functions, unless that call is out already.
func (r *Fold) callFunction(role stored.Role, function string) {
	if !slices.ContainsFunc(r.Calls, func(c stored.Call) bool { return c.Role == role && c.Callee == function }) {
		r.open(stored.Call{Role: role, Callee: function})
	}
}

func (r *Fold) enter(s *compiled.State, edge int) {
	limit := r.machine.Policy.MaxVisits
	r.edges++
	if r.edges > maxEdges {
		r.fail(errorOf(schemas.KindVisitLimit, "%d edges fired without a park, the last towards %s (this limit holds whatever policy.maxVisits is)", maxEdges, s.Name))
		return
	}
	if limit > 0 && r.Visits[s.Name][1] >= limit {
		r.fail(errorOf(schemas.KindVisitLimit, "state %s would be entered more than %d times, the limit of policy.maxVisits", s.Name, limit))
		return
	}
	r.arrive(s, r.State, edge)
	r.Visit.Entering = true
}

// resetVisits begins the count for policy.maxVisits anew.
func (r *Fold) resetVisits() {
	for state, count := range r.Visits {
		r.Visits[state] = [2]int{count[0], 0}
	}
}

// arrive begins a visit.
func (r *Fold) arrive(s *compiled.State, from string, edge int) {
	if count, counted := r.Visits[s.Name]; counted || s.Counted {
		if r.Visits == nil {
			r.Visits = map[string][2]int{}
		}
		r.Visits[s.Name] = [2]int{count[0] + 1, count[1] + 1}
	}
	r.State, r.Visit, r.pinned = s.Name, stored.Visit{Entered: r.now}, nil
	r.values.push(&r.Path, inlineBytes/2, codec.Pack(s.Name))
	r.note(schemas.Event{Type: schemas.EventEntered, From: from, Edge: edge, Visit: r.Path.Count})
}

// begin sets up a state's work.
func (r *Fold) begin(s *compiled.State) *schemas.Error {
	switch s.Kind {
	case compiled.Terminal:
		return r.terminate(s)
	case compiled.Single, compiled.Parallel:
		r.Visit.Total = len(s.Calls)
	case compiled.Loop:
		r.Visit.Total = len(s.Calls) * s.Max
	case compiled.ForEach:
		if err := r.listItems(s); err != nil {
			return err
		}
	}
	if r.Visit.Retried {
		return asError(schemas.KindFailed, r.rewindWork(s))
	}
	return nil
}

// work sends what calls the state may send now, and reports whether its work is done.
func (r *Fold) work(s *compiled.State) (done bool, err *schemas.Error) {
	switch s.Kind {
	case compiled.Requires:
		return len(r.absent(s, "")) == 0, nil
	case compiled.Single, compiled.Loop:
		return r.repeat(s)
	case compiled.Parallel, compiled.ForEach:
		return r.fanOut(s)
	}
	// A sleep is done only when an edge opens, so its exit hook runs at its end.
	return slices.ContainsFunc(s.Transitions, func(e *compiled.Edge) bool { return !e.Timed }), nil
}

// park sets the status of a run that is at rest, and says once what it waits for.
func (r *Fold) park() {
	if r.Status.Ended() {
		return
	}
	status := schemas.StatusWaiting
	if !r.live() || slices.ContainsFunc(r.Calls, func(c stored.Call) bool { return !c.Parked }) {
		status = schemas.StatusRunning
	}
	if r.Key != nil && r.Key.Stand == stored.Returned {
		status = schemas.StatusQueued
	}
	announce := status == schemas.StatusWaiting && (r.Status != status || !r.Visit.Announced)
	if r.Status != status {
		r.Status, r.changed = status, true
	}
	still := status == schemas.StatusWaiting && (r.Left != 0 || r.Deadline != 0 && r.machine.Preset && r.waitsAsAgent(r.Machine))
	r.standStill(still, &r.Deadline, &r.Left)
	var fields []string
	for _, q := range r.openFields() {
		if !slices.Contains(fields, q.Field.Name) {
			fields = append(fields, q.Field.Name)
		}
	}
	unannounced, asked := fields != nil && !r.Visit.Announced, r.asked
	r.asked = false
	if announce && asked && !unannounced { // the event of the call that asks has said it
		r.Visit.Announced = true
	} else if announce || unannounced {
		for _, need := range r.questions() {
			fields = append(fields, need.Field)
		}
		r.Visit.Announced = true
		r.note(schemas.Event{Type: schemas.EventWaiting, Visit: r.Path.Count, Fields: fields, Due: r.nextTimedEdge()})
	}
}
