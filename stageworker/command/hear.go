package command

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/schemas"
)

// hear hands a line to its call. Libraries log to standard output, so a line that is no call's is passed over, unless a
// call would then wait for ever. An error ends the program.
func (s *session) hear(line []byte) error {
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	parts, err := parseObject(line)
	id, _ := parts["id"].(string)
	if err != nil {
		id = s.garbledID(line)
	}
	if !strings.HasPrefix(id, s.prefix) {
		return s.stray(line, parts)
	}
	s.mu.Lock()
	l, open := s.open[id]
	s.silences, s.heard = 0, time.Now()
	s.mu.Unlock()
	if !open { // it is late
		return nil
	}
	delete(parts, "id")
	if text, streams := parts["stream"]; streams {
		l.stream(codec.Text(text))
		delete(parts, "stream")
		if len(parts) == 0 {
			return nil
		}
	}
	var o outcome
	if err == nil {
		o.answer, err = answerOf(parts)
	}
	if err != nil {
		o.err = s.misprinted("jsonl", "each result as one JSON object, alone on one line", err, line)
	}
	s.answered.Store(true)
	if s.forget(id) {
		l.done <- o
	}
	return nil
}

// These find keys in JSON that cannot be read, and in objects as Python and Node print them.
var (
	idKey     = regexp.MustCompile(`\bid["']?\s*:\s*["']([\w-]+)`)
	resultKey = regexp.MustCompile(`\b(output|data|set|needs|error|stream)["']?\s*:|^\s*"id"`)
)

// garbledID returns the id in a line that is no JSON object but was meant as a result: one with NaN, with other text
// before it, or that is part of an indented object.
func (s *session) garbledID(line []byte) string {
	at := bytes.Index(line, []byte(s.prefix))
	if at < 0 {
		return ""
	}
	const around = 32
	found := idKey.FindSubmatch(line[max(at-around, 0):min(at+around, len(line))])
	if found == nil || !resultKey.Match(line) {
		return ""
	}
	return string(found[1])
}

// wrongIDGrace is how long a program that has answered no call may go on after a result with an id of its own. If it
// answers one by then, that line was a log entry.
const wrongIDGrace = 3 * time.Second

// strayBytes is how much is kept of the end of a line that is no call's, as of one on standard error.
const strayBytes = 2 << 10

// stray deals with a line that is no call's. Parts is nil unless it is an object.
func (s *session) stray(line []byte, parts map[string]any) error {
	id := parts["id"]
	delete(parts, "id")
	if _, err := answerOf(parts); err == nil && len(parts) > 0 { // it is not quoted, since it may be another run's
		fault := &schemas.Error{Kind: schemas.KindInvalidOutput, Message: s.args[0] + " has printed a result that has no id of a call: with format jsonl, repeat the one that it has read"}
		if id == nil {
			return fault
		}
		if !s.answered.Load() {
			time.AfterFunc(wrongIDGrace, func() {
				if !s.answered.Load() {
					s.kill(fault)
				}
			})
		}
	}
	if s.strays == nil {
		s.strays = slices.Concat(s.secrets, secret.Environment()).Lines(strayBytes, s.linesOf("standard output"))
		s.log.Error().Msg("a program prints lines with no call's id, which answer no call: log to standard error")
	}
	_, _ = s.strays.Write(line)
	return s.strays.Close() // the program's last may have no line feed
}
