package secret

import (
	"bytes"
	"strings"
)

// Lines is an [io.WriteCloser] that passes on each line that is not blank, as a [Tail] gives it.
type Lines struct {
	line *Tail
	to   func(line string)
}

// Lines keeps the last size bytes of each line. A secret of several lines is masked line by line.
func (s Set) Lines(size int, to func(line string)) *Lines {
	for _, value := range s {
		if strings.Contains(value, "\n") {
			s = s.With(strings.Split(value, "\n")...)
		}
	}
	return &Lines{s.Tail(size), to}
}

func (l *Lines) Write(data []byte) (int, error) {
	for piece := range bytes.Lines(data) {
		_, _ = l.line.Write(piece)
		if piece[len(piece)-1] == '\n' {
			l.pass()
		}
	}
	return len(data), nil
}

// Close passes on a last line that has no line feed.
func (l *Lines) Close() error {
	l.pass()
	return nil
}

func (l *Lines) pass() {
	if text := l.line.String(); text != "" {
		l.to(text)
	}
	l.line.kept = l.line.kept[:0]
}
