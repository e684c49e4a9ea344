package expr

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
)

// plan turns a checked node into a step.
func (c *compiler) plan(e ast.Expr) step {
	c.steps++
	switch e.Kind() {
	case ast.LiteralKind:
		return constant(e.AsLiteral())
	case ast.IdentKind:
		return c.planName(e)
	case ast.SelectKind:
		return c.planSelect(e.AsSelect())
	case ast.ListKind:
		return strict(c.planAll(e.AsList().Elements()), func(ev *evaluation, items []ref.Val) ref.Val {
			ev.spend(listCost + len(items)*itemCost)
			return newList(slices.Clone(items))
		})
	case ast.MapKind:
		return strict(c.planAll(keysAndValues(e)), (*evaluation).newMap)
	case ast.ComprehensionKind:
		return c.planLoop(e.AsComprehension())
	}
	return c.planCall(e)
}

func (c *compiler) planAll(exprs []ast.Expr) []step {
	steps := make([]step, len(exprs))
	for i, e := range exprs {
		steps[i] = c.plan(e)
	}
	return steps
}

func constant(v ref.Val) step { return func(*evaluation) ref.Val { return v } }

// A function works on values, none of which is a failure. It must not keep args.
type function func(ev *evaluation, args []ref.Val) ref.Val

// strict gives the first failure among the operands, or else what f makes of them.
func strict(operands []step, f function) step {
	return func(ev *evaluation) ref.Val {
		base := len(ev.args)
		for _, operand := range operands {
			v := operand(ev)
			if failed(v) {
				ev.args = ev.args[:base]
				return v
			}
			ev.args = append(ev.args, v)
		}
		v := f(ev, ev.args[base:])
		ev.args = ev.args[:base]
		return v
	}
}

func (c *compiler) planName(e ast.Expr) step {
	if r := c.references[e.ID()]; r != nil {
		return r.value
	}
	name := e.AsIdent()
	for i, local := range slices.Backward(c.locals) {
		if local == name {
			return func(ev *evaluation) ref.Val { return ev.locals[i] }
		}
	}
	if name == standIn(emptyType) {
		return constant(toCEL(map[string]any{}))
	}
	v, ok := celLibrary().env.CELTypeProvider().FindIdent(name) // a type, such as int
	if !ok {
		c.reportAt(e, "%s", c.unknownVariable(name, nil))
	}
	return constant(v)
}

// nameOf says what e is in a message: its path if it has one.
func (c *compiler) nameOf(e ast.Expr) string {
	switch r := c.references[e.ID()]; {
	case r != nil:
		return r.path
	case e.Kind() == ast.IdentKind && IsIdentifier(e.AsIdent()):
		return e.AsIdent()
	case e.Kind() == ast.SelectKind:
		return oneLine(c.nameOf(e.AsSelect().Operand())+"."+e.AsSelect().FieldName(), maxQuoted)
	case e.AsCall().FunctionName() == operators.Index:
		return c.nameOf(e.AsCall().Args()[0]) + "[…]"
	}
	return "the value"
}

func (c *compiler) planSelect(s ast.SelectExpr) step {
	operand, name, test := c.plan(s.Operand()), c.nameOf(s.Operand()), s.IsTestOnly()
	var key ref.Val = types.String(s.FieldName())
	return func(ev *evaluation) ref.Val {
		v := operand(ev)
		entries, isMap := v.(traits.Mapper)
		_, isList := v.(traits.Lister)
		switch {
		case failed(v):
			return v
		case test && !isList:
			return types.Bool(isMap && ev.find(entries, key) != nil)
		case !isMap:
			return ev.fail("%s is %s, and %s", name, kindOf(v), noFields(kindOf(v), s.FieldName()))
		}
		return ev.index(name, v, key)
	}
}

func (c *compiler) planCall(e ast.Expr) step {
	name, args := e.AsCall().FunctionName(), operands(e)
	if name == operators.Add && args[0].AsIdent() == factory.AccuIdentName() && args[1].Kind() == ast.ListKind {
		return strict([]step{c.plan(args[0]), c.plan(args[1].AsList().Elements()[0])}, collect)
	}
	steps := c.planAll(args)
	switch name {
	case overloads.TypeConvertDyn:
		return steps[0]
	case operators.LogicalAnd:
		return logical(name, types.False, steps[0], steps[1])
	case operators.LogicalOr:
		return logical(name, types.True, steps[0], steps[1])
	case operators.Conditional:
		return conditional(steps[0], steps[1], steps[2])
	case operators.NotStrictlyFalse:
		return func(ev *evaluation) ref.Val { return types.Bool(steps[0](ev) != types.False) }
	case operators.Index:
		return c.planIndex(args[0], steps[0], steps[1])
	case overloads.Size:
		r, size := c.references[args[0].ID()], strict(steps, c.function(e))
		return func(ev *evaluation) ref.Val {
			if lazy := ev.lazy(r); lazy != nil {
				return types.Int(lazy.Len())
			}
			return size(ev)
		}
	case overloads.TypeConvertTimestamp, overloads.TypeConvertDuration:
		c.checkTimeLiteral(name, args[0])
	case overloads.Matches:
		return strict(steps, c.matcher(args[1]))
	}
	return strict(steps, c.function(e))
}

// logical gives decisive if either side does, even if the other fails.
func logical(name string, decisive types.Bool, left, right step) step {
	return func(ev *evaluation) ref.Val {
		a := left(ev)
		if a == decisive {
			return a
		}
		b := right(ev)
		switch {
		case b == decisive, a == !decisive && b == !decisive:
			return b
		case failed(a):
			return a
		case failed(b):
			return b
		}
		return ev.mismatch(name, []ref.Val{a, b})
	}
}

func conditional(test, then, otherwise step) step {
	return func(ev *evaluation) ref.Val {
		switch v := test(ev); {
		case v == types.True:
			return then(ev)
		case v == types.False:
			return otherwise(ev)
		case failed(v):
			return v
		default:
			return ev.fail("a condition gives %s, not true or false", kindOf(v))
		}
	}
}

func (c *compiler) planIndex(e ast.Expr, operand, key step) step {
	r, name := c.references[e.ID()], c.nameOf(e)
	loaded := strict([]step{operand, key}, func(ev *evaluation, args []ref.Val) ref.Val {
		return ev.index(name, args[0], args[1])
	})
	return func(ev *evaluation) ref.Val {
		lazy := ev.lazy(r)
		if lazy == nil {
			return loaded(ev)
		}
		i, failure := ev.position(name, key(ev), lazy.Len())
		if failure != nil {
			return failure
		}
		return ev.read(r).item(lazy, i)
	}
}

// collector gathers the items of a map or a filter. Only collect and planLoop ever see it.
type collector struct {
	ref.Val
	items []ref.Val
}

func collect(ev *evaluation, args []ref.Val) ref.Val {
	ev.spend(itemCost)
	gathered := args[0].(*collector)
	gathered.items = append(gathered.items, args[1])
	return gathered
}

func (c *compiler) planLoop(loop ast.ComprehensionExpr) step {
	over, name, start := c.plan(loop.IterRange()), c.nameOf(loop.IterRange()), c.plan(loop.AccuInit())
	if loop.AccuVar() == factory.AccuIdentName() && loop.AccuInit().Kind() == ast.ListKind {
		start = func(*evaluation) ref.Val { return &collector{} }
	}
	slot, before := len(c.locals), c.steps
	c.locals = append(c.locals, loop.AccuVar(), loop.IterVar())
	more, next := c.plan(loop.LoopCondition()), c.plan(loop.LoopStep())
	roundCost := (c.steps - before) * stepCost
	result := c.plan(loop.Result())
	c.locals = c.locals[:slot]

	return func(ev *evaluation) ref.Val {
		v := over(ev)
		if entries, ok := v.(traits.Mapper); ok {
			v = newList(ev.keys(entries))
		}
		items, ok := v.(traits.Lister)
		if failed(v) {
			return v
		} else if !ok {
			return ev.fail("only a list or a map has items to go through, but %s is %s", name, kindOf(v))
		}
		ev.spend(listCost)
		sum := start(ev)
		ev.locals = append(ev.locals, sum, nil)
		for i, n := 0, length(items); i < n && more(ev) != types.False; i++ {
			ev.spend(roundCost)
			ev.locals[slot+1] = items.Get(types.Int(i))
			sum = next(ev) // which may move ev.locals
			ev.locals[slot] = sum
		}
		v = result(ev)
		ev.locals = ev.locals[:slot]
		if gathered, ok := v.(*collector); ok {
			return newList(gathered.items)
		}
		return v
	}
}
