package gateway

import (
	"context"
	"net/http"

	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

// live streams server-sent events: "token", "reset" and "tool" for what a tree's calls do, and "moved" when it has changed,
// with any call that has streamed and is closed. The browser then asks for the page again, so a missed event costs only a delay.
func (s *site) live(w http.ResponseWriter, r *http.Request) {
	if s.ports == nil {
		s.respond(w, r, nil, errNoPage)
		return
	}
	run := r.PathValue("run")
	web.Stream(w, r, func(ctx context.Context, out *web.EventStream) {
		// It may have moved since the page was made.
		s.ports.Follow(ctx, run, &liveRun{EventStream: out, moved: true, heard: map[[2]string]bool{}})
	})
}

// liveRun makes one "moved" of all the events that come together.
type liveRun struct {
	*web.EventStream
	moved bool
	heard map[[2]string]bool // the open calls that have streamed, by run and token
}

func (l *liveRun) Token(t *schemas.Token) error {
	l.heard[[2]string{t.Run, t.Call}] = true
	shown := streamed.Show(*t)
	return l.Send("", string(shown.Type), shown)
}

func (l *liveRun) Event(e *schemas.Event) error {
	call := [2]string{e.Run, e.Call}
	if l.moved = true; !l.heard[call] || !streamed.Closes(e) {
		return nil
	}
	delete(l.heard, call)
	return l.Send("", "moved", schemas.Token{Run: e.Run, Call: e.Call})
}

func (l *liveRun) Rest(beat bool) error {
	if l.moved {
		l.moved = false
		if err := l.Send("", "moved", nil); err != nil {
			return err
		}
	}
	return l.EventStream.Rest(beat)
}

func (l *liveRun) End(cause error) {
	if cause == nil {
		cause = l.Rest(false)
	}
	l.EventStream.End(cause)
}
