package web

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

const (
	// EventStreamType is the media type of server-sent events.
	EventStreamType = "text/event-stream"
	// A reader is dropped if it takes longer than Stall over a piece.
	Stall      = 10 * time.Second
	pieceBytes = 64 << 10
)

// EventStream writes server-sent events. The reply begins with the first thing that it is given.
type EventStream struct {
	w             http.ResponseWriter
	begun, unsent bool
}

// NewEventStream writes nothing yet.
func NewEventStream(w http.ResponseWriter) *EventStream { return &EventStream{w: w} }

func (s *EventStream) write(text string) error {
	if !s.begun {
		h := s.w.Header()
		h.Set("Content-Type", EventStreamType)
		h.Set("Cache-Control", "no-store")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("X-Accel-Buffering", "no") // for nginx
		s.begun, text = true, "retry: 1000\n\n"+text
	}
	for s.unsent = true; text != ""; {
		s.allow(Stall)
		n, err := io.WriteString(s.w, text[:min(len(text), pieceBytes)])
		if err != nil {
			return err
		}
		text = text[n:]
	}
	return nil
}

func (s *EventStream) allow(d time.Duration) {
	_ = http.NewResponseController(s.w).SetWriteDeadline(time.Now().Add(d)) // it fails only on a closed connection
}

// Send adds an event, whose id may be empty. Its data is JSON, which has no line break.
func (s *EventStream) Send(id, name string, data any) error {
	if strings.ContainsAny(id+name, "\r\n") {
		return fmt.Errorf("%q is no name for an event", name)
	}
	if id != "" {
		id = "id: " + id + "\n"
	}
	return s.write(id + "event: " + name + "\ndata: " + schemas.JSON(data) + "\n\n")
}

// Rest sends what has been added. With idle that includes a comment, which keeps the connection open.
func (s *EventStream) Rest(idle bool) error {
	if idle || !s.begun {
		if err := s.write(":\n\n"); err != nil {
			return err
		}
	}
	if !s.unsent {
		return nil
	}
	s.unsent = false
	s.allow(Stall)
	return http.NewResponseController(s.w).Flush()
}

// End ends the reply, for a cause or, with nil, because there will be no more. A stream that has had nothing is then
// 204, which stops a browser from asking again.
func (s *EventStream) End(r *http.Request, cause error) {
	switch {
	case s.begun && cause != nil:
		_ = s.write(": " + schemas.JSON(cause.Error()) + "\n\n") // the reader may have gone
	case s.begun:
		s.allow(Stall)
	case cause != nil:
		RefuseFor(s.w, r, cause)
	default:
		s.w.WriteHeader(http.StatusNoContent)
	}
}

// RefuseFor is [Refuse], except that it gives an EventSource an empty stream for an error that will pass. It then tries
// again, whereas after any status but 200 it gives up for good.
func RefuseFor(w http.ResponseWriter, r *http.Request, err error) {
	if schemas.CodeOf(err) != schemas.CodeUnavailable || r.Header.Get("Accept") != EventStreamType {
		Refuse(w, err)
		return
	}
	s := NewEventStream(w)
	_ = s.write("") // the reader may have gone
	s.End(r, err)
}
