package httpapi

import (
	"context"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/follow"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

const lastEventID = "Last-Event-ID"

// followRoutes has /v1/runs/{id}/events.
func (d *Door) followRoutes() []route {
	return []route{{
		method: http.MethodGet, path: "/v1/runs/{id}/events", name: "followRun", needs: topology.APIHistory,
		summary: "Follow a run and its descendants as server-sent events, from its start to its end",
		params: []*huma.Param{{
			Name: lastEventID, In: "header", Schema: &huma.Schema{Type: huma.TypeString},
			Description: "The id of the event to go on after. If the run has ended with that one, the reply is 204.",
		}},
		media: web.EventStreamType,
		serve: func(w http.ResponseWriter, r *http.Request, who service.Principal) error {
			after, err := follow.ParsePlace(r.Header.Get(lastEventID))
			if run := r.PathValue("id"); err == nil {
				web.Stream(w, r, func(ctx context.Context, out *web.EventStream) {
					reader := eventReader{out}
					if err := d.Service.Follow(ctx, who, run, 0, follow.Request{After: after}, reader); err != nil {
						reader.End(err)
					}
				})
			}
			return err
		},
	}}
}

// Follow is [web.Doors.Follow].
func (d *Door) Follow(ctx context.Context, run string, to web.Follower) {
	reader := pageReader{to}
	if err := d.Service.Follow(ctx, service.Principal{}, run, 0, follow.Request{Now: true}, reader); err != nil {
		reader.End(err)
	}
}

type pageReader struct{ web.Follower }

func (r pageReader) End(err error) { r.Follower.End(explain(err)) }

func (r pageReader) Take(item follow.Item) error {
	if item.Event != nil {
		return r.Event(item.Event)
	} else if item.Token != nil {
		return r.Token(item.Token)
	}
	return nil
}

func explain(err error) error {
	switch {
	case err == nil, schemas.CodeOf(err) != "":
		return err
	case errors.Is(err, nats.ErrConnectionClosed): // which lasts only for this coordinator
		return web.ErrStarting
	}
	return service.Explain(err)
}

// eventReader writes what `tail --json` prints.
type eventReader struct{ *web.EventStream }

func (r eventReader) End(err error) { r.EventStream.End(explain(err)) }

func (r eventReader) Take(item follow.Item) error {
	switch {
	case item.Event != nil && spec.StreamedEvent(item.Event.Type): // or it would pass for a call's text
		return r.Send(item.Place.String(), "message", item.Event)
	case item.Event != nil:
		return r.Send(item.Place.String(), string(item.Event.Type), item.Event)
	case item.Token != nil:
		shown := streamed.Show(*item.Token)
		return r.Send("", string(shown.Type), shown)
	}
	return nil
}
