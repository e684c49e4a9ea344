package stageworker

import (
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// maxPiece bounds a message's text. However it is escaped, it fits.
	maxPiece = 128 << 10
	// maxKept bounds the text that a reset repeats, and that goes with the result.
	maxKept = 4 << 20
	// repeatRate is the bytes a second that readers can make a call repeat.
	repeatRate = 1 << 20
	// tokensPerTick bounds a worker's messages. More streams than this take turns, with longer pieces.
	tokensPerTick = 200
)

// stream holds a call's text, and its messages until their turn.
type stream struct {
	sending sync.Mutex // keeps messages in order; Stream never takes it

	mu      sync.Mutex
	kept    []byte
	sum     uint32 // of all the text that is in messages, which may be more than is kept
	text    []byte // that is in no message yet
	waiting []schemas.Token
	size    int // of the text in both
	// spoken is set by the first text. Owed means that a reset is due, but not before rested.
	spoken, owed   bool
	rested         time.Time
	inLine, closed bool
}

// unsent is the line of deliveries that have something to publish.
type unsent struct {
	mu   sync.Mutex
	line []*delivery
}

// Stream shows whole UTF-8 characters of the output to whoever watches the run. It never blocks, and is
// safe for concurrent use. Pieces are joined, and go out before the result, with which the first 4 MiB are
// stored. If the attempt fails, they are withdrawn. Past that size, they are dropped if 128 KiB are waiting.
func (c *Call) Stream(text string) {
	d := c.delivery
	if d == nil || text == "" || d.ctx.Err() != nil {
		return
	}
	d.say(func(s *stream) {
		room := max(maxKept-len(s.kept), maxPiece-s.size)
		if room <= 0 {
			return
		}
		if !s.spoken && d.again { // another worker's words may stand
			s.reset()
		}
		text = codec.Cut(strings.ToValidUTF8(text, "\uFFFD"), room)
		if len(s.kept) < maxKept {
			s.kept = append(s.kept, text...)
		}
		s.text, s.size, s.spoken = append(s.text, text...), s.size+len(text), true
	})
}

// say changes a stream that is open, and puts it in line if that has left something to publish.
func (d *delivery) say(change func(*stream)) {
	s, u := &d.stream, &d.q.w.unsent
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return
	}
	change(s)
	if !s.inLine && (s.owed || len(s.text)+len(s.waiting) > 0) {
		s.inLine = true
		u.mu.Lock()
		u.line = append(u.line, d)
		u.mu.Unlock()
	}
}

// piece takes a message's worth from the front of some text.
func (s *stream) piece(text []byte) (piece string, rest []byte) {
	n := min(len(text), maxPiece)
	for n < len(text) && !utf8.RuneStart(text[n]) {
		n--
	}
	piece = string(text[:n])
	s.sum = streamed.Sum(s.sum, piece)
	return piece, text[n:]
}

// seal makes messages of the text that is in none.
func (s *stream) seal() {
	for len(s.text) > 0 {
		var piece string
		piece, s.text = s.piece(s.text)
		s.waiting = append(s.waiting, schemas.Token{Text: piece, Sum: s.sum})
	}
	s.text = nil
}

// reset makes the messages that give a reader the kept text.
func (s *stream) reset() {
	s.text, s.sum = nil, 0
	first, rest := s.piece(s.kept)
	s.waiting = append(s.waiting, schemas.Token{Reset: &first, Sum: s.sum})
	for len(rest) > 0 {
		var piece string
		piece, rest = s.piece(rest)
		s.waiting = append(s.waiting, schemas.Token{More: piece, Sum: s.sum})
	}
}

// withdraw takes back all but the first bytes of the text.
func (d *delivery) withdraw(keep int) {
	d.say(func(s *stream) {
		if keep < len(s.kept) {
			s.kept, s.size = s.kept[:keep], s.size-len(s.text)
			s.reset()
		}
	})
}

// repeat has the text sent again, for readers that have missed some.
func (d *delivery) repeat() { d.say(func(s *stream) { s.owed = s.spoken }) }

func (d hosted) Mark() func() {
	d.stream.mu.Lock()
	defer d.stream.mu.Unlock()
	keep := len(d.stream.kept)
	return func() { d.withdraw(keep) }
}

func (d hosted) Tool(name, use, phase string) {
	d.say(func(s *stream) {
		s.seal()
		s.waiting = append(s.waiting, schemas.Token{Tool: name, Use: use, Phase: phase})
	})
}

func (u *unsent) publish() {
	u.mu.Lock()
	n := min(len(u.line), tokensPerTick)
	due := u.line[:n]
	u.line = u.line[n:]
	u.mu.Unlock()
	for _, d := range due {
		d.publish(false)
	}
	clear(due)
}

// publish sends what has been streamed. After the last time, nothing more is taken.
func (d *delivery) publish(last bool) {
	s, c, w := &d.stream, &d.call, d.q.w
	s.sending.Lock()
	defer s.sending.Unlock()
	if last && d.givenBack() {
		d.withdraw(0)
	}
	s.mu.Lock()
	s.seal()
	if s.owed && !time.Now().Before(s.rested) {
		s.owed, s.rested = false, time.Now().Add(time.Duration(len(s.kept))*time.Second/repeatRate)
		s.reset()
	}
	due, owed := s.waiting, s.owed
	s.waiting, s.size, s.inLine, s.closed = nil, 0, false, s.closed || last
	s.mu.Unlock()
	if owed {
		d.repeat()
	}
	if w.link.offline.Load() { // the text is repeated after the reconnect
		return
	}
	for _, t := range due {
		t.V, t.Run, t.Root, t.Machine, t.State, t.Agent, t.Call = schemas.Version, c.Run, c.Root, c.Machine, c.State, c.Agent, c.Token
		body, _ := json.Marshal(t) // strings cannot fail
		_ = w.link.conn.Publish(w.ns.Tokens(c.Run), body)
	}
}

// givenBack reports whether a call that has streamed goes to another worker with no event to say so.
func (d *delivery) givenBack() bool {
	d.stream.mu.Lock()
	spoken := d.stream.spoken
	d.stream.mu.Unlock()
	if !spoken {
		return false
	}
	d.q.mu.Lock()
	defer d.q.mu.Unlock()
	return errors.Is(d.stopped, errAborted) || errors.Is(d.stopped, errOvertaken)
}

// streamed is what a result says of the text, or nil if no worker can have streamed any. A text that cannot be stored fails no call.
func (d *delivery) streamed(output *schemas.Value) *protocol.Streamed {
	d.stream.mu.Lock()
	text, sum, spoken := string(d.stream.kept), d.stream.sum, d.stream.spoken
	d.stream.mu.Unlock()
	if !spoken && !d.again || output == nil {
		return nil
	}
	if output.Inline == text {
		return &protocol.Streamed{Sum: sum}
	}
	value := &schemas.Value{Inline: text}
	if d.store(value, 4<<10) != nil {
		return nil
	}
	return &protocol.Streamed{Text: value, Sum: sum}
}
