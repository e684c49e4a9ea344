package form

import "testing"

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
