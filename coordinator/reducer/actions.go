package reducer

import (
	"fmt"

	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// maxEmitBytes lets an emitted event travel as one message.
const maxEmitBytes = 512 << 10

// act runs the actions that the visit has not run yet.
func (r *Revision) act(actions []machine.Action) *schemas.Error {
	for ; r.Visit.Acted < len(actions); r.Visit.Acted++ {
		a, err := actions[r.Visit.Acted], error(nil)
		switch {
		case a.Emit != nil:
			err = r.emit(a.Emit)
		case a.Assign != nil:
			err = r.bind(a.Assign, r.replace)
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
func (r *Revision) bind(bindings []machine.Binding, how func(*machine.Field, Offer) (change, error)) error {
	changes := make([]change, len(bindings))
	for i, b := range bindings {
		offer, err := scope{run: r.run}.offer(b.Value)
		if err != nil {
			return err
		}
		if changes[i], err = how(r.env.Machine.Field(b.Name), offer); err != nil {
			return err
		}
	}
	r.keep(byMachine, changes...)
	return nil
}

func (r *Revision) emit(e *machine.Emit) error {
	event := schemas.Event{Type: e.Type}
	if e.Data != nil {
		plain, err := e.Data.Value(scope{run: r.run})
		if err != nil {
			return err
		}
		if event.Data = []byte(schemas.JSON(plain)); len(event.Data) > maxEmitBytes {
			return fmt.Errorf("the data of the event %s is larger than the limit of %d KiB", e.Type, maxEmitBytes>>10)
		}
	}
	r.note(event)
	return nil
}
