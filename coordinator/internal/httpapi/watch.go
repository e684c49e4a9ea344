package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/stagebell/stagebell/coordinator/internal/follow"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

// Strangers may have so many streams of one run, and in all, which leaves room for other runs and for the API.
const watchersOfRun, watchersInAll = 1000, follow.Most / 2

// following is the door's state for those who follow runs.
type following struct {
	watchKey   atomic.Pointer[watchKey]
	readingKey atomic.Bool
	watchers   atomic.Int32
}

// Watch is the handler for /watch/.
func (d *Door) Watch() http.Handler {
	ofRun := task.NewShares(watchersOfRun)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Referrer-Policy", "no-referrer")
		switch origin := r.Header.Get("Origin"); {
		case origin != "" && !slices.Contains(d.Ports.Origins, origin):
			web.Refuse(w, web.Errorf(http.StatusForbidden, "this site may not follow runs: serve needs --http-origin with it"))
		case r.Method == http.MethodOptions: // a browser asks before it resumes
			w.Header().Set("Access-Control-Allow-Headers", lastEventID+", Cache-Control")
			w.Header().Set("Access-Control-Max-Age", "86400")
			w.WriteHeader(http.StatusNoContent)
		case r.Method != http.MethodGet:
			w.Header().Set("Allow", "GET, OPTIONS")
			web.Refuse(w, web.Errorf(http.StatusMethodNotAllowed, "this path takes only GET"))
		default:
			p, errPass := d.readPass(r)
			after, errPlace := follow.ParsePlace(r.Header.Get(lastEventID))
			if err := cmp.Or(errPass, errPlace); err != nil {
				web.RefuseFor(w, r, err)
				return
			}
			web.Stream(w, r, func(ctx context.Context, out *web.EventStream) {
				reader := &watchReader{EventStream: out, run: p.run, told: after, release: func() {}}
				if err := d.watch(ctx, p, ofRun, reader); err != nil {
					reader.End(err)
				}
			})
		}
	})
}

func (d *Door) watch(ctx context.Context, p pass, ofRun *task.Shares, out *watchReader) error {
	if d.watchers.Add(1) > watchersInAll || !ofRun.TryAcquire(p.run, 1) {
		d.watchers.Add(-1)
		return web.Errorf(http.StatusServiceUnavailable, "too many are watching: the limits are %d for a run, and %d in all", watchersOfRun, watchersInAll)
	}
	ctx, cancel := context.WithTimeout(ctx, p.until.Std().Sub(d.Service.Clock.Now().Std()))
	out.release = func() {
		cancel()
		ofRun.Release(p.run, 1)
		d.watchers.Add(-1)
	}
	return d.Service.Follow(ctx, service.Principal{}, p.run, p.started, follow.Request{After: out.told, Outsider: true, Output: true}, out)
}

// watched is all that a stranger is told.
type watched struct {
	Type   string         `json:"type"`
	Run    string         `json:"run"`
	Call   string         `json:"call,omitempty"`
	Text   *string        `json:"text,omitempty"`
	Tool   string         `json:"tool,omitempty"`
	Phase  string         `json:"phase,omitempty"`
	Status schemas.Status `json:"status,omitempty"`
	Output *string        `json:"output,omitempty"`
}

// watchReader leaves out the stored events, so what follows one has its id.
type watchReader struct {
	*web.EventStream
	run     string
	told    follow.Place
	release func()
}

func (r *watchReader) End(err error) {
	r.release()
	r.EventStream.End(explain(err))
}

func (r *watchReader) Take(item follow.Item) error {
	if item.Event != nil {
		return nil
	}
	w := watched{Type: string(item.Status), Run: r.run, Status: item.Status, Output: item.Output}
	if item.Token != nil {
		t := streamed.Show(*item.Token)
		w = watched{Type: string(t.Type), Run: t.Run, Call: t.Call, Tool: t.Tool, Phase: t.Phase}
		if t.Type != schemas.EventTool {
			w.Text = &t.Text
		}
	}
	var id string
	if item.Place != r.told {
		id, r.told = item.Place.String(), item.Place
	}
	return r.Send(id, w.Type, w)
}
