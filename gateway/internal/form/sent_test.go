package form

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
)

func TestTheLinesOfAList(t *testing.T) {
	for _, c := range []struct{ items, typed, want string }{
		{textItems, " \n", " \n"},
		{textItems, "[]", "[]"},
		{textItems, "[\"a\\nb\",\n 1]", "[\"a\\nb\",\n 1]"},
		{textItems, `["a", "b"`, `["a", "b"`}, // which the mesh refuses
		{textItems, "[draft] a\nb", `["[draft] a","b"]`},
		{jsonItems, "{\"a\": 1}\n[2]", `[{"a": 1},[2]]`},
	} {
		if got, err := listOf(c.typed, c.items); got != c.want || err != nil {
			t.Errorf("%q as %s is %s (%v), want %s", c.typed, c.items, got, err, c.want)
		}
	}
}

func FuzzListOf(f *testing.F) {
	f.Add("red, \"dark\"\n\n 12 \n[draft] a", true)
	f.Add("{\"a\": 1}\n[2]", false)
	f.Fuzz(func(t *testing.T, typed string, text bool) {
		got, err := listOf(typed, map[bool]string{true: textItems, false: jsonItems}[text])
		if err != nil || got == typed { // the mesh judges that as it was typed
			return
		}
		var items []json.RawMessage
		lines := slices.DeleteFunc(strings.Split(typed, "\n"), func(line string) bool { return codec.Blank(line) })
		if err := json.Unmarshal([]byte(got), &items); err != nil || len(items) != len(lines) {
			t.Errorf("%q is sent as %s: %v", typed, got, err)
		}
	})
}
