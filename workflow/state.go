package workflow

import (
	"context"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// Action is a state's work. What it returns is the state's output. An error or a panic fails the attempt.
type Action func(ctx context.Context, s *Step) (output string, err error)

// Hook runs around a state's work, or undoes it. It may set variables, and leaves the output alone.
type Hook func(ctx context.Context, s *Step) error

// State is one state of a workflow. It does one kind of work, or none, and then takes the first edge
// that holds. Its methods return the state, so that they chain.
//
// The order in a visit is OnEnter, MapInput, the work, MapOutput, OnExit, and then the conditions.
type State struct {
	// Limit bounds the calls of the state's function, or of each agent that it calls and that the workflow serves,
	// over all runs and workers.
	Limit schemas.Limit
	// Attach lists the []byte variables that the model agents which the state calls are sent as images or documents.
	Attach []Field
	// MaxBackoff is the longest wait of [State.Retry]. The default is 5 minutes.
	MaxBackoff time.Duration
	// Compensate adjusts [State.Undo] or [State.UndoBy]. Input is like [State.Input], and can also read undo.key, undo.input and
	// undo.finished. With none of Attempts, Backoff and MaxBackoff, the undo has the state's retry.
	Compensate struct {
		Input                        any
		Attempts                     int
		Backoff, MaxBackoff, Timeout time.Duration
	}
	// Entering has its effects before OnEnter, and Leaving as an edge other than an error edge is taken.
	Entering, Leaving []Effect

	name  string
	place place
	spec  spec.StateSpec // all but the calls, the hooks and the edges

	work, branches []Work
	call           Work // what is said of the work, whichever it is

	enter, mapOutput, exit, undo Hook
	mapInput                     Action
	edges, onError               []edge
	twice                        []string // the methods that take one function, and were given another
}

// Do makes a function the state's work.
func (s *State) Do(action Action) *State { return s.does(Do("", action)) }

// Call makes an agent, or a machine that is applied to the mesh, the state's work.
func (s *State) Call(name string) *State { return s.does(Call(name)) }

// CallOneOf is [State.Call] with a name that is chosen at run time, by a template. Any name that is not
// among the choices is the error expression.
func (s *State) CallOneOf(template string, choices ...string) *State {
	return s.does(Work{callee: template, choices: choices})
}

// Child makes a run of another workflow the state's work. It is applied and served with this one.
func (s *State) Child(child *Workflow) *State { return s.does(Child(child)) }

func (s *State) does(work Work) *State {
	s.work = append(s.work, work)
	return s
}

// Parallel makes calls at once. The state's output is theirs, joined by a blank line, and its data lists them.
func (s *State) Parallel(branches ...Work) *State {
	s.branches, s.spec.Parallel = append(s.branches, branches...), []spec.BranchSpec{}
	return s
}

// ForEach does the state's work once for each item of a list, given as a CEL expression such as
// [Var.Expr] returns. The item is the input.
func (s *State) ForEach(list string) *State {
	s.spec.ForEach = list
	return s
}

// Concurrency is how many items of ForEach run at once. The default is 16.
func (s *State) Concurrency(n int) *State {
	s.spec.Concurrency = n
	return s
}

// Join ends a Parallel or ForEach once n calls have succeeded, and cancels the rest. The default is all.
func (s *State) Join(n int) *State {
	s.spec.Join = schemas.Join(strconv.Itoa(n))
	return s
}

// Settled makes a Parallel or ForEach wait for every call, and never fail.
func (s *State) Settled() *State {
	s.spec.Join = schemas.JoinSettled
	return s
}

// Loop repeats the state's work, each output being the next input, until a CEL condition holds. Reaching
// limit first is the error loop_exhausted. With no condition, limit is the count. To repeat while a Go
// condition holds, lead [State.When] back to the state.
func (s *State) Loop(limit int, until string) *State {
	s.spec.Loop = &spec.LoopSpec{Max: limit, Until: until}
	return s
}

// Describe says what the state is for, as a template. Agents get it as their objective.
func (s *State) Describe(template string) *State {
	s.spec.Description = template
	return s
}

// Input sets the input of the state's work: a template, or a map, slice or struct with templates at any depth,
// which is sent as JSON. The default is the last output or, before any, the run's input.
func (s *State) Input(template any) *State {
	s.call = s.call.Input(template)
	return s
}

// Into stores the state's output in a variable, read by the variable's type.
func (s *State) Into(v Field) *State {
	s.call = s.call.Into(v)
	return s
}

// With sets an input field of the machine that the state calls. Templates in value are expanded at any depth.
func (s *State) With(field string, value any) *State {
	s.call = s.call.With(field, value)
	return s
}

// Writes lets the agent that the state calls write variables. A function needs no such leave.
func (s *State) Writes(vars ...Field) *State {
	s.call = s.call.Writes(vars...)
	return s
}

// once notes a method that would replace what it was given before.
func (s *State) once(method string, given bool) {
	if given {
		s.twice = append(s.twice, method)
	}
}

// MapInput works out the input of the state's work. For a child, it may also use [Var.Pass].
func (s *State) MapInput(mapper Action) *State {
	s.once("MapInput", s.mapInput != nil)
	s.mapInput = mapper
	return s
}

// MapOutput takes what it needs from the work's output and data. A child's data is its variables.
func (s *State) MapOutput(mapper Hook) *State {
	s.once("MapOutput", s.mapOutput != nil)
	s.mapOutput = mapper
	return s
}

// OnEnter runs first in each visit, also in a terminal state.
func (s *State) OnEnter(hook Hook) *State {
	s.once("OnEnter", s.enter != nil)
	s.enter = hook
	return s
}

// OnExit runs after the work and before the conditions. An error edge skips it.
func (s *State) OnExit(hook Hook) *State {
	s.once("OnExit", s.exit != nil)
	s.exit = hook
	return s
}

// Undo says how the state's work is taken back: if the run fails or is cancelled, the hook runs with the work's output
// as its input or, if it is unknown whether the work was done, with the work's own input.
func (s *State) Undo(hook Hook) *State {
	s.once("Undo", s.undo != nil || s.spec.Compensate.Call != "")
	s.undo = hook
	return s
}

// UndoBy is [State.Undo] by an agent or machine.
func (s *State) UndoBy(name string) *State {
	s.once("Undo", s.undo != nil || s.spec.Compensate.Call != "")
	s.spec.Compensate.Call = name
	return s
}

// Timeout limits each attempt at each of the state's calls and functions.
func (s *State) Timeout(d time.Duration) *State {
	s.spec.Timeout = new(schemas.Duration(d))
	return s
}

// Retry gives each of the state's calls and functions this many attempts in all. The wait doubles from backoff.
func (s *State) Retry(attempts int, backoff time.Duration) *State {
	s.spec.Retry = &spec.RetrySpec{Attempts: attempts, Backoff: new(schemas.Duration(backoff))}
	return s
}

// Emit publishes an event of the given type on entry. Templates in data are expanded at any depth.
func (s *State) Emit(eventType string, data any) *State {
	s.spec.OnEnter = append(s.spec.OnEnter, spec.ActionSpec{Emit: &spec.EmitSpec{Type: eventType, Data: data}})
	return s
}

// Output sets a terminal state's result, as a template.
func (s *State) Output(template string) *State {
	s.spec.Output = &template
	return s
}

// Fail makes a terminal state fail the run, with a template as its message.
func (s *State) Fail(template string) *State {
	s.spec.Fail = &template
	return s
}
