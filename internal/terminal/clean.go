package terminal

import (
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Clean spells out every control character but newline and tab, and every byte that is not UTF-8.
// It uses JSON's escapes for characters, so JSON keeps its meaning.
func Clean(text string) string {
	var b strings.Builder
	for text = strings.ReplaceAll(text, "\r\n", "\n"); text != ""; {
		c, size := utf8.DecodeRuneInString(text)
		switch {
		case c == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case c != '\n' && c != '\t' && (unicode.IsControl(c) || reorders(c)):
			fmt.Fprintf(&b, `\u%04x`, c)
		default:
			b.WriteString(text[:size])
		}
		text = text[size:]
	}
	return b.String()
}

// reorders reports the characters that change the direction of the text that follows them.
func reorders(c rune) bool { return c >= 0x202a && c <= 0x202e || c >= 0x2066 && c <= 0x2069 }

var breaks = strings.NewReplacer("\n", `\n`, "\t", `\t`)

// Line is [Clean] for text that must stay on one line, or in one column.
func Line(text string) string { return breaks.Replace(Clean(text)) }

// Cleaned returns a writer that applies [Clean]. It holds back half a character until the next write.
// It is not safe for concurrent use.
func Cleaned(w io.Writer) io.Writer { return &cleaner{w: w} }

type cleaner struct {
	w    io.Writer
	held string
}

func (c *cleaner) Write(data []byte) (int, error) {
	text := c.held + string(data)
	whole := len(text)
	for i := max(whole-utf8.UTFMax+1, 0); i < whole; i++ {
		if !utf8.FullRuneInString(text[i:]) {
			whole = i
		}
	}
	c.held = text[whole:]
	if _, err := io.WriteString(c.w, Clean(text[:whole])); err != nil {
		return 0, err
	}
	return len(data), nil
}
