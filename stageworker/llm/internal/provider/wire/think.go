package wire

import (
	"strings"
	"unicode"
)

const openThink, closeThink = "<think>", "</think>"

// thinkBlock keeps the reasoning with which an open model begins its text out of the answer and the stream.
type thinkBlock struct {
	phase thinkPhase
	space strings.Builder // that the text began with
	start string          // which may yet become the opening tag
	block strings.Builder
}

type thinkPhase int

const (
	beforeBlock thinkPhase = iota
	inBlock
	afterBlock // up to the answer's first character
	inAnswer
)

// filter takes the next piece of text, and returns what can now be shown.
func (t *thinkBlock) filter(text string) string {
	switch t.phase {
	case beforeBlock:
		if t.start == "" {
			rest := strings.TrimLeftFunc(text, unicode.IsSpace)
			t.space.WriteString(text[:len(text)-len(rest)])
			text = rest
		}
		t.start += text
		switch {
		case strings.HasPrefix(t.start, openThink):
			t.phase = inBlock
			return t.filter(t.start)
		case strings.HasPrefix(openThink, t.start):
			return ""
		}
		return t.flush()
	case inBlock:
		seen := t.block.String()
		seen = seen[max(len(seen)-len(closeThink), 0):]
		at := strings.Index(seen+text, closeThink)
		if at < 0 {
			t.block.WriteString(text)
			return ""
		}
		end := at + len(closeThink) - len(seen)
		t.block.WriteString(text[:end])
		t.phase = afterBlock
		return t.filter(text[end:])
	case afterBlock:
		text = strings.TrimLeftFunc(text, unicode.IsSpace)
		if text != "" {
			t.phase = inAnswer
		}
	}
	return text
}

// flush returns what was held back for a block that has not come.
func (t *thinkBlock) flush() string {
	if t.phase != beforeBlock {
		return ""
	}
	t.phase = inAnswer
	return t.space.String() + t.start
}

// afterOpenThought drops reasoning whose opening tag was the end of the prompt, as some templates have it.
// That is known only at its end, so it has been streamed.
func afterOpenThought(text string) string {
	thought, answer, found := strings.Cut(text, "\n"+closeThink+"\n")
	if !found || strings.Contains(thought, openThink) {
		return text
	}
	return strings.TrimLeftFunc(answer, unicode.IsSpace)
}
