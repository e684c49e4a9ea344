package workflow

import (
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// Given is what a [Step] from [Workflow.NewStep] shows its function. Each is what the Step's method of that
// name returns.
type Given struct {
	Input, RunInput, Output string
	Data                    any
	Err                     *schemas.Error
	Index, Visits           int
	// These three are what [Step.Undone] returns.
	UndoKey, UndoInput string
	UndoFinished       bool
	// Values are those of the variables. The others have their defaults.
	Values []Value
}

// NewStep makes a Step with no mesh behind it, on which a test can call one of the workflow's functions. Afterwards
// [Var.Get] on it gives what the function has set, and [Step.Result] its data. What would fail the attempt, such
// as reading an absent variable, panics.
func (w *Workflow) NewStep(given Given) *Step {
	call := &stageworker.Call{Summon: schemas.Summon{
		Run: "test", Key: "test", Undoes: given.UndoKey, Attempt: 1, Machine: w.name, Context: map[string]schemas.Value{},
		Input: schemas.Value{Inline: given.Input}, RunInput: &schemas.Value{Inline: given.RunInput},
		Scope: &schemas.Scope{
			Output: schemas.Value{Inline: given.Output}, Data: schemas.Value{Inline: must(codec.Plain(given.Data))},
			Error: given.Err, Index: given.Index, Visits: max(given.Visits, 1),
			UndoInput: &schemas.Value{Inline: given.UndoInput}, UndoFinished: given.UndoFinished,
		},
	}}
	s := &Step{call: call, role: roleAny}
	for _, v := range w.vars {
		if v.spec.Default != nil {
			call.Context[v.name] = schemas.Value{Inline: s.changed(v, v.spec.Default)}
		}
	}
	for _, v := range given.Values {
		value := s.changed(v.v, v.value)
		if bytes, isBlob := value.([]byte); isBlob {
			value = string(bytes)
		}
		call.Context[v.v.name] = schemas.Value{Inline: value}
	}
	return s
}
