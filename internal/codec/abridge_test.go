package codec

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestAbridgeKeepsBothEndsWithinItsBound(t *testing.T) {
	text := "first " + strings.Repeat("é🙂", 20) + " last"
	for n := 16; n <= len(text); n++ {
		got := Abridge(text, n)
		if len(got) > n || !utf8.ValidString(got) || !strings.HasPrefix(got, "first") || !strings.HasSuffix(got, "last") || strings.Contains(got, "…") == (n == len(text)) {
			t.Errorf("in %d bytes it is %q", n, got)
		}
	}
}
