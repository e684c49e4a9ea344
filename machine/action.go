package machine

import (
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// actions compiles a list of actions, and returns what they do to the presence of fields.
func (c *compiler) actions(specs *[]spec.ActionSpec, extra expr.Extra) (actions []compiled.Action, effects []effect) {
	for i := range *specs {
		decl := &(*specs)[i]
		if n := c.count(&decl.Assign, &decl.Append, &decl.Emit); !c.Partial(decl) && (n != 1 || decl.Assign == nil && decl.Append == nil && decl.Emit == nil && !c.Damaged(decl)) {
			c.Errorf(decl, "an action is exactly one of assign, append and emit, with its values: give each an item of its own")
		}
		var action compiled.Action
		for j := range decl.Assign {
			entry := &decl.Assign[j]
			f := c.field(&entry.Name)
			tree := c.assigned(&entry.Value, f, extra)
			action.Assign = append(action.Assign, compiled.Binding{Name: entry.Name, Value: tree})
			if f != nil {
				effects = append(effects, assignEffect(mention{f, &entry.Name}, tree))
			}
		}
		for j := range decl.Append {
			entry := &decl.Append[j]
			f := c.field(&entry.Name)
			tree := c.tree(&entry.Value, nil, extra)
			action.Append = append(action.Append, compiled.Binding{Name: entry.Name, Value: tree})
			if f != nil && !fieldtype.Collects(f.Type) && !c.untyped[f] {
				c.Errorf(&entry.Name, "append adds to a list or a map, but field %q is of type %s: use assign, or make it a list", f.Name, f.Type)
			} else if f != nil && tree != nil && !codec.Blank(entry.Value) {
				effects = append(effects, effect{mention{f, &entry.Name}, "an action appends to it"})
			}
		}
		if decl.Emit != nil && !c.Bad(&decl.Emit) {
			action.Emit = c.emit(decl.Emit, extra)
		}
		actions = append(actions, action)
	}
	if c.Damaged(specs) {
		effects = append(effects, unknownEffect)
	}
	return actions, effects
}

// assigned compiles a value that replaces a field's, and checks it as far as can be done before a run.
func (c *compiler) assigned(at *any, f *compiled.Field, extra expr.Extra) *expr.Tree {
	tree := c.tree(at, f, extra)
	if tree == nil || f == nil {
		return tree
	}
	if value, isLiteral := tree.Literal(); isLiteral {
		c.fit(at, f, value)
	} else if t, known := tree.Type(); known && !mayFit(t, f.Type) {
		c.Warnf(at, "this is of type %s and field %q of type %s, so the run would fail here: write exactly one {{ }}, and convert inside it, as in {{ int(output) }} or {{ string(index) }}",
			t, f.Name, f.Type)
	}
	return tree
}

func mayFit(value, field schemas.Type) bool {
	numeric := func(t schemas.Type) bool { return t == schemas.TypeInt || t == schemas.TypeNumber }
	return value == field || value == schemas.TypeJSON || field == schemas.TypeJSON ||
		decode.AsTyped(value) && decode.AsTyped(field) || numeric(value) && numeric(field)
}

func (c *compiler) emit(decl *spec.EmitSpec, extra expr.Extra) *compiled.Emit {
	emit := &compiled.Emit{Type: schemas.EventType(decl.Type)}
	const taken = "%q is one of Stagebell's own event types: choose another, such as order-%[1]s"
	if c.check(&decl.Type, naming.Check("event type", decl.Type)) && spec.ReservedEvent(emit.Type) {
		c.Errorf(&decl.Type, taken, decl.Type)
	} else if spec.StreamedEvent(emit.Type) {
		c.refuse(&decl.Type, taken, decl.Type)
	}
	if decl.Data != nil {
		emit.Data = c.tree(&decl.Data, nil, extra)
	}
	return emit
}
