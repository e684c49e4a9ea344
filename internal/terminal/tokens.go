package terminal

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/stagebell/stagebell/schemas"
)

// Margin begins every line of streamed text, which therefore cannot pass for anything else.
const Margin = "│ "

// speech is the last line of what a call has streamed, while it is unfinished.
type speech struct{ speaker, text string }

func (p speech) line(text string) string { return "  " + p.speaker + " " + Margin + text }

// Hear takes a piece of a call's output. Whole lines go among the finished stages, each with its
// speaker, so that concurrent calls do not mix.
func (s *Screen) Hear(t schemas.Token) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := stageKey{t.Run, t.Call}
	p, known := s.speaking[key]
	if !known {
		if len(s.speaking) == 0 {
			clear(s.speakers)
		}
		p.speaker = Line(t.Agent)
		s.speakers[t.Agent]++
		if s.speakers[t.Agent] > 1 {
			p.speaker += " (" + strconv.Itoa(s.speakers[t.Agent]) + ")"
		}
	}
	width, _ := s.size()
	width = max(width-2-len(p.line("")), 20)
	p.text += strings.ReplaceAll(Clean(t.Text), "\t", "    ")
	for {
		line, rest, whole := firstLine(p.text, width)
		if !whole {
			break
		}
		s.finished.WriteString(p.line(line) + "\n")
		p.text = rest
	}
	s.speaking[key] = p
}

// firstLine ends at a newline, or else at the last space that fits. It counts bytes, since no character
// takes more columns than that.
func firstLine(text string, width int) (line, rest string, whole bool) {
	head := text[:min(len(text), width+1)]
	end := strings.IndexByte(head, '\n')
	if end < 0 && len(text) <= width {
		return "", text, false
	}
	if end < 0 {
		end = strings.LastIndexByte(head, ' ')
	}
	if end >= 0 {
		return text[:end], text[end+1:], true
	}
	for !utf8.RuneStart(text[width]) {
		width--
	}
	return text[:width], text[width:], true
}

// hush finishes a call's last line.
func (s *Screen) hush(key stageKey) {
	p := s.speaking[key]
	if p.text != "" {
		s.finished.WriteString(p.line(p.text) + "\n")
	}
	delete(s.speaking, key)
}
