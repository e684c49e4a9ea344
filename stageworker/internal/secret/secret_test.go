package secret

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestMask(t *testing.T) {
	set := In([]string{
		"SHOP_KEY=abcd1234", "shop_token=1234wxyz\n", "NATS_URL=nats://a:4222, nats://kim:p%40ssw@b:4222",
		"SORT_KEY=n", "EMPTY_TOKEN=", "KEYBOARD=dvorak",
	})
	for text, want := range map[string]string{
		"abcd1234 and abcd1234":   "*** and ***",
		"both: abcd1234wxyz.":     "both: ***.",
		"login p@ssw failed":      "login *** failed",
		"no dvorak in the corner": "no dvorak in the corner",
	} {
		if got := set.Mask(text); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}

func TestTailShowsNoPartOfASecretOrACharacter(t *testing.T) {
	const text = "once é😀 QRSTUVWXYZ then é😀 QRSTUVWXYZ end"
	masked := strings.ReplaceAll(text, "QRSTUVWXYZ", "***")
	for size := 1; size <= len(text)+1; size++ {
		for _, chunk := range []int{1, 7, len(text)} {
			tail := Set{"QRSTUVWXYZ"}.Tail(size)
			for i := 0; i < len(text); i += chunk {
				_, _ = tail.Write([]byte(text[i:min(i+chunk, len(text))]))
			}
			got := tail.String()
			if strings.ContainsAny(got, "QRSTUVWXYZ\ufffd") || !utf8.ValidString(got) ||
				!strings.HasSuffix(masked, strings.TrimPrefix(got, "…")) ||
				!strings.HasSuffix(got, "d") || strings.HasPrefix(got, "…") != (size < len(text)) {
				t.Errorf("the last %d bytes, written %d at a time, are %q", size, chunk, got)
			}
		}
	}
}
