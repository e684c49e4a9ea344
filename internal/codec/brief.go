package codec

import (
	"fmt"
	"slices"
	"strings"
)

// Some joins the first items of a list that may be long, and says how many more it has.
func Some(items []string, most int, separator string) string {
	if len(items) > most {
		items = append(slices.Clip(items[:most]), fmt.Sprintf("and %d more", len(items)-most))
	}
	return strings.Join(items, separator)
}

// Contrast is [Cut] for two texts that are shown together. Of a long beginning that they share it keeps only the end,
// so that the place where they differ is within n bytes, if n is 200 or more.
func Contrast(a, b string, n int) (string, string) {
	const lead = 50
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	if same > 3*lead {
		a, b = "…"+strings.ToValidUTF8(a[same-lead:], ""), "…"+strings.ToValidUTF8(b[same-lead:], "")
	}
	return Cut(a, n), Cut(b, n)
}
