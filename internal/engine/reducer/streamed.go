package reducer

import (
	"cmp"

	"github.com/stagebell/stagebell/internal/protocol"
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
