package secret

import (
	"slices"
	"strings"
	"unicode/utf8"
)

// longestAddress is how far back from a cut the start of a URL is still known.
const longestAddress = 2 << 10

// Tail is an [io.Writer] that keeps the end of what is written, in bounded memory.
type Tail struct {
	secrets    Set
	size, keep int
	kept       []byte
}

// Tail keeps the last size bytes, and enough before them to know a secret that the cut would split.
func (s Set) Tail(size int) *Tail {
	t := &Tail{secrets: s, size: size, keep: size + longestAddress}
	for _, value := range s {
		t.keep = max(t.keep, size+len(value))
	}
	return t
}

func (t *Tail) Write(data []byte) (int, error) {
	t.kept = append(t.kept, data[max(len(data)-t.keep, 0):]...)
	if len(t.kept) > 2*t.keep {
		t.kept = slices.Delete(t.kept, 0, len(t.kept)-t.keep)
	}
	return len(data), nil
}

// String is the tail as masked, trimmed UTF-8. An ellipsis shows a cut.
func (t *Tail) String() string {
	from, cut := max(len(t.kept)-t.size, 0), ""
	if from > 0 {
		cut = "…"
		for end := min(from+utf8.UTFMax, len(t.kept)); from < end && !utf8.RuneStart(t.kept[from]); {
			from++
		}
	}
	return cut + strings.TrimSpace(strings.ToValidUTF8(t.secrets.maskFrom(string(t.kept), from), "\ufffd"))
}
