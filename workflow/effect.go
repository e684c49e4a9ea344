package workflow

import (
	"slices"

	"github.com/stagebell/stagebell/internal/spec"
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
