package codec_test

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/testkit/expect"
	"github.com/stagebell/stagebell/schemas"
)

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
		{nestedList(schemas.MaxValueDepth + 1), expect.Refusal("levels deep")},
		{cycle, expect.Refusal("levels deep")},
		{uint64(math.MaxUint64), expect.Refusal("64 bits")},
		{[]any{math.NaN()}, expect.Refusal("finite")},
		{"\xff", expect.Refusal("UTF-8")},
		{map[string]any{"\xff": 1}, expect.Refusal("UTF-8")},
		{[]string{"a\xff"}, expect.Refusal("UTF-8")},
		{struct{ Path string }{"\\\xff"}, expect.Refusal("UTF-8")},
		{map[string]int{"\xff": 1}, expect.Refusal("UTF-8")},
		{[]string{"\ufffd", `\ufffd`}, []any{"\ufffd", `\ufffd`}},
		{json.RawMessage(`"\ufffd"`), "\ufffd"},
		{json.RawMessage(nil), nil},
		{make(chan int), expect.Refusal("unsupported")},
	} {
		got, err := codec.Plain(c[0])
		expect.Value(t, fmt.Sprint("case ", i), got, err, c[1])
	}
}

func TestPlainCopies(t *testing.T) {
	inner := []any{"before"}
	got, err := codec.Plain(map[string]any{"k": inner})
	inner[0] = "after"
	expect.Value(t, "the copy", got, err, map[string]any{"k": []any{"before"}})
}

func TestParseJSON(t *testing.T) {
	for text, want := range map[string]any{
		"9007199254740993":       int64(1<<53 + 1),
		"-9223372036854775808":   int64(math.MinInt64),
		"100000000000000000000":  1e20,
		"\ufeff [1.0, null]\r\n": []any{1.0, nil},
		"9223372036854775809":    expect.Refusal("send it as a string"),
		"1e999":                  expect.Refusal("out of range"),
		" ":                      expect.Refusal("empty"),
		"1 2":                    expect.Refusal("more after"),
		"{}}":                    expect.Refusal("more after"),
		"\"\xff\"":               expect.Refusal("UTF-8"),
		// Read as an integer first, this would take minutes.
		strings.Repeat("9", 8<<20) + "e-99999999": 0.0,
	} {
		got, err := codec.ParseJSON([]byte(text))
		expect.Value(t, text, got, err, want)
	}
}

func TestDecodeJSONRefusesUnknownKeys(t *testing.T) {
	err := codec.DecodeJSON([]byte(`{"ref": "a", "sise": 1}`), new(schemas.Blob))
	expect.Value(t, "a misspelt key", nil, err, expect.Refusal("sise"))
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
		if text, blank := codec.Text(c.v), codec.Blank(c.v); text != c.text || blank != c.blank {
			t.Errorf("%#v: text %q, blank %v", c.v, text, blank)
		}
	}
}

func TestCutKeepsCharactersWhole(t *testing.T) {
	for n, want := range []string{"…", "a…", "a…", "a…", "a…", "a😀…", "a😀b", "a😀b"} {
		if got := codec.Cut("a😀b", n); got != want {
			t.Errorf("Cut(%d) = %q, want %q", n, got, want)
		}
	}
}
