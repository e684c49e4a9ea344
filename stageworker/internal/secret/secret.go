// Package secret keeps the values of secret environment variables out of error text.
package secret

import (
	"net/url"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	mask = "***"
	// Masking a shorter value would hide nothing, and garble every message.
	minLength = 4
)

// Set holds values to mask.
type Set []string

// In finds the values of *_KEY, *_TOKEN and NATS_* among NAME=value entries.
func In(environ []string) Set {
	var set Set
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		name = strings.ToUpper(name)
		if strings.HasSuffix(name, "_KEY") || strings.HasSuffix(name, "_TOKEN") || strings.HasPrefix(name, "NATS_") {
			set = set.With(value)
		}
	}
	return set
}

// With returns the set with one more value. Programs print a URL in many forms, so the password or
// token in one is also masked alone.
func (s Set) With(value string) Set {
	values := []string{strings.TrimSpace(value)}
	for address := range strings.SplitSeq(value, ",") {
		if u, err := url.Parse(strings.TrimSpace(address)); err == nil && u.User != nil {
			password, has := u.User.Password()
			if !has {
				password = u.User.Username()
			}
			values = append(values, password)
		}
	}
	return slices.Concat(s, slices.DeleteFunc(values, func(v string) bool { return len(v) < minLength }))
}

// Mask hides every byte of text that is part of a secret.
func (s Set) Mask(text string) string { return s.maskFrom(text, 0) }

// maskFrom returns text[from:], masked with the knowledge of what came before.
func (s Set) maskFrom(text string, from int) string {
	var hidden []bool
	for _, value := range s {
		for at, end := 0, 0; ; at++ {
			i := strings.Index(text[at:], value)
			if i < 0 {
				break
			}
			if hidden == nil {
				hidden = make([]bool, len(text))
			}
			at += i
			for end = max(end, at); end < at+len(value); end++ {
				hidden[end] = true
			}
		}
	}
	if hidden == nil {
		return text[from:]
	}
	var out strings.Builder
	for i := from; i < len(text); i++ {
		if !hidden[i] {
			out.WriteByte(text[i])
		} else if i == from || !hidden[i-1] {
			out.WriteString(mask)
		}
	}
	return out.String()
}

// Tail is an [io.Writer] that keeps the end of what is written, in bounded memory.
type Tail struct {
	secrets    Set
	size, keep int
	kept       []byte
}

// Tail keeps the last size bytes, and enough before them to know a secret that the cut would split.
func (s Set) Tail(size int) *Tail {
	t := &Tail{secrets: s, size: size, keep: size + 1}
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
