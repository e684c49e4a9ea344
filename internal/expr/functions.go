package expr

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/stagebell/stagebell/internal/codec"
)

// own holds the functions whose work shows only as they run, and those whose stock form is unfit. Each
// returns nil for arguments that it leaves to CEL, and may first put equal values in their places.
var own = map[string]function{
	operators.Equals:               func(ev *evaluation, args []ref.Val) ref.Val { return types.Bool(ev.equal(args[0], args[1])) },
	operators.NotEquals:            func(ev *evaluation, args []ref.Val) ref.Val { return types.Bool(!ev.equal(args[0], args[1])) },
	operators.In:                   contains,
	operators.Add:                  concatenate,
	overloads.TypeConvertString:    numberText,
	overloads.TypeConvertTimestamp: toTimestamp,
	overloads.TypeConvertDuration:  toDuration,
	"format":                       formatWholes,
	"sort":                         sortNumbers,
	sortByFunction:                 sortNumbers,
	"distinct":                     distinct,
	"flatten":                      flatten,
	jsonFunction:                   parseJSON,
	formFunction:                   parseForm,
}

// function returns what a call does with its arguments.
func (c *compiler) function(e ast.Expr) function {
	name, bindings := e.AsCall().FunctionName(), celLibrary().bindings
	binding, pay := bindings[name], priceOf(name)
	if ids := c.tree.GetOverloadIDs(e.ID()); len(ids) == 1 && bindings[ids[0]] != nil {
		binding = bindings[ids[0]]
	}
	json := slices.ContainsFunc(operands(e), func(operand ast.Expr) bool { return c.origins[operand.ID()].json })
	firsts := slices.DeleteFunc([]function{numeric(name, json), own[name]}, func(f function) bool { return f == nil })
	call := func(ev *evaluation, args []ref.Val) ref.Val {
		for _, first := range firsts {
			if v := first(ev, args); v != nil {
				return v
			}
		}
		pay(ev, args)
		v := invoke(name, binding, args)
		if err, isErr := v.(*types.Err); isErr {
			return ev.callFailed(name, args, err)
		}
		checkLength(textLength(v))
		return v
	}
	return func(ev *evaluation, args []ref.Val) ref.Val {
		v := call(ev, args)
		for i := 0; v == nil && i < len(respellings); i++ {
			if other, differs := respell(args, respellings[i]); differs {
				ev.spend(failureCost)
				v = call(ev, other)
			}
		}
		if v == nil {
			return ev.mismatch(name, args)
		}
		return v
	}
}

func respell(args []ref.Val, how func(ref.Val) ref.Val) (other []ref.Val, differs bool) {
	for _, arg := range args {
		v := how(arg)
		other, differs = append(other, v), differs || v.Type() != arg.Type()
	}
	return other, differs
}

// invoke returns nil if the function has no form for these arguments.
func invoke(name string, binding *functions.Overload, args []ref.Val) ref.Val {
	switch {
	case binding == nil || binding.OperandTrait != 0 && !args[0].Type().HasTrait(binding.OperandTrait):
		if receiver, ok := args[0].(traits.Receiver); ok {
			return receiver.Receive(name, "", args[1:])
		}
		return nil
	case len(args) == 1 && binding.Unary != nil:
		return binding.Unary(args[0])
	case len(args) == 2 && binding.Binary != nil:
		return binding.Binary(args[0], args[1])
	}
	return binding.Function(args...)
}

// callFailed returns nil if the failure is that the function has no form for these arguments.
func (ev *evaluation) callFailed(name string, args []ref.Val, err *types.Err) ref.Val {
	if strings.HasPrefix(err.Error(), "no such overload") {
		return nil
	}
	if text, ok := args[0].(types.String); ok && overloads.IsTypeConversionFunction(name) {
		return ev.fail("%s() cannot read %s", name, ev.show(text))
	}
	if operators.Precedence(name) > 0 {
		return ev.fail("%s", err) // such as a division by zero: these hold no values
	}
	return ev.fail("%s(): %s", strings.ReplaceAll(name, "@", ""), ev.detail(err.Error()))
}

func (ev *evaluation) mismatch(name string, args []ref.Val) ref.Val {
	ev.spend(2 * failureCost)
	typs := make([]string, len(args))
	for i, arg := range args {
		typs[i] = arg.Type().TypeName()
	}
	return ev.fail("%s", mismatch(name, typs))
}

func contains(ev *evaluation, args []ref.Val) ref.Val {
	switch v := args[1].(type) {
	case traits.Mapper:
		return types.Bool(ev.find(v, args[0]) != nil)
	case traits.Lister:
		for item := range ev.items(v) {
			if ev.equal(args[0], item) {
				return types.True
			}
		}
		return types.False
	}
	return nil
}

// parseJSON pays for the value before it makes it.
func parseJSON(ev *evaluation, args []ref.Val) ref.Val {
	text, ok := args[0].(types.String)
	if !ok {
		return nil
	}
	ev.spend(callCost)
	ev.spendEach(len(text), runeCost)
	ev.spendEach(int(min(codec.JSONWeight(string(text)), maxWork)), byteCost)
	v, err := codec.ParseJSON([]byte(text))
	if err != nil {
		return ev.fail("json() cannot read %s: %s", ev.show(text), ev.detail(err.Error()))
	}
	return toCEL(v)
}

// parseForm gives each name its text, or a list if it has several.
func parseForm(ev *evaluation, args []ref.Val) ref.Val {
	text, ok := args[0].(types.String)
	if !ok {
		return nil
	}
	ev.spend(callCost)
	ev.spendEach(len(text), runeCost)
	ev.spendEach(strings.Count(string(text), "&")+1, mapCost)
	values, err := url.ParseQuery(string(text))
	form := make(map[string]any, len(values))
	for name, texts := range values {
		items := make([]any, len(texts))
		for i, text := range texts {
			items[i] = text
		}
		if form[name] = items; len(items) == 1 {
			form[name] = items[0]
		}
	}
	v, errText := codec.Plain(form)
	if err = cmp.Or(err, errText); err != nil {
		return ev.fail("form() cannot read %s: %s", ev.show(text), ev.detail(err.Error()))
	}
	return toCEL(v)
}

// concatenate copies lists. CEL would link them, and a list could then double its size for nothing.
func concatenate(ev *evaluation, args []ref.Val) ref.Val {
	a, ok := args[0].(traits.Lister)
	b, both := args[1].(traits.Lister)
	if !ok || !both {
		return nil
	}
	n := length(a) + length(b)
	ev.spend(listCost + n*itemCost)
	return newList(slices.AppendSeq(slices.AppendSeq(make([]ref.Val, 0, n), ev.items(a)), ev.items(b)))
}

// distinct takes linear time for strings and numbers.
func distinct(ev *evaluation, args []ref.Val) ref.Val {
	list, ok := args[0].(traits.Lister)
	if !ok {
		return nil
	}
	ev.spend(mapCost)
	var kept []ref.Val
	alike := map[ref.Val][]ref.Val{}
	for item := range ev.items(list) {
		ev.spend(5*itemCost + textLength(item)/compareRate)
		var class ref.Val // the same for all that may be equal
		switch item.(type) {
		case types.String:
			class = item
		case types.Int, types.Uint, types.Double:
			class = item.ConvertToType(types.DoubleType)
		}
		if !slices.ContainsFunc(alike[class], func(other ref.Val) bool { ev.spend(stepCost); return ev.equal(item, other) }) {
			kept, alike[class] = append(kept, item), append(alike[class], item)
		}
	}
	return newList(kept)
}

func flatten(ev *evaluation, args []ref.Val) ref.Val {
	list, ok := args[0].(traits.Lister)
	levels, counted := types.Int(1), true
	if len(args) > 1 {
		levels, counted = args[1].(types.Int)
	}
	if !ok || !counted || levels < 0 {
		return nil
	}
	ev.spend(listCost)
	return newList(ev.appendFlat(nil, list, levels))
}

func (ev *evaluation) appendFlat(flat []ref.Val, list traits.Lister, levels types.Int) []ref.Val {
	for item := range ev.items(list) {
		ev.spend(itemCost)
		if inner, ok := item.(traits.Lister); ok && levels > 0 {
			flat = ev.appendFlat(flat, inner, levels-1)
		} else {
			flat = append(flat, item)
		}
	}
	return flat
}
