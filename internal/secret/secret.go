// Package secret keeps keys and passwords out of error text.
package secret

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"
)

const (
	mask = "***"
	// Masking a shorter value would hide nothing, and garble every message.
	minLength = 4
	// A value of so many letters, and nothing else, may well be part of an ordinary word.
	longestWord = 11
)

// Set holds values to mask.
type Set []string

// With returns the set with more values, each also as a URL or JSON would spell it. Programs print a URL in many
// forms, so the credentials in one are also masked alone.
func (s Set) With(values ...string) Set {
	s = slices.Clip(s)
	for _, value := range values {
		for _, part := range append(credentials(value), strings.TrimSpace(value)) {
			if len(part) < minLength {
				continue
			}
			quoted, _ := json.Marshal(part) // a string always has a form
			inJSON := string(quoted[1 : len(quoted)-1])
			forms := []string{part, url.QueryEscape(part), url.PathEscape(part), inJSON, plainJSON.Replace(inJSON)}
			s = append(s, slices.Compact(forms)...)
		}
	}
	return s
}

// plainJSON undoes the escapes that only Go's encoder makes.
var plainJSON = strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&")

// Mask is for an error's text. It hides the set's values, and the password of any URL.
func (s Set) Mask(text string) string { return s.maskFrom(text, 0) }

// MaskValues hides only the set's values. It is for a result, in which a URL may be what was asked for.
func (s Set) MaskValues(text string) string { return cover(text, 0, s.spans(text)) }

// Error returns err with its text masked. It wraps err, and is nil if that is.
func (s Set) Error(err error) error {
	if err == nil {
		return nil
	}
	return maskedError{err, s.Mask(err.Error())}
}

type maskedError struct {
	cause error
	text  string
}

func (e maskedError) Error() string { return e.text }

func (e maskedError) Unwrap() error { return e.cause }

// maskFrom returns text[from:], masked with the knowledge of what came before.
func (s Set) maskFrom(text string, from int) string {
	spans := s.spans(text)
	for login := range logins(text) {
		if login.password.from < login.password.to {
			spans = append(spans, login.password)
		}
	}
	return cover(text, from, spans)
}

// span is text[from:to].
type span struct{ from, to int }

func (s Set) spans(text string) (spans []span) {
	for _, value := range s {
		word := len(value) <= longestWord && !strings.ContainsFunc(value, func(r rune) bool { return !isLetter(r) })
		for at := 0; ; at++ {
			i := strings.Index(text[at:], value)
			if i < 0 {
				break
			}
			at += i
			found, last := span{at, at + len(value)}, len(spans)-1
			switch {
			case word && insideWord(text, found):
			case last >= 0 && spans[last].from <= at && at <= spans[last].to:
				spans[last].to = max(spans[last].to, found.to)
			default:
				spans = append(spans, found)
			}
		}
	}
	return spans
}

// insideWord tells "prod" in "product" from a secret: to mask it would garble the message and give the secret away.
// One letter before it is not enough, for that is how a flag or an escape looks: -pSECRET, \nSECRET, %3ASECRET.
func insideWord(text string, at span) bool {
	letter := func(i int) bool { return i >= 0 && i < len(text) && isLetter(rune(text[i])) }
	return letter(at.to) || letter(at.from-1) && letter(at.from-2)
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

// cover returns text[from:] with one mask for each stretch that the spans cover.
func cover(text string, from int, spans []span) string {
	if len(spans) == 0 {
		return text[from:]
	}
	slices.SortFunc(spans, func(a, b span) int { return a.from - b.from })
	var out strings.Builder
	for _, hidden := range spans {
		if hidden.to <= from {
			continue
		}
		if hidden.from > from || out.Len() == 0 {
			out.WriteString(text[from:max(from, hidden.from)])
			out.WriteString(mask)
		}
		from = hidden.to
	}
	return out.String() + text[from:]
}
