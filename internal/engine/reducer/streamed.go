package reducer

import (
	"cmp"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// keepStreamed puts what a call has streamed in the event of its result, if it has just had that.
func (r *Fold) keepStreamed(w *protocol.Write) {
	if w.Streamed == nil {
		return
	}
	given := cmp.Or(w.Streamed.Text, w.Output, &schemas.Value{Inline: ""})
	for i := len(r.events) - 1; i >= 0 && given.Log == nil; i-- {
		if e := &r.events[i]; e.Call == w.Token {
			if e.Type != schemas.EventWritten && e.Type != schemas.EventDecided {
				return
			}
			if text, err := r.takeText(*given); err == nil { // it is only for show, and fails no call
				e.Streamed, e.Text = &w.Streamed.Sum, &text
			}
			return
		}
	}
}

// WritesPrivate reports whether an attempt's result may go to a private field. It does not know of one that is closed.
func (r *Run) WritesPrivate(token string) bool {
	i := r.find(r.Calls, token)
	if i < 0 {
		return true
	}
	c, private := &r.Calls[i], func(f *compiled.Field) bool { return f != nil && f.Private }
	return c.Role == stored.RoleWork && private(declared(r.state(), c.Index).Into) || slices.ContainsFunc(r.writable(c), private)
}
