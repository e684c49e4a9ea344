package expr

import (
	"iter"
	"strings"
)

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

func isWordByte(b byte) bool { return isDigit(b) || b == '_' || b|0x20 >= 'a' && b|0x20 <= 'z' }

func isNameByte(b byte) bool { return isWordByte(b) || b == '-' }

// span counts the leading bytes of text that fit.
func span(text string, fits func(byte) bool) (n int) {
	for n < len(text) && fits(text[n]) {
		n++
	}
	return n
}

// code yields the offset of each byte of CEL that is in no string, and whether it is in a comment.
// It ends at a string that is not closed.
func code(source string) iter.Seq2[int, bool] {
	return func(yield func(int, bool) bool) {
		comment := false
		for i := 0; i < len(source); i++ {
			b := source[i]
			comment = b != '\n' && (comment || strings.HasPrefix(source[i:], "//"))
			if !comment && (b == '\'' || b == '"') {
				i = stringEnd(source, i) - 1
			} else if !yield(i, comment) {
				return
			}
		}
	}
}

// stringEnd returns the offset just after the string whose quote is at start.
func stringEnd(source string, start int) int {
	prefix := strings.ToLower(source[max(start-2, 0):start])
	raw := strings.HasSuffix(prefix, "r") || prefix == "rb"
	quote := source[start : start+1]
	if triple := strings.Repeat(quote, 3); strings.HasPrefix(source[start:], triple) {
		quote = triple
	}
	for i := start + len(quote); i < len(source); i++ {
		if strings.HasPrefix(source[i:], quote) {
			return i + len(quote)
		}
		if source[i] == '\\' && !raw {
			i++
		}
	}
	return len(source)
}

// closingBraces returns the offset of the first }} outside CEL's own braces and strings, or -1.
func closingBraces(source string) int {
	depth := 0
	for i, comment := range code(source) {
		switch {
		case depth == 0 && strings.HasPrefix(source[i:], "}}"):
			return i
		case comment:
		case source[i] == '{':
			depth++
		case source[i] == '}' && depth > 0:
			depth--
		}
	}
	return -1
}

// words yields the offset and text of each word of CEL that does not follow a dot.
func words(source string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i, comment := range code(source) {
			if comment || !isWordByte(source[i]) || i > 0 && (isWordByte(source[i-1]) || source[i-1] == '.') {
				continue
			}
			if !yield(i, source[i:i+span(source[i:], isWordByte)]) {
				return
			}
		}
	}
}

// maskUnquotedNames reports each name, such as visits.check-order, that CEL would misread. It returns the
// source with something harmless of the same length in their places.
func (c *compiler) maskUnquotedNames() string {
	masked, end := []byte(c.source), 0
	for i, word := range words(c.source) {
		n := c.members(word)
		rest, dotted := strings.CutPrefix(c.source[i+len(word):], ".")
		if i < end || !dotted || n != &c.fields && n != &c.states {
			continue
		}
		name := rest[:span(rest, isNameByte)]
		first, _, _ := strings.Cut(name, "-")
		switch {
		case name == "" || IsIdentifier(name):
			continue
		case n.has[name]:
			c.report(i, "CEL cannot read %q after a dot: write %s or %s['%[1]s']", name, n.spell(name), n.root)
		case n.has[first] && IsIdentifier(first):
			continue // a subtraction
		default:
			c.report(i, "%s", c.unknown(n, name))
		}
		end = i + len(word) + 1 + len(name)
		copy(masked[i:end], "data.x"+strings.Repeat(" ", end-i))
	}
	return string(masked)
}
