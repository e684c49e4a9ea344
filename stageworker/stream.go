package stageworker

import (
	"encoding/json"
	"sync"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// maxUnsent bounds a call's text between two messages. However it is escaped, it fits in one.
	maxUnsent = 128 << 10
	// tokensPerTick bounds a worker's messages. More streams than this take turns, with longer pieces.
	tokensPerTick = 200
)

// stream holds a call's text until its turn.
type stream struct {
	sending sync.Mutex // keeps messages in order; Stream never takes it

	mu     sync.Mutex
	text   []byte
	closed bool
}

// unsent is the line of deliveries that have text to publish.
type unsent struct {
	mu   sync.Mutex
	line []*delivery
}

// Stream shows whole UTF-8 characters of the output to whoever watches the run. It never blocks, and is
// safe for concurrent use. Pieces are joined, and go out before the result. They are not stored, and are
// dropped during an outage or if over 128 KiB are waiting.
func (c *Call) Stream(text string) {
	d := c.delivery
	if d == nil || text == "" || d.ctx.Err() != nil {
		return
	}
	s, u := &d.stream, &d.q.w.unsent
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.text) > maxUnsent {
		return
	}
	if len(s.text) == 0 {
		u.mu.Lock()
		u.line = append(u.line, d)
		u.mu.Unlock()
	}
	s.text = append(s.text, codec.Cut(text, maxUnsent-len(s.text))...)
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
	s.mu.Lock()
	text := s.text
	s.text, s.closed = nil, s.closed || last
	s.mu.Unlock()
	if len(text) == 0 || w.link.offline.Load() {
		return
	}
	body, _ := json.Marshal(schemas.Token{ // strings cannot fail
		V: schemas.Version, Run: c.Run, Root: c.Root, Machine: c.Machine, State: c.State, Agent: c.Agent, Call: c.Token, Text: string(text),
	})
	_ = w.link.conn.Publish(w.ns.Tokens(c.Run), body)
}
