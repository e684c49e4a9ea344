package schemas_test

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/schemas"
)

// refusal stands in a table for an error whose message holds this text.
type refusal string

func expectValue(t *testing.T, what string, got any, err error, want any) {
	t.Helper()
	if text, refused := want.(refusal); refused {
		if err == nil || !strings.Contains(err.Error(), string(text)) || len(err.Error()) > 300 {
			t.Errorf("%.80s: got %.80v, %.400v; want an error with %q", what, got, err, text)
		}
	} else if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%.80s: got %#v, %v; want %#v", what, got, err, want)
	}
}

func nestedList(depth int) (v any) {
	for range depth {
		v = []any{v}
	}
	return v
}

func TestPlain(t *testing.T) {
	cycle := map[string]any{}
	cycle["self"] = cycle
	for i, c := range [][2]any{
		{7, int64(7)},
		{uint8(7), int64(7)},
		{uint64(math.MaxInt64), int64(math.MaxInt64)},
		{[]byte("é"), "é"},
		{[]string{"a"}, []any{"a"}},
		{struct{ ID int64 }{1<<53 + 1}, map[string]any{"ID": int64(1<<53 + 1)}},
		{nestedList(schemas.MaxValueDepth), nestedList(schemas.MaxValueDepth)},
		{nestedList(schemas.MaxValueDepth + 1), refusal("levels deep")},
		{cycle, refusal("levels deep")},
		{uint64(math.MaxUint64), refusal("64 bits")},
		{[]any{math.NaN()}, refusal("finite")},
		{"\xff", refusal("UTF-8")},
		{map[string]any{"\xff": 1}, refusal("UTF-8")},
		{[]string{"a\xff"}, refusal("UTF-8")},
		{struct{ Path string }{"\\\xff"}, refusal("UTF-8")},
		{map[string]int{"\xff": 1}, refusal("UTF-8")},
		{[]string{"\ufffd", `\ufffd`}, []any{"\ufffd", `\ufffd`}},
		{json.RawMessage(`"\ufffd"`), "\ufffd"},
		{json.RawMessage(nil), nil},
		{make(chan int), refusal("unsupported")},
	} {
		got, err := schemas.Plain(c[0])
		expectValue(t, fmt.Sprint("case ", i), got, err, c[1])
	}
}

func TestPlainCopies(t *testing.T) {
	inner := []any{"before"}
	got, err := schemas.Plain(map[string]any{"k": inner})
	inner[0] = "after"
	expectValue(t, "the copy", got, err, map[string]any{"k": []any{"before"}})
}

func TestParseJSON(t *testing.T) {
	for text, want := range map[string]any{
		"9007199254740993":       int64(1<<53 + 1),
		"-9223372036854775808":   int64(math.MinInt64),
		"100000000000000000000":  1e20,
		"\ufeff [1.0, null]\r\n": []any{1.0, nil},
		"9223372036854775809":    refusal("send it as a string"),
		"1e999":                  refusal("out of range"),
		" ":                      refusal("empty"),
		"1 2":                    refusal("more after"),
		"{}}":                    refusal("more after"),
		"\"\xff\"":               refusal("UTF-8"),
		// Read as an integer first, this would take minutes.
		strings.Repeat("9", 8<<20) + "e-99999999": 0.0,
	} {
		got, err := schemas.ParseJSON([]byte(text))
		expectValue(t, text, got, err, want)
	}
}

func TestDecodeJSONRefusesUnknownKeys(t *testing.T) {
	err := schemas.DecodeJSON([]byte(`{"ref": "a", "sise": 1}`), new(schemas.Blob))
	expectValue(t, "a misspelt key", nil, err, refusal("sise"))
}

func TestTextAndBlank(t *testing.T) {
	for _, c := range []struct {
		v     any
		text  string
		blank bool
	}{
		{nil, "", true},
		{" \n\u00a0", " \n\u00a0", true},
		{[]any{}, "[]", true},
		{map[string]any{}, "{}", true},
		{false, "false", false},
		{int64(0), "0", false},
		{80.0, "80", false},
		{1e6, "1000000", false},
		{[]any{nil}, "[null]", false},
		{map[string]any{"b": "<&>\n", "a": 0.5}, `{"a":0.5,"b":"<&>\n"}`, false},
	} {
		if text, blank := schemas.Text(c.v), schemas.Blank(c.v); text != c.text || blank != c.blank {
			t.Errorf("%#v: text %q, blank %v", c.v, text, blank)
		}
	}
}

func TestFieldsFromJSON(t *testing.T) {
	for text, want := range map[string]any{
		`{"id": 9007199254740993}`: schemas.Fields{"id": int64(1<<53 + 1)},
		`null`:                     schemas.Fields(nil),
		`[1]`:                      refusal("expected an object"),
	} {
		var got schemas.Fields
		err := json.Unmarshal([]byte(text), &got)
		expectValue(t, text, got, err, want)
	}
}
