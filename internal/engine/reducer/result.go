package reducer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// outcome is a successful attempt's result, from a worker or from a child run.
type outcome struct {
	output      schemas.Value
	data        func() (any, error)
	set, assign map[string]schemas.Value
	structured  bool
	seen        int
	context     map[string]schemas.Value // of a child
	private     bool                     // a child's output has gone into a private field
}

// succeeded hands a result to whatever the call was for.
func (r *Fold) succeeded(i int, o outcome) {
	c := &r.Calls[i]
	var misfit error
	switch c.Role {
	case stored.RoleTurn:
		if err := r.turnEnded(r.close(i), o); err != nil {
			r.raise(err)
		}
		return
	case stored.RoleWork:
		misfit = r.workSucceeded(c, o)
	case stored.RoleHook:
		misfit = r.hookReturned(c, o)
	case stored.RoleCondition:
		misfit = r.conditionReturned(c, o)
	case stored.RoleUndo:
		misfit = r.undoReturned(c, o)
	}
	if misfit == nil {
		if r.close(i).Role == stored.RoleHook {
			r.reconsider()
		}
		return
	}
	c.Unknown = true // the callee did its work, even though its result is no use
	r.attemptFailed(i, errorOf(schemas.KindInvalidOutput, "%s: %v", c.Callee, misfit))
}

func (r *Fold) hookReturned(c *stored.Call, o outcome) error {
	changes, err := r.writes(c, o)
	if err != nil {
		return err
	}
	if r.Visit.Step == stored.StepInputHook {
		input, err := r.takeText(o.output)
		if err != nil {
			return err
		}
		plain, err := o.data()
		if _, isMap := plain.(map[string]any); err != nil || plain != nil && !isMap {
			return errors.Join(errors.New("an input hook's data must be a map of the child's fields"), err)
		}
		with, err := r.values.hold(plain, inlineBytes)
		if err != nil {
			return err
		}
		r.Visit.Input = &input
		if plain != nil {
			r.Visit.With = &with
		}
	}
	if r.Visit.Step <= stored.StepInputHook {
		changes = slices.DeleteFunc(changes, func(c change) bool { return c.added == nil && r.justGiven(c.field.Name) })
	}
	if r.Visit.Step == stored.StepEnterHook {
		r.keepBeforeHook(changes)
	}
	event := r.written(c.Callee, changes...)
	if r.Visit.Changed != nil {
		r.Visit.Changed = append(r.Visit.Changed, event.Fields...)
	}
	r.Visit.Step++
	r.noteCall(c, event)
	return nil
}

// undoReturned keeps what a function writes. An agent has no fields here, and has undone its step
// whatever it says.
func (r *Fold) undoReturned(c *stored.Call, o outcome) (err error) {
	var changes []change
	if r.machine.Functions[c.Callee] {
		if changes, err = r.writes(c, o); err != nil {
			return err
		}
	}
	r.noteCall(c, r.written(c.Callee, changes...))
	return nil
}

func (r *Fold) conditionReturned(c *stored.Call, o outcome) error {
	verdict := schemas.Field{Name: "output", Type: schemas.TypeBool}
	plain, _ := fieldtype.Read(verdict, codec.Text(o.output.Inline))
	holds, isBool := plain.(bool)
	if !isBool {
		return errors.New("a condition's output must be true or false")
	}
	if r.Visit.Decided == nil {
		r.Visit.Decided = map[string]bool{}
	}
	r.Visit.Decided[c.Callee] = holds
	r.noteCall(c, schemas.Event{Type: schemas.EventDecided, Holds: &holds})
	return nil
}

// writable lists the fields that a call's state lets it write.
func (r *Run) writable(c *stored.Call) (fields []*compiled.Field) {
	switch c.Role {
	case stored.RoleWork:
		return declared(r.state(), c.Index).Writes
	case stored.RoleTurn:
		for _, q := range r.state().Requires {
			if q.Agent == c.Callee {
				fields = append(fields, q.Field)
			}
		}
	}
	return fields
}

// writes checks a result's context writes against who owns each field, and against their types.
func (r *Run) writes(c *stored.Call, o outcome) (changes []change, err error) {
	function := r.machine.Functions[c.Callee]
	if len(o.assign) > 0 && !function {
		return nil, errors.New("only the machine's own functions may assign")
	}
	for _, name := range sortedKeys(o.assign) {
		if _, twice := o.set[name]; twice {
			return nil, fmt.Errorf("field %s is both set and assigned", name)
		}
	}
	var missed []unseen
	if len(o.assign) > 0 {
		if missed, err = r.unseenBy(c, o.seen); err != nil {
			return nil, err
		}
	}
	for _, name := range slices.Concat(sortedKeys(o.assign), sortedKeys(o.set)) {
		f := r.machine.Field(name)
		if allowed := r.writable(c); !function && !slices.Contains(allowed, f) {
			return nil, notYours(name, r.State, allowed)
		} else if f == nil {
			return nil, unknownField(r.machine, name)
		}
		var next change
		if assigned, ok := o.assign[name]; ok {
			next, err = r.replaceSeen(f, Offer{Value: assigned}, missed)
		} else {
			next, err = r.write(f, Offer{Value: o.set[name]})
			if fieldtype.Collects(f.Type) {
				next.added = &Offer{Value: o.set[name]}
			}
		}
		if err != nil {
			return nil, err
		}
		changes = append(changes, next)
	}
	return changes, nil
}

func notYours(field, state string, allowed []*compiled.Field) error {
	names := make([]string, len(allowed))
	for i, f := range allowed {
		names[i] = f.Name
	}
	return fmt.Errorf("%q may not be written in state %s, where this agent may write %s", codec.Cut(field, schemas.MaxNameLength),
		state, cmp.Or(strings.Join(names, ", "), "nothing (see `writes`)"))
}
