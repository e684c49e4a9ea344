package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/schemas"
)

// live streams server-sent events: "token" and "reset" for what a tree's models write, and "moved" when it has changed,
// with any call that has closed. The browser then asks for the page again, so a missed event costs only a delay.
func (s *site) live(w http.ResponseWriter, r *http.Request) {
	run, err := s.c.Peek(r.Context(), r.PathValue("run"))
	if err != nil {
		s.respond(w, r, nil, err)
		return
	}
	updates, err := s.c.TailTokens(r.Context(), "")
	if err != nil {
		s.respond(w, r, nil, err)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold it back
	control := http.NewResponseController(w)
	send := func(event string, data any) error {
		encoded, err := json.Marshal(data) // on one line, whatever the text
		if err == nil {
			err = control.SetWriteDeadline(time.Now().Add(time.Minute))
		}
		if err == nil {
			_, err = fmt.Fprintf(w, "event: %s\ndata: %s\n\n", event, encoded)
		}
		return cmp.Or(err, control.Flush())
	}
	if send("moved", nil) != nil { // it may have, since the page was made
		return
	}
	for u, err := range updates {
		switch {
		case errors.Is(err, client.ErrMissedEvents):
			err = send("moved", nil)
		case err != nil:
		case u.Token != nil && (u.Token.Run == run.ID || u.Token.Root == run.ID):
			shown := streamed.Show(*u.Token)
			err = send(string(shown.Type), shown)
		case u.Event != nil && (u.Event.Run == run.ID || u.Event.Parent == run.ID || u.Event.Root == run.ID):
			var closed *schemas.Token
			if streamed.Closes(u.Event) {
				closed = &schemas.Token{Run: u.Event.Run, Call: u.Event.Call}
			}
			err = send("moved", closed)
		}
		if err != nil {
			return
		}
	}
}
