package expr

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

// shown gives what a template makes of an expression, or its error. Data and item, and the fields doc and
// prices, hold the JSON object.
func shown(t *testing.T, source, object string) string {
	t.Helper()
	s, parsed := newScope(), must(codec.ParseJSON([]byte(object)))
	s.vars["data"], s.vars["item"], s.fields["doc"], s.fields["prices"], s.fields["long"] = parsed, parsed, parsed, parsed, []any{parsed}
	v, err := value(t, s, source)
	if err != nil {
		_, cause, _ := strings.Cut(err.Error(), source+": ")
		return cause
	}
	return codec.Text(v)
}

func TestANumberFromJSONIsTheSameHoweverItIsWritten(t *testing.T) {
	const object = `{"ten": 10#, "four": 4#, "one": 1#, "zero": 0#, "half": 0.5, "all": [10#, 2.5, 3, 4#], "id": 9007199254740993#, "even": 9007199254740992#}`
	for source, want := range map[string]string{
		"data.ten / data.four":                                      "2.5",
		"item.ten / 4":                                              "2.5",
		"context.doc.ten / context.count > 3":                       "true",
		"10 / context.prices.four":                                  "2.5",
		"context.long[0]['ten'] / 4":                                "2.5",
		"(data.ten + 1) / 2":                                        "5.5",
		"-data.ten / 4":                                             "-2.5",
		"data.ten % 7 / 2":                                          "1.5",
		"data.ten / size(data.all)":                                 "2.5",
		"(false ? 0 : data.ten) / 4":                                "2.5",
		"math.abs(false ? 0 : data.ten) / 4":                        "2.5",
		"math.greatest(data.ten, 0) / 4":                            "2.5",
		"math.round(data.ten) / 4":                                  "2.5",
		"([1] + data.all).map(x, x / 4)[1]":                         "2.5",
		"data.all.map(x, {'n': x}).sortBy(r, -r.n).map(r, r.n / 4)": "[2.5,1,0.75,0.625]",
		"data.ten / data.zero":                                      "division by zero",
		"data.half % data.zero":                                     "division by zero",

		"[data.ten * 1.5, data.ten + 0.5, data.half - 1, data.half * 2, data.ten % 4, 10.5 % data.four]": "[15,10.5,-0.5,1,2,2.5]",
		"[data.ten * context.price, data.half * context.count, -data.zero, string(-data.zero)]":          `[800,1.5,0,"0"]`,
		"data.ten * 1e9 * 1e9 * data.ten": "100000000000000000000",
		"data.ten + 1 == 11.0 && data.ten * 1.0 == 10 && data.ten in [9.5, 10.0] && 4 in data.all && data.all == [10, 2.5, 3.0, 4]": "true",
		"type(data.ten) == int && type(data.ten) == double && type(data.half) != int && type(data.ten) != string":                   "true",

		"[data.all[data.one], data.all[data.four / 2], {data.one: 'a'}[1], {1: 'b'}[data.one]]": `[2.5,3,"a","b"]`,
		"data.all[data.one / 2]":   "data.all has no item 0.5: round the index down with int(…)",
		"'tide'.charAt(data.half)": "charAt() does not work on a string and a number: for a whole number, convert with int(…)",
		"['tide'.substring(data.one, data.four), lists.range(data.one), data.all.slice(data.zero, data.one), [[1]].flatten(data.one)]":                `["ide",[0],[10],[1]]`,
		"[math.ceil(data.ten), math.floor(data.ten / 4), math.trunc(data.ten), math.sqrt(data.four), math.isNaN(data.ten), math.bitAnd(data.ten, 2)]": "[10,2,10,2,false,2]",
		"[data.all.sort(), math.least(data.all), (data.all + [10, 4.0]).distinct()]":                                                                  "[[2.5,3,4,10],2.5,[10,2.5,3,4]]",
		"'%d %.2f %x %s'.format([data.ten, data.ten, data.ten, data.ten])":                                                                            "10 10.00 a 10",
		"split(data.ten, 's') == split('10', 's')":                                                                                                    "true",
		"timestamp(data.ten)": "1970-01-01T00:00:10Z",

		"[data.id + data.one, data.id - data.even, data.id / 3, data.id % 2, data.id * 1.0, math.round(data.id)]": "[9007199254740994,1,3002399751580331,1,9007199254740993,9007199254740993]",
		"data.id != data.even && data.id != 9007199254740992.0 && data.id > 9007199254740992.0":                   "true",
		"[data.id, 0.5, 9007199254740992.0].sort()":                                                               "[0.5,9007199254740992,9007199254740993]",
		"data.id * data.id": "integer overflow",
	} {
		for _, spelling := range []string{"", ".0"} {
			if got := shown(t, source, strings.ReplaceAll(object, "#", spelling)); got != want {
				t.Errorf("with 10%s, %s = %s, want %s", spelling, source, got, want)
			}
		}
	}
}

func TestIntsDivideAsIntsAndMixWithNumbers(t *testing.T) {
	for source, want := range map[string]string{
		"[10 / 4, context.count / 2, index / 3, visits.draft / 3, context.file.size / 2, [[10]][0][0] / 4]":      "[2,1,1,0,2,2]",
		"[int(data.ten) / 4, size(data) / 2, (data.ten > 1 ? 10 : 0) / 4, [10].filter(n, n == data.ten)[0] / 4]": "[2,0,2,2]",
		"lists.range(data.ten).map(i, i / 4)[9]": "2",
		"[context.price * 2, context.price * 2 / 64, context.count / 2.0, context.price % 3, context.id + 2.0]": "[160,2.5,1.5,2,9007199254740995]",
		"context.price == 80 && context.count != 3.5 && context.price in [5, 80] && [80] == [context.price]":    "true",
		"(context.price == 80 ? 1 : context.count == 3.0 ? 0.5 : 0) == 1.0":                                     "true",
		"[1] + [0.5]":       "[1,0.5]",
		"context.price / 0": "division by zero",
	} {
		if got := shown(t, source, `{"ten": 10}`); got != want {
			t.Errorf("%s = %s, want %s", source, got, want)
		}
	}
}

// Sums and products of quarters are exact as doubles, so only the last division rounds.
func TestArithmeticAgreesWithFractions(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 11))
	for range 500 {
		var written []string
		var n [4]*big.Rat
		for i := range n {
			n[i] = big.NewRat(random.Int64N(2000)-1000, []int64{1, 1, 4}[random.IntN(3)])
			digits := 2
			if n[i].IsInt() {
				digits = random.IntN(2)
			}
			written = append(written, n[i].FloatString(digits))
		}
		if n[3].Sign() == 0 {
			continue
		}
		exact := new(big.Rat).Add(n[0], n[1])
		want, _ := exact.Quo(exact.Mul(exact, n[2]), n[3]).Float64()
		object := fmt.Sprintf(`{"n": [%s]}`, strings.Join(written, ", "))
		if got := shown(t, "(data.n[0] + data.n[1]) * data.n[2] / data.n[3]", object); got != schemas.JSON(want) {
			t.Errorf("%s gives %s, want %v", object, got, want)
		}
	}
}
