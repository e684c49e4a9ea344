package reducer

import (
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

// maxEmitBytes lets an emitted event travel as one message.
const maxEmitBytes = 512 << 10

// act runs the actions that the visit has not run yet.
func (r *Fold) act(actions []compiled.Action) *schemas.Error {
	for ; r.Visit.Acted < len(actions); r.Visit.Acted++ {
		a, err := actions[r.Visit.Acted], error(nil)
		switch {
		case a.Emit != nil:
			err = r.emit(a.Emit)
		case a.Assign != nil:
			err = r.bind(r.unpinned(a.Assign), r.replace)
		default:
			err = r.bind(a.Append, r.write)
		}
		if err != nil {
			return asError(schemas.KindExpression, err)
		}
	}
	return nil
}

// bind computes every value before it stores one.
func (r *Fold) bind(bindings []compiled.Binding, how func(*compiled.Field, Offer) (change, error)) error {
	changes := make([]change, len(bindings))
	for i, b := range bindings {
		offer, err := scope{Run: r.Run}.offer(b.Value)
		if err != nil {
			return err
		}
		if changes[i], err = how(r.machine.Field(b.Name), offer); err != nil {
			return err
		}
	}
	if r.Visit.Entering {
		r.keepBefore(changes)
	}
	r.keep(byMachine, changes...)
	return nil
}

// keepBefore notes what onEnter is about to overwrite, so that a repair can enter the state anew.
func (r *Fold) keepBefore(changes []change) {
	if r.Visit.Before == nil && len(changes) > 0 {
		r.Visit.Before = make(map[string]schemas.Value, len(changes))
	}
	for _, c := range changes {
		if _, kept := r.Visit.Before[c.field.Name]; !kept {
			r.Visit.Before[c.field.Name] = r.Context[c.field.Name]
		}
	}
}

// unpinned leaves out the assignments of onEnter that would discard a value which an operator gave.
func (r *Fold) unpinned(bindings []compiled.Binding) []compiled.Binding {
	if !r.Visit.Entering || r.pinned == nil {
		return bindings
	}
	return slices.DeleteFunc(slices.Clone(bindings), func(b compiled.Binding) bool {
		return slices.Contains(r.pinned, b.Name) && !reads(b.Value.Reads(), b.Name)
	})
}

func (r *Fold) emit(e *compiled.Emit) error {
	event := schemas.Event{Type: e.Type}
	if e.Data != nil {
		plain, err := e.Data.Value(scope{Run: r.Run})
		if err != nil {
			return err
		}
		event.Data = []byte(schemas.JSON(plain))
		if len(event.Data) > maxEmitBytes {
			return fmt.Errorf("the data of the event %s is larger than the limit of %d KiB", e.Type, maxEmitBytes>>10)
		}
	}
	r.note(event)
	return nil
}
