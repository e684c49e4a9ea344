package workflow

import (
	"slices"

	"github.com/stagebell/stagebell/internal/spec"
)

// Work is a call: to a function, an agent or another workflow.
type Work struct {
	// Name is the branch's in the state's data and in [Branch]. The default is that of its callee.
	Name string
	// Attach is that of [State] for a branch.
	Attach []Field

	callee string // or, for a function, its branch
	action Action
	child  *Workflow
	// function tells a nil action from none.
	function bool
	choices  []string
	spec     spec.CallSpec // all but the callee
}

// Do is a function as a branch of [State.Parallel].
func Do(branch string, action Action) Work {
	return Work{callee: branch, action: action, function: true}
}

// Call is an agent or machine as a branch of [State.Parallel].
func Call(name string) Work { return Work{callee: name} }

// Child is another workflow as a branch of [State.Parallel].
func Child(child *Workflow) Work {
	if child == nil {
		return Work{}
	}
	return Work{callee: child.name, child: child}
}

// Input is [State.Input] for a branch.
func (w Work) Input(template any) Work {
	w.spec.Input = template
	return w
}

// Into stores the branch's output in a variable, read by the variable's type.
func (w Work) Into(v Field) Work {
	w.spec.Into = v.field().name
	return w
}

// With is [State.With] for a branch.
func (w Work) With(field string, value any) Work {
	w.spec.With = append(slices.Clip(w.spec.With), spec.Named[any]{Name: field, Value: value})
	return w
}

// Writes is [State.Writes] for a branch.
func (w Work) Writes(vars ...Field) Work {
	for _, v := range vars {
		w.spec.Writes = append(slices.Clip(w.spec.Writes), v.field().name)
	}
	return w
}
