package expr

import (
	"errors"
	"math/bits"
	"strings"

	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"github.com/stagebell/stagebell/schemas"
)

// A unit of work is about a nanosecond. A byte that may be kept costs at least byteCost, so the bound on
// work is also one of about 256 MiB on memory. Raising a price can fail an expression that used to pass.
const (
	maxWork    = 1 << 30
	meterEvery = 1 << 18

	stepCost    = 25   // one node, in a loop
	callCost    = 150  // calling a named function
	failureCost = 1000 // making an error
	zoneCost    = 50_000

	byteCost = 4
	itemCost = 128 // a place in a list
	listCost = 400
	mapCost  = 1600

	runeCost    = 8  // for each byte of a text that CEL turns into characters
	searchRate  = 2  // bytes searched for one unit
	compareRate = 16 // bytes compared or hashed for one unit
)

var errTooMuchWork = errors.New("it passes the limit on an expression's work and memory: " +
	"avoid loops within loops over long lists or texts, or move the work to an agent")

func (ev *evaluation) spend(units int) { ev.spendEach(1, units) }

func (ev *evaluation) spendEach(n, units int) {
	ev.work += int64(min(n, maxWork+1)) * int64(min(units, maxWork+1))
	if ev.work > min(ev.metered+meterEvery, maxWork) {
		ev.check()
	}
}

func (ev *evaluation) check() {
	if ev.work > maxWork {
		abort(errTooMuchWork)
	}
	if err := ev.meter(); err != nil {
		abort(err)
	}
}

func (ev *evaluation) meter() (err error) {
	if m, ok := ev.scope.(Meter); ok && ev.work > ev.metered && ev.work <= maxWork {
		err = m.Spend(ev.work - ev.metered)
	}
	ev.metered = ev.work
	return err
}

// spendOnSort pays for sorting n items that hold size bytes of text.
func (ev *evaluation) spendOnSort(n, size, comparisonCost int) {
	rounds := bits.Len(uint(n))
	ev.spendEach(n, rounds*comparisonCost)
	ev.spendEach(size/compareRate, rounds)
}

// spendOnText pays for making n pieces of text of the given size, and extra bytes more.
func (ev *evaluation) spendOnText(n, size, extra int) {
	total := int64(n)*int64(size) + int64(extra)
	checkLength(int(min(total, schemas.MaxValueBytes+1)))
	ev.spendEach(int(total), byteCost)
}

func checkLength(n int) {
	if n > schemas.MaxValueBytes {
		abort(schemas.ErrValueTooLarge)
	}
}

func textLength(v ref.Val) int {
	switch v := v.(type) {
	case types.String:
		return len(v)
	case types.Bytes:
		return len(v)
	}
	return 0
}

// textAt is "" unless argument i is a string.
func textAt(args []ref.Val, i int) (text string) {
	if i < len(args) {
		s, _ := args[i].(types.String)
		text = string(s)
	}
	return text
}

// atMost applies the optional count of replace and split.
func atMost(n int, args []ref.Val, i int) int {
	if i < len(args) {
		if most, ok := args[i].(types.Int); ok && most >= 0 {
			return int(min(types.Int(n), most))
		}
	}
	return n
}

// A price pays for a call before it is made. The arguments may be of the wrong types.
type price func(ev *evaluation, args []ref.Val)

func priceOf(function string) price {
	switch {
	case function == operators.Add:
		return func(ev *evaluation, args []ref.Val) { ev.spendOnText(1, textLength(args[0]), textLength(args[1])) }
	case operators.Precedence(function) > 0, function == "startsWith", function == "endsWith":
		return func(ev *evaluation, args []ref.Val) {
			ev.spend(min(textLength(args[0]), textLength(args[len(args)-1])) / compareRate)
		}
	}
	particular := prices[function]
	if strings.HasPrefix(function, "get") {
		particular = priceZone
	} else if particular == nil {
		particular = priceLinear
	}
	return func(ev *evaluation, args []ref.Val) {
		ev.spend(callCost)
		particular(ev, args)
	}
}

var prices = map[string]price{
	"type":     func(*evaluation, []ref.Val) {},
	"size":     priceSearch,
	"contains": priceSearch,
	"trim":     priceSearch,

	"indexOf":     priceIndexOf,
	"lastIndexOf": priceIndexOf,
	"replace":     priceReplace,
	"split":       priceSplit,
	"join":        priceJoin,
	"format": func(ev *evaluation, args []ref.Val) {
		ev.spendEach(textLength(args[0]), runeCost)
		ev.spendOnFormat(args[1], 1)
	},
	"strings.quote": func(ev *evaluation, args []ref.Val) { ev.spendEach(textLength(args[0]), 2*runeCost) },

	"sort":         priceSort,
	sortByFunction: priceSort,
	"slice": func(ev *evaluation, args []ref.Val) {
		if list, ok := args[0].(traits.Lister); ok {
			ev.spend(listCost)
			ev.spendEach(max(atMost(length(list), args, 2)-atMost(length(list), args, 1), 0), itemCost)
		}
	},
	"lists.range": func(ev *evaluation, args []ref.Val) {
		if n, ok := args[0].(types.Int); ok && n >= 0 {
			ev.spend(listCost)
			ev.spendEach(int(min(n, maxWork)), itemCost)
		}
	},
}

// priceLinear suits a function that goes once through its arguments, and makes nothing larger.
func priceLinear(ev *evaluation, args []ref.Val) {
	for _, arg := range args {
		ev.spendEach(textLength(arg), runeCost)
		if list, ok := arg.(traits.Lister); ok {
			ev.spend(listCost)
			ev.spendEach(length(list), itemCost)
		}
	}
}

func priceSearch(ev *evaluation, args []ref.Val) { ev.spend(textLength(args[0]) / searchRate) }

// priceIndexOf allows for the whole needle being compared wherever its first byte is found.
func priceIndexOf(ev *evaluation, args []ref.Val) {
	priceLinear(ev, args)
	if needle := textAt(args, 1); needle != "" {
		ev.spendEach(strings.Count(textAt(args, 0), needle[:1]), len(needle))
	}
}

// matches counts and pays for the places where argument 1 is in argument 0.
func (ev *evaluation) matches(args []ref.Val) int {
	ev.spend(textLength(args[0]))
	n := strings.Count(textAt(args, 0), textAt(args, 1))
	ev.spendEach(n, stepCost)
	return n
}

func priceReplace(ev *evaluation, args []ref.Val) {
	n := atMost(ev.matches(args), args, 3)
	ev.spendOnText(n, textLength(args[2])-textLength(args[1]), textLength(args[0]))
}

func priceSplit(ev *evaluation, args []ref.Val) {
	ev.spend(listCost)
	ev.spendEach(atMost(ev.matches(args)+1, args, 2), itemCost)
}

func priceJoin(ev *evaluation, args []ref.Val) {
	if list, ok := args[0].(traits.Lister); ok {
		size := 0
		for item := range ev.items(list) {
			if _, ok := item.(types.String); !ok {
				// CEL would print the item in its error, however large it is.
				abort(errors.New("join() takes a list of strings, but this one holds " + kindOf(item) + ": convert with .map(x, string(x))"))
			}
			size += textLength(item)
			checkLength(size)
		}
		ev.spendOnText(max(length(list)-1, 0), len(textAt(args, 1)), size)
	}
}

func priceSort(ev *evaluation, args []ref.Val) {
	if keys, ok := args[len(args)-1].(traits.Lister); ok {
		for key := range ev.items(keys) {
			ev.spendEach(textLength(key)/compareRate, bits.Len(uint(length(keys))))
		}
		ev.spend(listCost + 2*length(keys)*itemCost)
		ev.spendOnSort(length(keys), 0, 4*stepCost)
	}
}

// spendOnFormat pays for printing v, which is copied once for each map around it.
func (ev *evaluation) spendOnFormat(v ref.Val, copies int) {
	ev.spendEach(textLength(v)+32, 3*byteCost*copies)
	switch v := v.(type) {
	case types.Double:
		ev.spendEach(400, byteCost*copies) // the digits of 1e308, and a precision of 100
	case traits.Lister:
		for item := range ev.items(v) {
			ev.spendOnFormat(item, copies)
		}
	case traits.Mapper:
		for _, key := range ev.keys(v) {
			ev.spendOnFormat(key, copies+1)
			ev.spendOnFormat(v.Get(key), copies+1)
		}
	}
}

// priceZone is for getHours and the like, which load a named zone at each call.
func priceZone(ev *evaluation, args []ref.Val) {
	if textAt(args, 1) == "Local" {
		abort(errors.New("the time zone 'Local' differs from host to host: name one, such as 'Europe/Paris'"))
	}
	if len(args) > 1 {
		ev.spend(zoneCost)
		priceLinear(ev, args)
	}
}
