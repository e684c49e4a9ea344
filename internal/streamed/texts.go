// Package streamed keeps a reader's text of each call right, whatever it has missed of the workers' tokens and
// whichever attempts have failed. The client and the coordinator's followers share it.
//
// A token carries the checksum of its call's whole text, so a reader that has missed something finds out at the next
// one. It then asks the worker for a reset. The event of a result has the checksum too, and the store has that text.
package streamed

import (
	"encoding/json"
	"hash/crc32"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// Sum returns the checksum of a text that has grown by more. That of the empty text is 0.
func Sum(before uint32, more string) uint32 {
	return crc32.Update(before, crc32.IEEETable, []byte(more))
}

// Decode reads a message of a token subject, on which anybody may publish.
func Decode(data []byte) (_ *schemas.Token, ok bool) {
	t := new(schemas.Token)
	err := json.Unmarshal(data, t)
	t.Text, t.More = t.Text+t.More, ""
	return t, err == nil && t.V >= 1 && t.V <= schemas.Version
}

const (
	// askAgain is how long a worker is given to answer.
	askAgain = time.Second
	// remembered is the least number of closed calls whose late tokens are known for that.
	remembered = 4096
)

type key struct{ run, call string }

// text is what a reader has of one call.
type text struct {
	of      schemas.Token // only its address
	sum     uint32
	unknown bool // the reader may have anything
	asked   time.Time
}

// Texts is one reader's. Its zero value is that of a reader with no text.
type Texts struct {
	open          map[key]*text
	wanted        map[key]*text
	closed, older map[key]bool
}

func (ts *Texts) text(of schemas.Token) *text {
	k := key{of.Run, of.Call}
	if ts.open[k] == nil {
		if ts.open == nil {
			ts.open = map[key]*text{}
		}
		ts.open[k] = &text{of: schemas.Token{V: of.V, Run: of.Run, Root: of.Root, Machine: of.Machine, State: of.State, Agent: of.Agent, Call: of.Call}}
	}
	return ts.open[k]
}

func addressOf(e *schemas.Event) schemas.Token {
	return schemas.Token{V: e.V, Run: e.Run, Root: e.Root, Machine: e.Machine, State: e.State, Agent: e.Agent, Call: e.Call}
}

// set returns the reset that gives the reader a text, or nil if it has that.
func (t *text) set(whole string) *schemas.Token {
	sum := Sum(0, whole)
	if sum == t.sum && !t.unknown {
		return nil
	}
	t.sum, t.unknown = sum, false
	reset := t.of
	reset.Reset = &whole
	return &reset
}

// Hear takes a worker's message, and returns what the reader is to get for it, or nil.
func (ts *Texts) Hear(token schemas.Token) *schemas.Token {
	k, claimed := key{token.Run, token.Call}, token.Sum
	if ts.closed[k] || ts.older[k] {
		return nil
	}
	token.Sum = 0
	if token.Tool != "" {
		return &token
	}
	t := ts.text(token)
	if token.Reset != nil {
		delete(ts.wanted, k)
		return t.set(*token.Reset)
	}
	switch sum := Sum(t.sum, token.Text); {
	case claimed == 0, claimed == sum && !t.unknown: // a worker need give no checksum
		t.sum = sum
		return &token
	case claimed == Sum(0, token.Text): // another worker has begun anew
		return t.set(token.Text)
	case time.Since(t.asked) >= askAgain:
		ts.want(k, t)
	}
	return nil
}

func (ts *Texts) want(k key, t *text) {
	if ts.wanted == nil {
		ts.wanted = map[key]*text{}
	}
	ts.wanted[k] = t
}

// Joined notes that the reader was not listening when a call went out, which the event tells of. With unknown, it may
// have some of the call's text from before.
func (ts *Texts) Joined(delegate *schemas.Event, unknown bool) {
	t := ts.text(addressOf(delegate))
	t.unknown = t.unknown || unknown
	ts.want(key{delegate.Run, delegate.Call}, t)
}

// Wants reports whether [Texts.Ask] has anything to ask.
func (ts *Texts) Wants() bool { return len(ts.wanted) > 0 }

// Ask calls ask for each open call whose worker is to send a reset.
func (ts *Texts) Ask(ask func(call schemas.Token)) {
	for _, t := range ts.wanted {
		t.asked = time.Now()
		ask(t.of)
	}
	ts.wanted = nil
}

// Closes reports whether an event is the last of an attempt.
func Closes(e *schemas.Event) bool {
	return e.Call != "" && e.Type != schemas.EventDelegate && e.Type != schemas.EventLost
}

// See takes an event, and returns the reset that must go before it, or nil. It calls stored if it needs the text that was
// stored with a result. If that fails, nothing has changed.
func (ts *Texts) See(e *schemas.Event, stored func() (string, error)) (*schemas.Token, error) {
	k := key{e.Run, e.Call}
	t := ts.open[k]
	if e.Type == schemas.EventLost && t != nil {
		ts.want(k, t) // the next worker's words may have overtaken the event
		return t.set(""), nil
	}
	if !Closes(e) {
		return nil, nil
	}
	var reset *schemas.Token
	switch succeeded := e.Type == schemas.EventWritten || e.Type == schemas.EventDecided || e.Type == schemas.EventWaiting; {
	case !succeeded && t != nil:
		reset = t.set("")
	case succeeded && e.Streamed == nil: // so tokens that are late are all that there is
		ts.Forget(e)
		return nil, nil
	case succeeded && *e.Streamed == 0:
		reset = ts.text(addressOf(e)).set("")
	case succeeded && (t == nil || t.unknown || t.sum != *e.Streamed):
		whole, err := stored()
		if err != nil {
			return nil, err
		}
		reset = ts.text(addressOf(e)).set(whole)
	}
	ts.Forget(e)
	if ts.closed == nil || len(ts.closed) == remembered {
		ts.closed, ts.older = map[key]bool{}, ts.closed
	}
	ts.closed[k] = true
	return reset, nil
}

// Forget lets go of the call that an event is about.
func (ts *Texts) Forget(e *schemas.Event) {
	k := key{e.Run, e.Call}
	delete(ts.open, k)
	delete(ts.wanted, k)
}
