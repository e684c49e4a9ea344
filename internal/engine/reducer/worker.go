package reducer

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Write is a worker's result, claim, sign of life or release. Agent is who the subject says it is.
type Write struct {
	Agent string
	*protocol.Write
}

// MaxLosses is how many workers may go silent with one attempt before it fails.
const MaxLosses = 5

// maxRetryMS is the longest that a callee can put its next attempt off: a day.
const maxRetryMS = 24 * 60 * 60 * 1000

func (m Write) apply(r *Fold) Verdict {
	i := r.find(r.Calls, m.Token)
	if i < 0 {
		if j := r.find(r.Stopping, m.Token); j >= 0 && m.mayHold(&r.Stopping[j]) {
			r.heardFromStopping(j, m.Usage, m.Op == protocol.OpResult || m.Op == protocol.OpRelease)
		}
		return Verdict{Closed, ErrClosed}
	}
	c := &r.Calls[i]
	if c.Callee != m.Agent || c.Child {
		return Verdict{Foreign, fmt.Errorf("the call is another agent's: %s may not write for %s", m.Agent, c.Callee)}
	}
	if m.Op == protocol.OpClaim {
		return r.claim(i, m.Write)
	}
	if !m.mayHold(c) {
		return Verdict{Held, ErrHeld}
	}
	r.spend(c, m.Usage)
	switch m.Op {
	case protocol.OpAlive:
		r.compacted(c, m.Write)
	case protocol.OpRelease:
		r.release(i, m.Write)
	case protocol.OpResult:
		r.result(i, m.Write)
	}
	if r.overBudget() && m.Op != protocol.OpResult {
		return Verdict{Closed, ErrClosed}
	}
	return Verdict{}
}

// compacted leaves the token out of its event, since readers take any new kind that has one for the attempt's end.
func (r *Fold) compacted(c *stored.Call, w *protocol.Write) {
	const maxHow = 200
	if w.Compacted == nil {
		return
	}
	if name := w.Holder + " " + strconv.Itoa(w.Compacted.N); name != c.Compacted {
		c.Compacted = name
		r.note(schemas.Event{Type: schemas.EventCompacted, Agent: c.Callee, Attempt: c.Attempt, Reason: clean(w.Compacted.How, maxHow)})
	}
}

// release takes a call back. With an error, the program that had it has died, which counts as a lost worker.
func (r *Fold) release(i int, w *protocol.Write) {
	c := &r.Calls[i]
	repeated := c.Released
	// The name stays until the next claim, to bar any worker that this one took the call from.
	c.Holder, c.Released, r.changed = w.Holder, true, true
	if w.Error == nil {
		c.Lost = 0
		return
	}
	if repeated {
		return
	}
	c.Lost, c.Unknown = c.Lost+1, true
	cause := cleanError(w.Error)
	if c.Lost < MaxLosses {
		r.noteCall(c, schemas.Event{Type: schemas.EventLost, Reason: cause})
		return
	}
	r.attemptFailed(i, errorOf(schemas.KindWorkerLost, "%s has lost this call %d times in a row: %s", c.Callee, MaxLosses, cause))
}

// mayHold is false for a worker that had to claim the call from another, and has not got it.
func (m Write) mayHold(c *stored.Call) bool {
	return c.Callee == m.Agent && !c.Child && (c.Holder == "" && !m.Again || c.Holder == m.Holder)
}

// Losses is how many workers an attempt has lost, if a claim on it is granted. A worker that died with the
// queue leaves no trace there, so the first that may have had the call counts too.
func Losses(c *stored.Call, claim *protocol.Write) int {
	if c.Holder == claim.Holder || c.Released || !claim.Again {
		return c.Lost
	}
	return c.Lost + 1
}

// claim hands an attempt to a worker that may not be its first. Whether the last one is really gone
// is for the coordinator to say, before it sends this.
func (r *Fold) claim(i int, w *protocol.Write) Verdict {
	c := &r.Calls[i]
	if c.Holder == w.Holder || !w.Again && c.Holder == "" && !c.Released {
		return Verdict{}
	}
	losses, certain := Losses(c, w), w.Redelivered || c.Holder != ""
	lost := losses > c.Lost
	c.Holder, c.Released, c.Reported, c.Unknown, c.Lost, r.changed = w.Holder, false, nil, true, losses, true
	if losses < MaxLosses {
		if lost && certain {
			r.noteCall(c, schemas.Event{Type: schemas.EventLost})
		}
		return Verdict{}
	}
	r.attemptFailed(i, errorOf(schemas.KindWorkerLost, "%d workers of %s in a row went silent with this call", MaxLosses, c.Callee))
	return Verdict{Closed, ErrClosed}
}

func (r *Fold) result(i int, w *protocol.Write) {
	c := &r.Calls[i]
	r.trace = cleanTrace(w.Trace)
	if w.Error == nil && len(w.Needs) > 0 {
		r.suspend(i, w)
		return
	}
	if c.Role == stored.RoleTurn && w.Usage.Requests == 0 {
		r.exchanged(c.Callee, 1)
	}
	if w.Error != nil {
		err := &schemas.Error{
			Kind: w.Error.Kind, Message: cleanError(w.Error), Code: clean(w.Error.Code, schemas.MaxNameLength),
			Final: w.Error.Final, Unknown: w.Error.Unknown, RetryMS: min(max(w.Error.RetryMS, 0), maxRetryMS),
		}
		if !slices.Contains(spec.ErrorKinds(), err.Kind) {
			err.Kind = schemas.KindFailed
		}
		err.Message = cmp.Or(err.Message, c.Callee+" failed, and did not say why")
		c.Unknown = c.Unknown || err.Unknown || err.Kind == schemas.KindTimeout || err.Kind == schemas.KindInvalidOutput
		r.attemptFailed(i, err)
		return
	}
	if holdsLog(w) {
		c.Unknown = true
		r.attemptFailed(i, errorOf(schemas.KindInvalidOutput, "%s: %v", c.Callee, errLog))
		return
	}
	o := outcome{set: w.Set, assign: w.Assign, structured: w.Structured, seen: w.Seen}
	if w.Output != nil {
		o.output = *w.Output
	}
	o.data = func() (any, error) { return r.plain(*cmp.Or(w.Data, &schemas.Value{})) }
	r.succeeded(i, o)
	r.keepStreamed(w)
}

// holdsLog looks for what only the reducer may make: a forged log could be a ring.
func holdsLog(w *protocol.Write) bool {
	for _, values := range []map[string]schemas.Value{w.Set, w.Assign} {
		for _, v := range values {
			if v.Log != nil {
				return true
			}
		}
	}
	return w.Output != nil && w.Output.Log != nil || w.Data != nil && w.Data.Log != nil
}

func clean(text string, limit int) string {
	return strings.ToValidUTF8(codec.Cut(text, limit), "\uFFFD")
}

func cleanError(err *schemas.Error) string {
	return strings.ToValidUTF8(codec.Abridge(err.Message, schemas.MaxErrorBytes), "\uFFFD")
}

func cleanTrace(t *schemas.Trace) *schemas.Trace {
	const maxTools, maxFallbacks = 1000, 10
	if t == nil {
		return nil
	}
	cleaned := &schemas.Trace{Version: clean(t.Version, schemas.MaxNameLength)}
	for _, tool := range t.Tools[:min(len(t.Tools), maxTools)] {
		cleaned.Tools = append(cleaned.Tools, clean(tool, schemas.MaxNameLength))
	}
	for _, name := range t.Fallbacks[:min(len(t.Fallbacks), maxFallbacks)] {
		cleaned.Fallbacks = append(cleaned.Fallbacks, clean(name, schemas.MaxNameLength))
	}
	return cleaned
}

// keepStreamed puts what a call has streamed in the event of its result, if it has just had that.
func (r *Fold) keepStreamed(w *protocol.Write) {
	if w.Streamed == nil {
		return
	}
	given := cmp.Or(w.Streamed.Text, w.Output, &schemas.Value{Inline: ""})
	for i := len(r.events) - 1; i >= 0 && given.Log == nil; i-- {
		if e := &r.events[i]; e.Call == w.Token {
			if e.Type != schemas.EventWritten && e.Type != schemas.EventDecided && e.Type != schemas.EventWaiting {
				return
			}
			if text, err := r.takeText(*given); err == nil { // it is only for show, and fails no call
				e.Streamed, e.Text = &w.Streamed.Sum, &text
			}
			return
		}
	}
}
