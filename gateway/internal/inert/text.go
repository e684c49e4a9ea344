// Package inert lays out users' content so that it hides nothing, loads nothing and runs nothing.
package inert

import (
	"encoding/json"
	"fmt"
	"html/template"
	"strings"
	"unicode"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/shown"
)

// Reading is users' text, laid out for a person who must not miss any of it.
type Reading struct {
	HTML template.HTML
	Code bool // it is in a fixed width
	// Written is the text as it was written, if HTML is its Markdown.
	Written template.HTML
}

// Read takes text for JSON if it is an object or an array, and otherwise for Markdown.
func Read(text string) Reading {
	if start := strings.TrimSpace(text); strings.IndexAny(start, "{[") == 0 && json.Valid([]byte(text)) {
		return ReadJSON(text)
	}
	if laidOut, ok := markdown(text); ok {
		return Reading{HTML: laidOut, Written: Visible(text)}
	}
	return Reading{HTML: Visible(text)}
}

// ReadJSON keeps numbers, and keys that are repeated, as they stand. What is short, or no JSON, is not indented.
func ReadJSON(text string) Reading {
	if len(text) > 60 && json.Valid([]byte(text)) && indentation(text) <= 8*len(text) {
		text = shown.Arguments(json.RawMessage(strings.TrimSpace(text)))
	}
	return Reading{HTML: Visible(text), Code: true}
}

// indentation is about how many spaces some JSON would gain, which can be the square of its length.
func indentation(text string) (spaces int) {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
			spaces += 4 * depth
		case c == '}' || c == ']':
			depth--
		case c == ',':
			spaces += 2 * depth
		}
	}
	return spaces
}

// Trouble is an error's message, and the line that stands for it if it is long.
type Trouble struct{ Gist, Whole template.HTML }

// TroubleOf has a gist only if that is not the whole message.
func TroubleOf(message string) Trouble {
	gist, whole := Gist(message), Visible(strings.TrimSpace(message))
	if gist == whole {
		return Trouble{Whole: whole}
	}
	return Trouble{gist, whole}
}

// Gist is the first line of an error's message and the last, since a traceback has its cause in one of them.
func Gist(message string) template.HTML {
	message = strings.TrimSpace(message)
	if first, last := strings.IndexByte(message, '\n'), strings.LastIndexByte(message, '\n'); first >= 0 {
		message = codec.Cut(message[:first], 100) + " … " + strings.TrimSpace(message[last+1:])
	}
	return Visible(codec.Abridge(message, 400))
}

// Visible escapes text, and names each character that could not be seen, or would reorder the others.
func Visible(text string) template.HTML {
	var html strings.Builder
	text = strings.ToValidUTF8(strings.ReplaceAll(text, "\r\n", "\n"), "\uFFFD")
	from, before := 0, ' '
	for i, c := range text {
		if c != '\n' && c != '\t' && !unicode.Is(unicode.Zs, c) && shown.Unseen(c) && !shapes(before, c) {
			fmt.Fprintf(&html, "%s<mark>%U</mark>", template.HTMLEscapeString(text[from:i]), c)
			from = i + len(string(c))
		}
		before = c
	}
	return template.HTML(html.String() + template.HTMLEscapeString(text[from:]))
}

// shapes reports whether c is a joiner or a selector where an emoji or a script needs one.
func shapes(before, c rune) bool {
	const nonJoiner, joiner, asText, asEmoji = 0x200c, 0x200d, 0xfe0e, 0xfe0f
	switch {
	case unicode.In(before, unicode.So, unicode.Sk) && before > unicode.MaxASCII:
		return c == joiner || c == asText || c == asEmoji
	case before == asEmoji:
		return c == joiner
	}
	return (c == joiner || c == nonJoiner) && before >= 0x600 && before < 0xe00 // Arabic to Sinhala
}
