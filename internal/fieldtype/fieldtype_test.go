package fieldtype_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/testkit/expect"
	"github.com/stagebell/stagebell/schemas"
)

func fieldOfType(typ schemas.Type) *schemas.Field {
	return &schemas.Field{Name: "f", Type: typ, Values: []string{"Go", "go", "stop"}}
}

func TestFieldRead(t *testing.T) {
	for typ, cases := range map[schemas.Type]map[string]any{
		schemas.TypeString: {" a\n": " a\n", "\ufeffa": "a", "null": "null", " \n": nil, "\xff": expect.Refusal("field f: the text is not UTF-8")},
		schemas.TypeEnum:   {"\tSTOP\r\n": "stop", "\ufeffgo": "go", "Go": "Go", "": nil, "wait": expect.Refusal(`one of Go, go, stop, not "wait"`)},
		schemas.TypeBool:   {"Yes\n": true, "TRUE": true, "no": false, "False": false, " ": nil, "1": expect.Refusal("true or false")},
		schemas.TypeInt: {
			"0": int64(0), "\t9007199254740993\n": int64(1<<53 + 1), "3.0": int64(3), "1e3": int64(1000), "null": nil,
			"3.5": expect.Refusal("whole number"), "9007199254740993.00": int64(1<<53 + 1), "9.007199254740993e15": expect.Refusal("whole number"), "1,000": expect.Refusal("whole number"),
			"9223372036854775808": expect.Refusal("64 bits"), `"3"`: expect.Refusal("whole number"), strings.Repeat("x", 9000): expect.Refusal("xxx…"),
		},
		schemas.TypeNumber: {"80": 80.0, "-0.5": -0.5, "NaN": expect.Refusal("a number"), "1e999": expect.Refusal("out of range"), "9007199254740993": expect.Refusal("would round")},
		schemas.TypeList: {
			`[1, "a"]`: []any{int64(1), "a"}, "[]": nil, "a, b": []any{"a, b"}, "7": []any{"7"}, "[draft] x": []any{"[draft] x"},
			"[9223372036854775809]": expect.Refusal("64 bits"), "[1] Ibid.": []any{"[1] Ibid."}, "[1, 2] cite it": []any{"[1, 2] cite it"},
			"[[Home]]": []any{"[[Home]]"}, `["[\"x\","]`: []any{`["x",`}, "```go\nx := 1\n```": []any{"```go\nx := 1\n```"},
		},
		schemas.TypeMap:  {`{"a": 1}`: map[string]any{"a": int64(1)}, "{}": nil, "[1]": expect.Refusal("a JSON object"), "{a: 1}": expect.Refusal("invalid character")},
		schemas.TypeJSON: {"false": false, `"a"`: "a", `" "`: nil, "[]": nil, "a": expect.Refusal("takes JSON")},
		schemas.TypeBlob: {"\xff\x00": "\xff\x00", "\ufeffa": "\ufeffa", "\t\n": "\t\n", "": nil},
	} {
		for text, want := range cases {
			got, err := fieldtype.Read(*fieldOfType(typ), text)
			expect.Value(t, fmt.Sprintf("%s from %q", typ, text), got, err, want)
		}
	}
}

func TestAMistypedArrayIsNoItem(t *testing.T) {
	for _, text := range []string{
		`["x", "y",]`, `["x", "y"`, "\ufeff [\n  \"x\"\n  \"y\"\n]", `["x"] ["y"]`, `[{"n": 1},]`, `[{n: 1}]`, `['x', 'y']`, `[“x”, “y”]`,
		"[\u00a0\"x\"]", `[["x"], ["y"]`, `[1, 2,]`, `[-1.5, 2`, "```json\n[\"x\"]\n```", "```\n[1, 2]\n```",
	} {
		got, err := fieldtype.Read(*fieldOfType(schemas.TypeList), text)
		expect.Value(t, text, got, err, expect.Refusal("begins like a JSON array"))
	}
}

func TestFieldFit(t *testing.T) {
	for _, c := range []struct {
		typ     schemas.Type
		v, want any
	}{
		{schemas.TypeNumber, int64(2), 2.0},
		{schemas.TypeNumber, int64(math.MaxInt64), expect.Refusal("would round")},
		{schemas.TypeInt, -2.0, int64(-2)},
		{schemas.TypeInt, 1e300, expect.Refusal("whole number")},
		{schemas.TypeInt, "2", expect.Refusal("whole number")},
		{schemas.TypeInt, "", nil},
		{schemas.TypeBool, false, false},
		{schemas.TypeBool, nil, nil},
		{schemas.TypeString, int64(2), expect.Refusal("field f takes a string, not 2")},
		{schemas.TypeString, []any{}, expect.Refusal("a string")},
		{schemas.TypeList, "a", expect.Refusal("a list")},
		{schemas.TypeBlob, true, expect.Refusal("bytes or text")},
	} {
		got, err := fieldtype.Fit(*fieldOfType(c.typ), c.v)
		expect.Value(t, fmt.Sprintf("%s from %#v", c.typ, c.v), got, err, c.want)
	}
}
