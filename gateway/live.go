package gateway

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/stagebell/stagebell/client"
)

// live streams server-sent events: "moved" when a run's tree has changed, and "token" for what its models
// write. The browser then asks for the page again, so a missed event costs only a delay.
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
			err = send("token", u.Token)
		case u.Event != nil && (u.Event.Run == run.ID || u.Event.Parent == run.ID || u.Event.Root == run.ID):
			err = send("moved", nil)
		}
		if err != nil {
			return
		}
	}
}
