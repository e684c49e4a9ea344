package reducer

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// route fires the first edge that may fire. Failing that, it makes sure that something can still change.
func (r *Fold) route(s *compiled.State) (moved bool, err *schemas.Error) {
	visit := &r.Visit
	done := visit.Step == stored.StepRoute
	if visit.Leaving != 0 {
		i := slices.IndexFunc(s.Transitions, func(e *compiled.Edge) bool { return e.ID == visit.Leaving })
		if !done || i < 0 {
			return false, nil
		}
		return true, r.fire(s.Transitions[i], s.OnExit)
	}
	edge, asking, err := r.choose(s.Transitions, done)
	switch {
	case err != nil || asking:
		return false, err
	case edge != nil:
		return true, r.leave(s, edge)
	case s.Kind == compiled.Requires && visit.Exchanges == nil && (done || visit.Step == stored.StepWork):
		return true, r.summonAgents(s)
	case len(r.Calls) == 0 && r.nextTimedEdge() == 0 && len(r.openFields()) == 0:
		return false, r.noTransition(s)
	}
	return false, nil
}

// choose returns the first edge whose guards hold, or reports that a condition function is being asked.
// Until the state's work is done, only timed edges count.
func (r *Fold) choose(edges []*compiled.Edge, done bool) (edge *compiled.Edge, asking bool, err *schemas.Error) {
	seen := scope{Run: r.Run, midway: r.fanningOut()}
next:
	for _, e := range edges {
		if e.Timed && !r.opened(e) || !e.Timed && !done {
			continue
		}
		for _, guard := range e.Guards {
			holds, decided := r.Visit.Decided[guard.Function]
			if guard.Expr != nil {
				var cause error
				if holds, cause = guard.Expr.Bool(seen); cause != nil {
					return nil, false, asError(schemas.KindExpression, cause)
				}
			} else if !decided {
				r.callFunction(stored.RoleCondition, guard.Function)
				return nil, true, nil
			}
			if !holds {
				continue next
			}
		}
		return e, false, nil
	}
	return nil, false, nil
}

// reconsider drops what conditions have decided, since the context that they saw has changed.
func (r *Fold) reconsider() {
	r.Visit.Decided = nil
	r.cancelCalls(func(c *stored.Call) bool { return c.Role == stored.RoleCondition })
}

// leave ends the visit by one of its transitions. A timed one may cut the work short.
func (r *Fold) leave(s *compiled.State, e *compiled.Edge) *schemas.Error {
	visit := &r.Visit
	if visit.Step == stored.StepExitHook && s.Hooks.Exit != "" {
		r.cancelCalls(func(c *stored.Call) bool { return c.Role != stored.RoleHook })
		visit.Leaving, r.changed = e.ID, true
		return nil
	}
	r.cancelCalls(nil) // first, since their default input is the output that gather replaces
	if r.fanningOut() {
		if err := r.gather(s); err != nil {
			return err
		}
	}
	if visit.Step < stored.StepExitHook && s.Hooks.Exit != "" {
		visit.Step, visit.Leaving, r.changed = stored.StepExitHook, e.ID, true
		return nil
	}
	return r.fire(e, s.OnExit)
}

func (r *Fold) fire(e *compiled.Edge, onExit []compiled.Action) *schemas.Error {
	if r.Visit.Step != stored.StepRecover {
		r.Visit.Step, r.Visit.Leaving = stored.StepRoute, e.ID
	}
	err := r.act(slices.Concat(onExit, e.OnTransition))
	if err == nil {
		r.enter(e.To, e.ID)
	}
	return err
}

// raise makes err the state's error, for its onError edges or else the run's end.
func (r *Fold) raise(err *schemas.Error) {
	s := r.state()
	if s == nil || len(s.OnError) == 0 || r.Visit.Step == stored.StepRecover {
		r.fail(err)
		return
	}
	r.halt()
	r.Error = r.own(err)
	r.Visit.Step, r.Visit.Leaving, r.Visit.Acted, r.Visit.Decided = stored.StepRecover, 0, 0, nil
	r.note(schemas.Event{Type: schemas.EventErrored, Error: r.Error})
}

// own returns a copy of an error, as one of the current state.
func (r *Run) own(err *schemas.Error) *schemas.Error {
	return &schemas.Error{
		Kind: err.Kind, Message: err.Message, Code: err.Code, State: r.State, Final: err.Final, Private: err.Private || r.mayQuotePrivate(err.Kind),
	}
}

func (r *Fold) recover(s *compiled.State) (moved bool, err *schemas.Error) {
	edge, asking, err := r.choose(s.OnError, true)
	switch {
	case err != nil || asking:
		return false, err
	case edge == nil && r.Error == nil:
		return false, r.noTransition(s)
	case edge == nil:
		return false, r.Error
	}
	return true, r.fire(edge, nil)
}

func (r *Run) noTransition(s *compiled.State) *schemas.Error {
	var b strings.Builder
	fmt.Fprintf(&b, "no edge out of %s can fire, and nothing is left to wait for", s.Name)
	if absent := r.absent(s, ""); len(absent) > 0 {
		fmt.Fprintf(&b, "; required but absent: %s", strings.Join(absent, ", "))
	}
	if len(s.Transitions) == 0 {
		b.WriteString(": it has no transitions, and is not terminal")
	}
	for _, e := range s.Transitions {
		for i, guard := range e.Guards {
			if b.Len() > schemas.MaxErrorBytes {
				break
			}
			if i == 0 {
				fmt.Fprintf(&b, "; to %s: ", e.To.Name)
			} else {
				b.WriteString(" and ")
			}
			if holds, decided := r.Visit.Decided[guard.Function]; decided {
				fmt.Fprintf(&b, "%s (it said %t)", guard.Function, holds)
			} else if guard.Expr != nil {
				b.WriteString(guard.Expr.Explain(scope{Run: r}))
			} else {
				b.WriteString(guard.Function)
			}
		}
	}
	return errorOf(schemas.KindNoTransition, "%s", b.String())
}
