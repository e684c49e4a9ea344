package workflow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// Effect is something that a run does on its way, with no trip to a worker. It has one of Assign, Append and Emit.
type Effect struct {
	// Assign replaces a variable's value, and Append adds to a slice or merges into a map.
	Assign, Append Field
	// Emit is the type of an event to publish.
	Emit string
	// Value is what is assigned, appended or emitted. Templates in it are expanded at any depth.
	Value any
}

// Causing has effects as an edge is taken.
func Causing(effects ...Effect) EdgeOption {
	return func(e *edge) { e.spec.OnTransition = withEffects(e.spec.OnTransition, effects) }
}

func withEffects(actions []spec.ActionSpec, effects []Effect) []spec.ActionSpec {
	actions = slices.Clip(actions)
	for _, e := range effects {
		var action spec.ActionSpec
		if e.Assign != nil {
			action.Assign = spec.Ordered[any]{{Name: e.Assign.field().name, Value: e.Value}}
		}
		if e.Append != nil {
			action.Append = spec.Ordered[any]{{Name: e.Append.field().name, Value: e.Value}}
		}
		if e.Emit != "" {
			action.Emit = &spec.EmitSpec{Type: e.Emit, Data: e.Value}
		}
		actions = append(actions, action)
	}
	return actions
}

// head is the workflow's machine, less its variables and states.
func (w *Workflow) head() *spec.FSM {
	fsm := &spec.FSM{Name: w.name, Version: w.Version, Description: w.Description, Policy: w.policy, Schedule: unlessZero(spec.Schedule(w.Schedule))}
	p, given := &fsm.Policy, &w.Policy
	p.Share, p.Priority, p.Concurrency = given.Share, given.Priority, unlessZero(spec.ConcurrencySpec(given.Concurrency))
	p.MaxExchangesPerStage, p.MaxExchangesPerAgentPerStage = given.MaxExchangesPerStage, given.MaxExchangesPerAgentPerStage
	p.CheckpointEvery = given.CheckpointEvery
	if given.HoldOnFailure {
		p.OnFailure = spec.OnFailureHold
	}
	return fsm
}

// settled is the state's declaration with its exported fields.
func (s *State) settled() spec.StateSpec {
	decl, undo := s.spec, &s.Compensation
	decl.OnEnter, decl.OnExit = withEffects(decl.OnEnter, s.Entering), withEffects(decl.OnExit, s.Leaving)
	if s.MaxBackoff != 0 {
		retry := *cmp.Or(decl.Retry, new(spec.RetrySpec))
		retry.MaxBackoff, decl.Retry = duration(s.MaxBackoff), &retry
	}
	if undo.Input != "" {
		decl.Compensate.Input = undo.Input
	}
	decl.Compensate.Timeout = duration(undo.Timeout)
	decl.Compensate.Retry = unlessZero(spec.RetrySpec{Attempts: undo.Attempts, Backoff: duration(undo.Backoff), MaxBackoff: duration(undo.MaxBackoff)})
	return decl
}

func duration(d time.Duration) *schemas.Duration { return unlessZero(schemas.Duration(d)) }

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}

// limit is that of an agent which the workflow serves, and the state that sets it.
type limit struct {
	schemas.Limit
	place place
}

// limit notes a state's for each of its calls.
func (b stateBuild) limit(decl *spec.StateSpec) {
	s, names := b.state, []string{decl.Call}
	if s.Limit == (schemas.Limit{}) {
		return
	}
	for _, branch := range decl.Parallel {
		names = append(names, branch.Call)
	}
	for _, r := range decl.Requires {
		names = append(names, r.From.Agent)
	}
	for _, work := range s.work {
		names = append(names, work.choices...)
	}
	names = slices.DeleteFunc(names, func(name string) bool { return b.handlers[name] == nil })
	if len(names) == 0 {
		b.report(s.place, "state %s has a Limit, but calls no function and no agent that the workflow serves: put it in the agent's own entry", s.name)
	}
	for _, name := range names {
		if other, set := b.limits[name]; set && other.Limit != s.Limit {
			b.report(s.place, "state %s gives %s another Limit than line %d does: an agent has one, over all its calls", s.name, name, other.place.line)
		}
		b.limits[name] = limit{s.Limit, s.place}
	}
}

// limitEntry stands for the hash of an entry that only holds a state's limit. So a later build can tell it from one
// that an operator has applied, and lift it.
const limitEntry = "workflow"

func (b *build) limitFiles() (files []machine.File) {
	for _, name := range slices.Sorted(maps.Keys(b.limits)) {
		l := b.limits[name]
		origin := func(string, string) (string, int) { return l.place.file, l.place.line }
		files = append(files, machine.File{Name: fmt.Sprint(name, "#limit"), Data: []byte(limitSource(name, l.Limit).Text), Origin: origin})
	}
	return files
}

func limitSource(name string, l schemas.Limit) schemas.Source {
	text, _ := spec.Definition{Agents: []schemas.Agent{{ID: name, Type: schemas.AgentExternal, Limit: l}}}.Canonical() // it has no user's value
	return schemas.Source{Name: name, Language: schemas.Language, Text: string(text), Entry: limitEntry}
}
