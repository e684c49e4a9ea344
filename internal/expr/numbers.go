package expr

import (
	"cmp"
	"math"
	"slices"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/overloads"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/stagebell/stagebell/schemas"
)

// JSON has one kind of number, and CEL has two that do not mix. A whole number from JSON is held as an int,
// so that it stays exact, or as a double if it was written 10.0. This file keeps results from showing which.

// exactBelow is where doubles begin to skip integers.
const exactBelow = 1 << 53

var arithmetic = map[string]func(a, b float64) float64{
	operators.Add:      func(a, b float64) float64 { return a + b },
	operators.Subtract: func(a, b float64) float64 { return a - b },
	operators.Multiply: func(a, b float64) float64 { return a * b },
	operators.Divide:   func(a, b float64) float64 { return a / b },
	operators.Modulo:   math.Mod,
}

// mixedArithmetic declares the forms that CEL lacks. With them the checker also stops taking data.n + 1 for an int.
func mixedArithmetic() (options []cel.EnvOption) {
	form := func(name string, a, b *cel.Type) cel.EnvOption {
		return cel.Function(name, cel.Overload(name+a.String()+b.String(), []*cel.Type{a, b}, cel.DoubleType))
	}
	for name := range arithmetic {
		options = append(options, form(name, cel.IntType, cel.DoubleType), form(name, cel.DoubleType, cel.IntType))
	}
	return append(options, form(operators.Modulo, cel.DoubleType, cel.DoubleType))
}

// numeric returns what a function does with numbers in place of CEL, or nil. Like those of [own], the result
// returns nil for arguments that it leaves to CEL. JSON says whether an operand may have come from JSON.
func numeric(name string, json bool) function {
	switch name {
	case operators.Add, operators.Subtract, operators.Multiply, operators.Divide, operators.Modulo:
		return calculator{name, arithmetic[name], celLibrary().bindings[name].Binary, json}.calculate
	case operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals:
		return func(_ *evaluation, args []ref.Val) ref.Val {
			args[0], args[1] = aligned(args[0], args[1])
			return nil
		}
	case "math.ceil", "math.floor", "math.round", "math.trunc":
		return func(_ *evaluation, args []ref.Val) ref.Val {
			if n, isInt := args[0].(types.Int); isInt {
				return widened(n)
			}
			return nil
		}
	case overloads.TypeConvertType:
		return func(_ *evaluation, args []ref.Val) ref.Val {
			if _, isWhole := whole(args[0]); isWhole && json {
				return wholeType{types.IntType}
			}
			return nil
		}
	}
	return nil
}

type calculator struct {
	operator  string
	onDoubles func(a, b float64) float64
	stock     func(a, b ref.Val) ref.Val
	json      bool
}

func (c calculator) calculate(ev *evaluation, args []ref.Val) ref.Val {
	x, isNumber := double(args[0])
	y, both := double(args[1])
	if !isNumber || !both {
		return nil
	}
	alike := args[0].Type() == args[1].Type()
	ints := alike && args[0].Type() == types.IntType
	divides := c.operator == operators.Divide
	switch {
	case ints && !divides, alike && !c.json && c.operator != operators.Modulo:
		return nil
	case y == 0 && (divides || c.operator == operators.Modulo):
		return ev.fail("division by zero")
	}
	i, isWhole := whole(args[0])
	j, both := whole(args[1])
	if isWhole && both && (!divides || i%j == 0) {
		if n, fits := c.stock(i, j).(types.Int); fits && ints {
			return n
		} else if fits {
			return widened(n)
		}
	}
	return types.Double(c.onDoubles(x, y))
}

func double(v ref.Val) (float64, bool) {
	switch v := v.(type) {
	case types.Int:
		return float64(v), true
	case types.Double:
		return float64(v), true
	}
	return 0, false
}

// whole returns a number as an int, if that changes nothing.
func whole(v ref.Val) (types.Int, bool) {
	switch v := v.(type) {
	case types.Int:
		return v, true
	case types.Double:
		return types.Int(v), float64(v) == math.Trunc(float64(v)) && v >= -1<<63 && v < 1<<63
	}
	return 0, false
}

// narrowed returns a whole double as an int, and anything else as it is.
func narrowed(v ref.Val) ref.Val {
	if n, isWhole := whole(v); isWhole {
		return n
	}
	return v
}

// widened returns an int as a double, unless that could round it, and anything else as it is.
func widened(v ref.Val) ref.Val {
	if n, isInt := v.(types.Int); isInt && -exactBelow < n && n < exactBelow {
		return types.Double(n)
	}
	return v
}

// aligned prepares two values for comparing. CEL would round an int that it compares with a double.
func aligned(a, b ref.Val) (ref.Val, ref.Val) {
	_, first := a.(types.Int)
	_, second := b.(types.Int)
	if first == second {
		return a, b
	}
	return narrowed(a), narrowed(b)
}

// respellings are the other ways to hold a call's numbers, for a function that takes only one kind.
var respellings = []func(ref.Val) ref.Val{narrowed, func(v ref.Val) ref.Val {
	if n, isNumber := double(v); isNumber {
		return types.Double(n)
	}
	return v
}}

// wholeType is the type of a whole number from JSON. It equals both int and double.
type wholeType struct{ ref.Val }

func isNumberType(t ref.Val) bool {
	_, isWhole := t.(wholeType)
	return isWhole || t == types.IntType || t == types.DoubleType
}

// sortNumbers is sort and sortBy for keys that are all numbers. CEL refuses a mix of ints and doubles.
func sortNumbers(ev *evaluation, args []ref.Val) ref.Val {
	list, isList := args[0].(traits.Lister)
	keys, both := args[len(args)-1].(traits.Lister)
	if !isList || !both || length(list) != length(keys) {
		return nil
	}
	type keyed struct {
		rounded float64
		exact   types.Int // tells apart the ints that round alike
		place   int
	}
	var order []keyed
	for key := range ev.items(keys) {
		rounded, isNumber := double(key)
		if !isNumber {
			return nil
		}
		k := keyed{rounded: rounded, exact: math.MaxInt64, place: len(order)}
		if n, isWhole := whole(key); isWhole {
			k.exact = n
		}
		order = append(order, k)
	}
	ev.spend(listCost + len(order)*itemCost)
	ev.spendOnSort(len(order), 0, stepCost)
	slices.SortFunc(order, func(a, b keyed) int {
		return cmp.Or(cmp.Compare(a.rounded, b.rounded), cmp.Compare(a.exact, b.exact), cmp.Compare(a.place, b.place))
	})
	sorted := make([]ref.Val, len(order))
	for i, k := range order {
		sorted[i] = list.Get(types.Int(k.place))
	}
	return newList(sorted)
}

// formatWholes lets %x, %o and %b take a whole double. The other verbs print it as they would the int.
func formatWholes(ev *evaluation, args []ref.Val) ref.Val {
	if list, isList := args[1].(traits.Lister); isList {
		var items []ref.Val
		for item := range ev.items(list) {
			ev.spend(itemCost)
			items = append(items, narrowed(item))
		}
		args[1] = newList(items)
	}
	return nil
}

// numberText writes a number as a template does. CEL would write a million as 1e+06.
func numberText(ev *evaluation, args []ref.Val) ref.Val {
	n, ok := args[0].(types.Double)
	if !ok || math.IsNaN(float64(n)) || math.IsInf(float64(n), 0) {
		return nil
	}
	ev.spend(listCost)
	return types.String(schemas.JSON(unsignedZero(n)))
}

// unsignedZero drops the sign that a double's zero can have, and an int's cannot.
func unsignedZero(n types.Double) float64 {
	if n == 0 {
		return 0
	}
	return float64(n)
}
