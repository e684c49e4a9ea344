package expr

import (
	"maps"
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"

	"github.com/stagebell/stagebell/internal/codec"
)

// Shape is what a schema says of a value. Its methods return nil where nothing is known.
type Shape interface {
	// Members lists the only keys that an object may have, if there is such a list.
	Members() (names []string, closed bool)
	Member(name string) Shape
	// Item is the shape of every item of a list, or value of a map.
	Item() Shape
}

// origin is what the checker's types do not tell of a value.
type origin struct {
	json  bool // it may hold a number from JSON, or one that was worked out from such a number
	shape Shape
}

func (o origin) item() origin {
	if o.shape != nil {
		o.shape = o.shape.Item()
	}
	return o
}

// trace notes the origin of each node of the checked tree, and reports members that a shape rules out.
func (c *compiler) trace(e ast.Expr, locals map[string]origin) origin {
	var o origin
	switch e.Kind() {
	case ast.IdentKind:
		o = locals[e.AsIdent()]
		if r := c.references[e.ID()]; r != nil {
			o = c.originOf(r)
		}
	case ast.SelectKind:
		o = c.traceMember(e, e.AsSelect().Operand(), c.trace(e.AsSelect().Operand(), locals), e.AsSelect().FieldName())
	case ast.ListKind:
		o = c.traceAll(e.AsList().Elements(), locals)
	case ast.MapKind:
		o = c.traceAll(keysAndValues(e), locals)
	case ast.CallKind:
		o = c.traceCall(e, locals)
	case ast.ComprehensionKind:
		o = c.traceLoop(e.AsComprehension(), locals)
	}
	c.origins[e.ID()] = o
	return o
}

func (c *compiler) originOf(r *reference) origin {
	o := origin{json: r.typ == types.DynType || r.typ == listType || r.typ == mapType}
	if r.field != nil {
		o.shape = c.shapes[r.field.Name]
	} else if r.path == "item" {
		o.shape = c.item
	}
	return o
}

func (c *compiler) traceAll(exprs []ast.Expr, locals map[string]origin) (o origin) {
	for _, e := range exprs {
		o.json = c.trace(e, locals).json || o.json
	}
	return o
}

func (c *compiler) traceMember(e, operand ast.Expr, o origin, name string) origin {
	if o.shape == nil {
		return o
	}
	members, closed := o.shape.Members()
	if closed && !slices.Contains(members, name) {
		advice := "it has " + some(members)
		if near := c.nearest(name, members); near != "" {
			advice = "did you mean " + near + "?"
		} else if len(members) == 0 {
			advice = "it has none"
		}
		c.reportAt(e, "%s has no member %q: %s", c.nameOf(operand), codec.Cut(name, maxShown), advice)
	}
	o.shape = o.shape.Member(name)
	return o
}

func (c *compiler) traceCall(e ast.Expr, locals map[string]origin) origin {
	args := operands(e)
	o := c.traceAll(args, locals)
	of := func(i int) origin { return c.origins[args[i].ID()] }
	switch name := e.AsCall().FunctionName(); {
	case name == operators.Index:
		if key, isText := textOf(args[1]); isText {
			return c.traceMember(e, args[0], of(0), key)
		}
		return of(0).item()
	case name == jsonFunction:
		return origin{json: true}
	case name == operators.Conditional:
		return origin{json: of(1).json || of(2).json}
	case name == overloads.TypeConvertDyn, name == "reverse", name == "slice", name == "distinct", name == sortByFunction:
		return of(0)
	case name == "lists.range", operators.Precedence(name) == 0 && c.tree.GetType(e.ID()).Kind() == types.IntKind:
		return origin{} // int(), size() and the like make ints of their own
	}
	return o
}

func (c *compiler) traceLoop(loop ast.ComprehensionExpr, outer map[string]origin) origin {
	over := c.trace(loop.IterRange(), outer)
	locals := map[string]origin{}
	maps.Copy(locals, outer)
	sum := c.trace(loop.AccuInit(), outer)
	locals[loop.IterVar()], locals[loop.AccuVar()] = over.item(), sum
	c.trace(loop.LoopCondition(), locals)
	sum.json = c.trace(loop.LoopStep(), locals).json || sum.json
	if filters(loop) {
		sum.shape = over.shape
	}
	locals[loop.AccuVar()] = sum
	return c.trace(loop.Result(), locals)
}

// filters reports whether a loop is list.filter(x, …), whose step is `… ? sum + [x] : sum`.
func filters(loop ast.ComprehensionExpr) bool {
	step := loop.LoopStep().AsCall()
	if step.FunctionName() != operators.Conditional {
		return false
	}
	added := step.Args()[1].AsCall().Args()
	return len(added) == 2 && added[1].AsList().Size() == 1 && added[1].AsList().Elements()[0].AsIdent() == loop.IterVar()
}

func keysAndValues(e ast.Expr) (pairs []ast.Expr) {
	for _, entry := range e.AsMap().Entries() {
		pairs = append(pairs, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
	}
	return pairs
}
