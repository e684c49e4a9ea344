package web

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

// EventStreamType is the media type of server-sent events.
const EventStreamType = "text/event-stream"

// EventStream writes server-sent events. The reply begins with the first thing that it is given.
type EventStream struct {
	w             http.ResponseWriter
	done          func(whole bool)
	begun, unsent bool
	// patient is set for a reader that is given an empty stream for an error that will pass.
	patient bool
}

// Stream replies with a stream of events. Begin sees to it that [EventStream.End] is called, which may be after Stream has
// returned, and soon after the context has ended.
func Stream(w http.ResponseWriter, r *http.Request, begin func(context.Context, *EventStream)) {
	patient := isEventSource(r)
	if r.Method == http.MethodHead {
		w.Header().Set("Allow", http.MethodGet)
		Refuse(w, Errorf(http.StatusMethodNotAllowed, "this path takes only GET"))
		return
	}
	detach(w, r, func(ctx context.Context, w http.ResponseWriter, done func(bool)) {
		begin(ctx, &EventStream{w: w, done: done, patient: patient})
	})
}

func isEventSource(r *http.Request) bool { return r.Header.Get("Accept") == EventStreamType }

func (s *EventStream) write(text string) error {
	if !s.begun {
		h := s.w.Header()
		h.Set("Content-Type", EventStreamType)
		h.Set("Cache-Control", "no-store")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("X-Accel-Buffering", "no") // for nginx
		s.begun, text = true, "retry: 1000\n\n"+text
	}
	s.unsent = true
	_, err := pacedWriter{s.w}.Write([]byte(text))
	return err
}

// Send adds an event, whose id may be empty. Its data is JSON, which has no line break.
func (s *EventStream) Send(id, name string, data any) error {
	if strings.ContainsAny(id+name, "\r\n") {
		return fmt.Errorf("%q is no name for an event", name)
	}
	if id != "" {
		id = "id: " + id + "\n"
	}
	// It is the one character that JSON leaves, and at which some readers of lines break.
	line := strings.ReplaceAll(schemas.JSON(data), "\u0085", `\u0085`)
	return s.write(id + "event: " + name + "\ndata: " + line + "\n\n")
}

// Rest sends what has been added. With beat that includes a comment, which keeps the connection open.
func (s *EventStream) Rest(beat bool) error {
	if beat || !s.begun {
		if err := s.write(":\n\n"); err != nil {
			return err
		}
	}
	if !s.unsent {
		return nil
	}
	s.unsent = false
	allowStall(s.w)
	return http.NewResponseController(s.w).Flush()
}

// End ends the reply. A cause before the first event is a refusal. With none, and no event, the reply is 204, which stops
// a browser from asking again. After a later cause, the reply breaks off.
func (s *EventStream) End(cause error) {
	defer s.done(cause == nil || !s.begun)
	switch {
	case cause == nil && !s.begun:
		s.w.WriteHeader(http.StatusNoContent)
	case cause == nil:
	case s.begun, s.patient && schemas.CodeOf(cause) == schemas.CodeUnavailable:
		_ = s.write(": " + schemas.JSON(cause.Error()) + "\n\n") // the reader may have gone
	default:
		Refuse(s.w, cause)
	}
}

// RefuseFor is [Refuse], except that it gives an EventSource an empty stream for an error that will pass. It then tries
// again, whereas after any status but 200 it gives up for good.
func RefuseFor(w http.ResponseWriter, r *http.Request, err error) {
	(&EventStream{w: w, done: func(bool) {}, patient: isEventSource(r)}).End(err)
}
