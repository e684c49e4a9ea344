package workflow

import (
	"fmt"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// Condition decides whether to take an edge. Its verdict is recorded, and it is asked again only if an
// answer changes the run while it stays in the state. It may not set variables.
type Condition func(s *Step) bool

type edge struct {
	spec      spec.EdgeSpec
	condition Condition
	name      string
	// conditional tells a nil condition from none.
	conditional, fallback bool
}

// EdgeOption adjusts an edge.
type EdgeOption func(*edge)

// Priority puts an edge before those with a lower one. The default is 0; equals go in the order declared.
func Priority(n int) EdgeOption { return func(e *edge) { e.spec.Priority = n } }

// Only adds a CEL condition to an edge, such as "error.kind == 'timeout'" to one of [State.OnError].
func Only(condition string) EdgeOption {
	return func(e *edge) { e.spec.Guards = append(e.spec.Guards, spec.GuardSpec{Expression: condition}) }
}

// OnlyWhen adds a Go condition to an edge.
func OnlyWhen(condition Condition) EdgeOption {
	return func(e *edge) { e.condition, e.conditional = condition, true }
}

// Named names an edge's Go condition. Graphs and histories then show "if-NAME" in place of "to-STATE", and
// the function is bound by that name. Conditions that lead to the same state need it.
func Named(name string) EdgeOption { return func(e *edge) { e.name = name } }

// Clear empties variables as the edge is taken, so that a later state waits for them again.
func Clear(vars ...Field) EdgeOption {
	return func(e *edge) { e.spec.OnTransition = append(e.spec.OnTransition, clearing(vars...)) }
}

func clearing(vars ...Field) (action spec.ActionSpec) {
	for _, v := range vars {
		action.Assign = append(action.Assign, spec.Named[any]{Name: v.field().name, Value: ""})
	}
	return action
}

func newEdge(to string, options []EdgeOption, own ...EdgeOption) edge {
	e := edge{spec: spec.EdgeSpec{ToState: to}}
	for _, option := range append(own, options...) {
		option(&e)
	}
	return e
}

// When goes to a state if a Go function says so. The function is bound by the two states' names,
// unless it is [Named].
func (s *State) When(condition Condition, to string, options ...EdgeOption) *State {
	s.edges = append(s.edges, newEdge(to, options, OnlyWhen(condition)))
	return s
}

// If goes to a state if a CEL condition holds, such as [Var.Is] and [Split] return. Unlike
// [State.When], it takes no trip to a worker.
func (s *State) If(condition, to string, options ...EdgeOption) *State {
	s.edges = append(s.edges, newEdge(to, options, Only(condition)))
	return s
}

// After goes to a state once the visit is d old, whether or not its work is done. The timer is durable.
func (s *State) After(d time.Duration, to string, options ...EdgeOption) *State {
	s.edges = append(s.edges, newEdge(to, options, func(e *edge) { e.spec.After = new(schemas.Duration(d)) }))
	return s
}

// Then goes to a state if no other edge does, including any that is added later.
func (s *State) Then(to string, options ...EdgeOption) *State {
	s.edges = append(s.edges, newEdge(to, options, func(e *edge) { e.fallback = true }))
	return s
}

// OnError goes to a state when this one has failed and its retries are used up. See [Step.Err].
func (s *State) OnError(to string, options ...EdgeOption) *State {
	s.onError = append(s.onError, newEdge(to, options))
	return s
}

// Split is a condition for [State.If] that holds for a share, from 0 to 1, of a variable's values: an A/B
// test. One value always gets the same arm of one test, and each test's name deals the values anew.
// The run's path shows the arm that it took.
func Split(key Field, test string, share float64) string {
	return fmt.Sprintf("split(%s, %s) < %s", key.field().expr(), strconv.Quote(test), literal(share))
}
