package workflow

import (
	"slices"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// WaitOption adjusts how a state waits for a variable.
type WaitOption func(*spec.RequirementSpec)

// Optional lets the state be left while the variable is absent.
func Optional() WaitOption { return func(r *spec.RequirementSpec) { r.Required = new(false) } }

// Keep lets a value from before the visit count, so that nobody is asked for a variable that has one.
func Keep() WaitOption { return func(r *spec.RequirementSpec) { r.Keep = true } }

// Submitter is an option of [State.Ask] that lets the submitter of the root run answer too.
var Submitter WaitOption = func(r *spec.RequirementSpec) {
	if r.From.Kind == schemas.FromUser {
		r.From.Kind = schemas.FromSubmitter
	}
}

// Ask waits for a person to give a variable. Each visit asks anew. The label is a template.
func (s *State) Ask(v Field, label string, options ...WaitOption) *State {
	return s.requires(v, spec.RequirementSpec{From: spec.Writer{Kind: schemas.FromUser}, Label: label}, options)
}

// Await waits for another system to give a variable. An event that comes early is kept.
func (s *State) Await(v Field, options ...WaitOption) *State {
	return s.requires(v, spec.RequirementSpec{From: spec.Writer{Kind: schemas.FromEvent}}, options)
}

// Require summons an agent to give a variable, with the state's description as its objective. Each visit
// asks anew.
func (s *State) Require(v Field, agent string, options ...WaitOption) *State {
	return s.requires(v, spec.RequirementSpec{From: spec.Writer{Agent: agent}}, options)
}

func (s *State) requires(v Field, r spec.RequirementSpec, options []WaitOption) *State {
	r.Name = v.field().name
	for _, option := range options {
		option(&r)
	}
	if !r.Keep && r.From.Kind != schemas.FromEvent {
		s.spec.OnEnter = append(s.spec.OnEnter, clearing(v))
	}
	s.spec.Requires = append(s.spec.Requires, r)
	return s
}

// takes reports whether the state waits for a person or another system to give the variable.
func (s *State) takes(v *variable) bool {
	return s != nil && slices.ContainsFunc(s.spec.Requires, func(r spec.RequirementSpec) bool {
		return r.Name == v.name && r.From.Agent == ""
	})
}
