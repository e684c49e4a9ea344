package terminal

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/schemas"
)

// Margin begins every line of streamed text, which therefore cannot pass for anything else.
const Margin = "│ "

// speech is what a call has streamed. Text is its last line, while that is unfinished.
type speech struct {
	speaker, text string
	// size and sum are those of all of it, and printed says that some is among the finished stages.
	size    int
	sum     uint32
	printed bool
}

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
	if t.Phase == schemas.ToolBegan || t.Phase == schemas.ToolFailed {
		s.remark(&p, Line("· tool "+t.Tool+" "+t.Phase))
	}
	if t.Reset != nil {
		t.Text = s.reset(&p, *t.Reset)
	}
	p.size, p.sum = p.size+len(t.Text), streamed.Sum(p.sum, t.Text)
	width, _ := size(s.out)
	width = max(width-2-len(p.line("")), 20)
	p.text += strings.ReplaceAll(Clean(t.Text), "\t", "    ")
	for {
		line, rest, whole := firstLine(p.text, width)
		if !whole {
			break
		}
		s.finished.WriteString(p.line(line) + "\n")
		p.text, p.printed = rest, true
	}
	s.speaking[key] = p
}

// reset returns what is to be shown of a call's new text. Lines that may have scrolled away cannot be erased, so
// they are marked as withdrawn.
func (s *Screen) reset(p *speech, whole string) string {
	if len(whole) >= p.size && streamed.Sum(0, whole[:p.size]) == p.sum {
		return whole[p.size:]
	}
	if p.printed {
		s.remark(p, "↻ the above is withdrawn")
	}
	*p = speech{speaker: p.speaker}
	return whole
}

// remark ends a call's line, and adds one without the margin.
func (s *Screen) remark(p *speech, note string) {
	if p.text != "" {
		s.finished.WriteString(p.line(p.text) + "\n")
		p.text, p.printed = "", true
	}
	s.finished.WriteString("  " + p.speaker + " " + note + "\n")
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

// endSpeech finishes a call's last line.
func (s *Screen) endSpeech(key stageKey) {
	p := s.speaking[key]
	if p.text != "" {
		s.finished.WriteString(p.line(p.text) + "\n")
	}
	delete(s.speaking, key)
}
