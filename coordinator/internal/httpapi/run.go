package httpapi

import (
	"context"
	"net/http"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/front"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

// standbyHold is how soon a standby finds out that the leader has died with its wait.
const standbyHold = 3 * time.Second

// run is every reply about one, and is what show --json prints.
type run struct {
	*schemas.Run
	Input     string        `json:"input,omitempty"`
	InputBlob *schemas.Blob `json:"inputBlob,omitempty"`
	Stages    []shown.Stage `json:"stages,omitempty" doc:"What each agent has used in each state."`
	Watch     string        `json:"watch,omitempty" doc:"The path on the public port, if there is one, on which a browser follows the run for a day."`
}

// ask is [front.Ask] for a request that is the same in each try.
func ask[Request, Reply any](d *Door, r *http.Request, who service.Principal, e topology.Endpoint,
	do func(context.Context, service.Principal, *Request) (Reply, error), request Request,
) (Reply, error) {
	return front.Ask(r.Context(), d.Front, who, front.Call[Request, Reply]{Endpoint: e, Do: do, Request: request})
}

func (d *Door) show(r *http.Request, who service.Principal, id string) (*schemas.Run, error) {
	return ask(d, r, who, topology.APIShow, d.Service.Show, protocol.RunRequest{Run: id, Input: true})
}

func (d *Door) loader(r *http.Request, who service.Principal, run string) refs.Loader {
	return func(id string, part int) ([]byte, error) {
		return ask(d, r, who, topology.APIGet, d.Service.Get, protocol.PartRequest{Run: run, ID: id, Part: part})
	}
}

// hold is how long the leader is to keep one reply back, for a wait that is over at some time.
func (d *Door) hold(until time.Time) time.Duration {
	left := max(time.Until(until), 0)
	if _, err := d.Service.Leader(); err != nil {
		return min(left, standbyHold)
	}
	return left
}

func (d *Door) replyAbout(w http.ResponseWriter, r *http.Request, who service.Principal, id string, until time.Time, status int) error {
	view, err := d.show(r, who, id)
	if err != nil {
		return err
	}
	return d.replyWhen(w, r, who, view, until, status)
}

// replyWhen replies with a run once it has ended or is as [goalOf] says, or the time is up.
func (d *Door) replyWhen(w http.ResponseWriter, r *http.Request, who service.Principal, view *schemas.Run, until time.Time, status int) error {
	goal, err := goalOf(r)
	if err != nil {
		return err
	}
	newer, err := apicall.Await(r.Context(), view, goal, until, func(ctx context.Context) (*schemas.Run, error) {
		hold := d.hold(until)
		return front.Ask(ctx, d.Front, who, front.Call[protocol.RunRequest, *schemas.Run]{
			Endpoint: topology.APIWait, Do: d.Service.Wait, Hold: hold,
			Request: protocol.RunRequest{Run: view.ID, WaitMS: int(hold.Milliseconds()), Until: goal, Input: true},
			Again: func(request *protocol.RunRequest, _ time.Duration) {
				request.WaitMS = int(d.hold(until).Milliseconds())
			},
		})
	})
	if err != nil {
		return err
	}
	return d.replyWith(w, r, who, newer, status)
}

func (d *Door) replyWith(w http.ResponseWriter, r *http.Request, who service.Principal, view *schemas.Run, status int) error {
	var size int64
	for _, value := range view.Stored {
		if _, isBlob := refs.Blob(value); !isBlob {
			size += refs.Size(value)
		}
	}
	if blob := view.OutputBlob; blob != nil && blob.Size <= schemas.MaxValueBytes { // which is shown if it is text
		size += blob.Size
	}
	release, err := d.awaitRoom(r.Context(), size)
	if err != nil {
		return err
	}
	defer release()
	reply, load := run{Run: view}, d.loader(r, who, view.ID)
	for key, value := range view.Stored {
		if key != "path" && isPacked(value) {
			plain, err := d.load(r.Context(), value, load)
			if err != nil {
				return err
			}
			view.Stored[key] = schemas.Value{Inline: plain}
		}
	}
	input := view.Stored["input"]
	delete(view.Stored, "input")
	if blob, isBlob := refs.Blob(input); isBlob {
		reply.InputBlob = &blob
	} else {
		var plain any
		plain, err = refs.Load(input, load)
		reply.Input = codec.Text(plain)
	}
	if err == nil {
		err = shown.Complete(view, load)
	}
	if err == nil && !view.Usage.IsZero() { // else a long history would be read for nothing
		reply.Stages, err = d.stages(r, who, view.ID)
	}
	if err == nil && d.Ports.Public {
		reply.Watch, err = d.watchPath(r, view)
	}
	if err != nil {
		return err
	}
	return web.Reply(w, status, &reply)
}
