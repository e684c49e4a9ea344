package graph

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/rivo/uniseg"

	"github.com/stagebell/stagebell/internal/codec"
)

const (
	lineColumns = 34  // a wide character takes two
	longestText = 500 // bytes of one guard, message or note
)

// tone is how a line is set.
type tone string

const (
	toneName   tone = "name"
	toneText   tone = "text"
	toneDetail tone = "detail"
	toneCause  tone = "cause"
	toneNote   tone = "note"
)

// line holds only characters that show, so each format has just its own syntax to escape.
type line struct {
	tone tone
	text string
}

// wrap breaks text at its own newlines, and where it is too wide. Blank lines are dropped.
func wrap(t tone, text string) (lines []line) {
	for rest := range strings.Lines(codec.Cut(text, longestText)) {
		for rest = visible(strings.TrimSpace(rest)); rest != ""; {
			n := fitting(rest)
			lines, rest = append(lines, line{t, strings.TrimRight(rest[:n], " ")}), strings.TrimLeft(rest[n:], " ")
		}
	}
	return lines
}

// fitting returns how many bytes go on the first line: up to a space if it can be, else up to
// punctuation, else as many whole characters as fit.
func fitting(text string) int {
	var columns, end, space, punctuation int
	for chars := uniseg.NewGraphemes(text); chars.Next(); {
		if chars.Str() == " " && columns > lineColumns/3 && !strings.HasSuffix(text[:end], "{{") && !strings.HasPrefix(text[end:], " }}") {
			space = end
		}
		columns += chars.Width()
		if columns > lineColumns && end > 0 {
			for _, at := range []int{space, punctuation} {
				if at > 0 {
					return at
				}
			}
			return end
		}
		_, end = chars.Positions()
		if strings.ContainsAny(chars.Str(), ".,(-_/、。，") && columns > lineColumns/3 {
			punctuation = end
		}
	}
	return end
}

// visible spells out what would not show, or would reorder the text or be refused by XML. The two
// joiners stay, because scripts and emoji need them.
func visible(text string) string {
	var b strings.Builder
	for _, c := range text {
		if unicode.IsGraphic(c) || unicode.Is(unicode.Join_Control, c) {
			b.WriteRune(c)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(c), "'"))
		}
	}
	return b.String()
}
