package httpapi

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/stagebell/stagebell/coordinator/internal/front"
	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

func (d *Door) commandRoutes() []route {
	waits, keyed := []*huma.Param{waitParam}, []*huma.Param{waitParam, keyParam}
	makes := []int{http.StatusCreated, http.StatusOK}
	return []route{{
		method: http.MethodPost, path: "/v1/runs", name: "startRun", summary: "Start a run. A repeat gets 200, and the same run.",
		needs: topology.APIStart, params: keyed, body: start{}, files: true, reply: run{}, statuses: makes, serve: d.start,
	}, {
		method: http.MethodPost, path: "/v1/runs/{id}/answer", name: "answerRun", summary: "Give fields to a run, or to the descendant that asks for them.",
		needs: topology.APIAnswer, params: keyed, body: answer{}, files: true, reply: run{}, serve: d.answer,
	}, {
		method: http.MethodPost, path: "/v1/runs/{id}/cancel", name: "cancelRun", summary: "End a run, and undo its steps.",
		needs: topology.APICancel, params: waits, body: cancel{}, optional: true, reply: run{}, serve: d.cancel,
	}, {
		method: http.MethodPost, path: "/v1/runs/{id}/retry", name: "retryRun", summary: "Take a failed run on from where it failed.",
		needs: topology.APIRetry, params: waits, body: retry{}, files: true, optional: true, reply: run{}, serve: d.retry,
	}, {
		method: http.MethodPost, path: "/v1/runs/{id}/fork", name: "forkRun", summary: "Make a new run that begins where this one once stood.",
		needs: topology.APIFork, params: keyed, body: fork{}, files: true, reply: run{}, statuses: makes, serve: d.fork,
	}, {
		method: http.MethodDelete, path: "/v1/runs/{id}", name: "purgeRun", summary: "Remove an ended run for good, with its descendants.",
		needs: topology.APIPurge, statuses: []int{http.StatusNoContent}, serve: d.purge,
	}}
}

type start struct {
	Machine  string           `json:"machine" doc:"The name of a machine or an agent."`
	ID       string           `json:"id,omitempty" doc:"Starting an id twice is one run. It is made up unless it, or an Idempotency-Key, is given."`
	Input    any              `json:"input,omitempty" doc:"Text. Any other value stands for its JSON."`
	Context  schemas.Fields   `json:"context,omitempty" doc:"Values for the machine's input fields."`
	Thread   string           `json:"thread,omitempty" doc:"Runs with one label share what their agents remember."`
	Priority schemas.Priority `json:"priority,omitempty"`
}

func (d *Door) start(w http.ResponseWriter, r *http.Request, who service.Principal) error {
	until, err := waitOf(r)
	if err != nil {
		return err
	}
	request, fresh, err := d.readStart(r, who)
	if err != nil {
		return err
	}
	hold := d.hold(until)
	request.WaitMS, request.Until, request.Whole = int(hold.Milliseconds()), protocol.UntilAsked, true
	began, again := d.Service.Clock.Now(), false
	started, err := front.Ask(r.Context(), d.Front, who, front.Call[protocol.StartRequest, protocol.Started]{
		Endpoint: topology.APIStart, Do: d.Service.Start, Request: request, Hold: hold,
		Again: func(request *protocol.StartRequest, _ time.Duration) { request.WaitMS, again = 0, true },
	})
	if err == nil {
		// A further try finds the run that the first has made.
		made := fresh || !started.Repeat || again && started.Started >= began
		err = d.replyWhen(w, r, who, started.Run, until, created(w, started.ID, made))
	}
	return inDoubt(w, request.ID, err)
}

// inDoubt names the run that a request may have made in spite of its error, since the caller may have given no id.
func inDoubt(w http.ResponseWriter, id string, err error) error {
	if schemas.CodeOf(err) != schemas.CodeUnavailable {
		return err
	}
	locate(w, id)
	return fmt.Errorf("%w; the run may have begun, so send the request again with the id %s", err, id)
}

func (d *Door) readStart(r *http.Request, who service.Principal) (request protocol.StartRequest, fresh bool, err error) {
	var given start
	body, err := d.read(r, &given)
	defer body.release()
	if err != nil {
		return request, false, err
	}
	request = protocol.StartRequest{Machine: given.Machine, Thread: given.Thread, Priority: given.Priority}
	if request.ID, fresh, err = idOf(r, who, given.ID); err != nil {
		return request, false, err
	}
	input, err := codec.Plain(given.Input)
	if err != nil {
		return request, false, invalid("input: %v", err)
	}
	if given.Machine == "" {
		return request, false, invalid(`name what to start, as in {"machine": "NAME"}; in multipart, that JSON is the part %s`, jsonPart)
	}
	if err := cmp.Or(naming.CheckCallee("machine", request.Machine), naming.Check("run id", request.ID)); err != nil {
		return request, false, invalid("%v", err)
	}
	if err := who.CheckStart(request.Machine); err != nil {
		return request, false, web.Errorf(http.StatusForbidden, "%v", err)
	}
	values := d.sender(r, who, request.ID)
	values.Machine = request.Machine
	if request.Input, request.InputRef, err = values.Text(codec.Text(input)); err == nil {
		request.Given, err = body.given(values, given.Context)
	}
	return request, fresh, err
}

func locate(w http.ResponseWriter, id string) { w.Header().Set("Location", "/v1/runs/"+id) }

// created returns the status of a request that has made a run, or has found it made.
func created(w http.ResponseWriter, id string, made bool) int {
	locate(w, id)
	if made {
		return http.StatusCreated
	}
	return http.StatusOK
}

type answer struct {
	Context schemas.Fields `json:"context,omitempty" doc:"Values for fields that the run waits for: all are taken, or none."`
	Visit   int            `json:"visit,omitempty" doc:"Refuse the answer in any other visit."`
	Request string         `json:"request,omitempty" doc:"An id with which the answer can be sent again, and is taken once. An Idempotency-Key may stand for it."`
	Who     string         `json:"who,omitempty" doc:"For the history. Nothing vouches for it."`
}

func (d *Door) answer(w http.ResponseWriter, r *http.Request, who service.Principal) error {
	var given answer
	id := r.PathValue("id")
	until, errWait := waitOf(r)
	body, err := d.read(r, &given)
	defer body.release()
	if err = cmp.Or(errWait, err); err != nil {
		return err
	}
	request := protocol.AnswerRequest{Run: id, Visit: given.Visit, Who: given.Who}
	if request.Request, _, err = idOf(r, who, given.Request); err != nil {
		return err
	}
	if request.Given, err = body.given(d.sender(r, who, id), given.Context); err != nil {
		return err
	}
	taker, err := front.Ask(r.Context(), d.Front, who, front.Call[protocol.AnswerRequest, schemas.Summary]{
		Endpoint: topology.APIAnswer, Do: d.Service.Answer, Request: request,
		Again: func(request *protocol.AnswerRequest, age time.Duration) { request.AgeMS = int(age.Milliseconds()) + 1 },
	})
	if err != nil {
		return err
	}
	if who.Submitter != "" { // which may answer a descendant, but sees only the root
		id = cmp.Or(taker.Root, id)
	}
	return d.replyAbout(w, r, who, id, until, http.StatusOK)
}

type cancel struct {
	NoUndo bool `json:"noUndo,omitempty" doc:"Undo nothing more, also if the run has begun to. It is not for submitters."`
}

func (d *Door) cancel(w http.ResponseWriter, r *http.Request, who service.Principal) error {
	var given cancel
	until, errWait := waitOf(r)
	body, err := d.read(r, &given)
	body.release()
	if err = cmp.Or(errWait, err); err != nil {
		return err
	}
	if body.count > 0 {
		return invalid("a cancel takes no fields, so its body is plain JSON")
	}
	request := protocol.CancelRequest{Run: r.PathValue("id"), NoUndo: given.NoUndo}
	if _, err := ask(d, r, who, topology.APICancel, d.Service.Cancel, request); err != nil {
		return err
	}
	return d.replyAbout(w, r, who, request.Run, until, http.StatusOK)
}

type retry struct {
	Context schemas.Fields `json:"context,omitempty" doc:"New values for any fields."`
	Undo    bool           `json:"undo,omitempty" doc:"Run the compensations that have failed, or were left, instead."`
	Failed  schemas.Time   `json:"failed,omitempty" doc:"The failed run's updated. With it, a request that is sent again retries once."`
}

func (d *Door) retry(w http.ResponseWriter, r *http.Request, who service.Principal) error {
	var given retry
	id := r.PathValue("id")
	until, errWait := waitOf(r)
	body, err := d.read(r, &given)
	defer body.release()
	if err = cmp.Or(errWait, err); err != nil {
		return err
	}
	request := protocol.RetryRequest{Run: id, Failed: given.Failed, Undo: given.Undo}
	failed, err := d.show(r, who, id)
	if err != nil {
		return err
	}
	if request.Failed == 0 && failed.Status.Ended() {
		request.Failed = failed.Updated
	}
	if request.Given, err = body.given(d.sender(r, who, id), given.Context); err != nil {
		return err
	}
	if _, err := ask(d, r, who, topology.APIRetry, d.Service.Retry, request); err != nil {
		return err
	}
	return d.replyAbout(w, r, who, id, until, http.StatusOK)
}

type fork struct {
	At      string         `json:"at" doc:"A state. The fork begins the original's last visit to it that parked."`
	ID      string         `json:"id,omitempty" doc:"The new run's, as for a start."`
	Context schemas.Fields `json:"context,omitempty" doc:"New values for any fields."`
}

func (d *Door) fork(w http.ResponseWriter, r *http.Request, who service.Principal) error {
	var given fork
	until, errWait := waitOf(r)
	body, err := d.read(r, &given)
	defer body.release()
	if err = cmp.Or(errWait, err); err != nil {
		return err
	}
	if given.At == "" {
		return invalid(`name the state to fork at, as in {"at": "STATE"}`)
	}
	id, made, err := idOf(r, who, given.ID)
	if err == nil && !made {
		if _, err = d.show(r, who, id); schemas.CodeOf(err) == schemas.CodeNotFound {
			made, err = true, nil
		}
	}
	request := protocol.ForkRequest{Run: r.PathValue("id"), At: given.At, ID: id}
	if err == nil {
		request.Given, err = body.given(d.sender(r, who, id), given.Context)
	}
	if err == nil {
		_, err = front.Ask(r.Context(), d.Front, who, front.Call[protocol.ForkRequest, schemas.Summary]{
			Endpoint: topology.APIFork, Do: d.Service.Fork, Request: request, Hold: 30 * time.Second, // it copies the run's values
		})
	}
	if err == nil {
		err = d.replyAbout(w, r, who, id, until, created(w, id, made))
	}
	return inDoubt(w, id, err)
}

func (d *Door) purge(w http.ResponseWriter, r *http.Request, who service.Principal) error {
	again := false
	_, err := front.Ask(r.Context(), d.Front, who, front.Call[protocol.PurgeRequest, struct{}]{
		Endpoint: topology.APIPurge, Do: d.Service.Purge, Request: protocol.PurgeRequest{Run: r.PathValue("id")},
		Again: func(*protocol.PurgeRequest, time.Duration) { again = true },
	})
	if err != nil && (!again || schemas.CodeOf(err) != schemas.CodeNotFound) { // an earlier try may have done it
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}
