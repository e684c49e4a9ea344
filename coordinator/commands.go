package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/index"
	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// serveCommands offers what only the leader can answer.
func (l *leader) serveCommands() error {
	all := endpoints{
		subjects.APIStart:   l.start,
		subjects.APIAnswer:  l.answer,
		subjects.APICancel:  l.cancel,
		subjects.APIWait:    l.wait,
		subjects.APIRetry:   l.retry,
		subjects.APIFork:    blocking(l.ctx, &l.tasks, l.fork),
		subjects.APIMigrate: query(l.ctx, &l.tasks, l.migrate),
		subjects.APIList:    query(l.ctx, &l.tasks, l.list),
		subjects.APIApply:   query(l.ctx, &l.tasks, l.apply),
		subjects.APIPut:     blocking(l.ctx, &l.tasks, l.putPart),
	}
	for endpoint, handle := range all {
		all[endpoint] = func(r *call) {
			if l.seated() {
				handle(r)
			}
		}
	}
	return l.serveAPI(l.ctx, &l.tasks, "leader", false, all)
}

// command posts a caller's letter. Once it is committed, applied answers; a refusal is answered here.
func (l *leader) command(r *call, run string, item letter, applied func(*actor)) {
	if err := schemas.CheckName("run id", run); err != nil {
		r.fail(invalid(err))
		return
	}
	size := len(r.data)
	if !l.admit(size) {
		r.fail(errBusy)
		return
	}
	r.data = nil
	item.done = func(a *actor, refusal error) {
		if l.release(size); refusal != nil {
			r.fail(a.explain(refusal))
		} else {
			applied(a)
		}
	}
	l.post(run, item)
}

func (r *call) summarise(a *actor) {
	record := a.record
	r.answer(&schemas.Summary{ID: record.ID, Machine: record.Machine, Status: record.Status, State: record.State, Started: record.Started}, nil)
}

func (l *leader) start(r *call) {
	var request schemas.StartRequest
	if !r.decode(&request) {
		return
	}
	start, err := startOf(&request)
	if err != nil {
		r.fail(invalid(err))
		return
	}
	wait := request.WaitMS
	l.command(r, request.ID, letter{message: start}, func(a *actor) {
		if wait > 0 {
			l.hold(r, a.id, wait)
		} else {
			r.summarise(a)
		}
	})
}

func (l *leader) wait(r *call) {
	if request := new(schemas.RunRequest); r.decode(request) {
		l.command(r, request.Run, letter{message: reducer.Tick{}}, func(a *actor) { l.hold(r, a.id, request.WaitMS) })
	}
}

func (l *leader) cancel(r *call) {
	if request := new(schemas.RunRequest); r.decode(request) {
		l.command(r, request.Run, letter{message: reducer.Cancel{}}, r.summarise)
	}
}

func (l *leader) answer(r *call) {
	var request schemas.AnswerRequest
	if !r.decode(&request) {
		return
	}
	fields, err := reducer.Offers(request.Given)
	if request.Request != "" {
		err = errors.Join(err, schemas.CheckName("request id", request.Request))
	}
	if err = errors.Join(err, schemas.CheckName("run id", request.Run)); err != nil {
		r.fail(invalid(err))
		return
	}
	size, received := len(r.data), time.Now()
	if !l.admit(size) {
		r.fail(errBusy)
		return
	}
	stamp := l.clock.now().Add(-time.Duration(max(request.AgeMS, 0)) * time.Millisecond)
	item := letter{message: reducer.Answer{Fields: fields, Stamp: stamp, Visit: request.Visit, Request: request.Request}}
	l.tasks.Go(func() {
		// Answers that are in the inbox already go first.
		inbox, err := l.inboxInfo(l.ctx)
		if err == nil {
			err = l.inbox.posted.await(l.ctx, l.lastAnswer(request.Run, inbox.State.LastSeq))
		}
		if l.release(size); err != nil {
			r.fail(err)
			return
		}
		// Its sender may have sent it again, and either may get here first.
		item.first = request.AgeMS > 0 || time.Since(received) > time.Second
		item.gate = func(a *actor) error {
			if request.Request != "" && len(a.record.Requests) == reducer.KeptRequests && (item.first || a.contested) {
				return a.findAnswer(request.Request, stamp)
			}
			return nil
		}
		l.command(r, request.Run, item, r.summarise)
	})
}

// findAnswer returns errRepeat if the history shows that an answer has been applied. It is for when the
// record may no longer say.
func (a *actor) findAnswer(request string, sent schemas.Time) error {
	const slack = time.Minute // for clocks, and for requests that were slow to arrive
	since := sent.Add(-slack)
	if a.record.Updated < since {
		return nil
	}
	from, err := a.store.SeqAt(a.ctx, since)
	if err != nil {
		return &schemas.APIError{Code: schemas.CodeUnavailable, Message: err.Error()}
	}
	for revision, err := range a.store.Revisions(a.ctx, a.id, from, a.seq) {
		var events []schemas.Event
		if err == nil {
			events, err = reducer.Events(revision.Record, a.env.Load)
		}
		if err != nil {
			return &schemas.APIError{Code: schemas.CodeUnavailable, Message: err.Error()}
		}
		if slices.ContainsFunc(events, func(e schemas.Event) bool { return e.Request == request }) {
			return errRepeat
		}
	}
	return nil
}

// list's cursor is the start time and id of the last run on the page before.
func (l *leader) list(ctx context.Context, request *schemas.ListRequest) (*schemas.Page[schemas.Summary], error) {
	known := request.Status == "" || request.Status == schemas.StatusRunning || request.Status == schemas.StatusWaiting
	if !known && !request.Status.Ended() {
		return nil, invalid(fmt.Errorf("there is no status %q: use running, waiting, completed, failed or cancelled", schemas.Cut(string(request.Status), 40)))
	}
	if request.Machine != "" && l.catalog.Find(request.Machine, l.catalog.Version()) == nil {
		return nil, l.unknownMachine(request.Machine, l.catalog.Version())
	}
	var after *schemas.Summary
	if request.Cursor != "" {
		after = new(schemas.Summary)
		if _, err := fmt.Sscanf(request.Cursor, "%d.%s", &after.Started, &after.ID); err != nil {
			return nil, errCursor
		}
	}
	select {
	case <-l.index.Complete():
	case <-ctx.Done():
		return nil, errors.New("the leader is still reading the list of runs")
	}
	limit := pageLimit(&request.PageRequest)
	page := &schemas.Page[schemas.Summary]{Items: l.index.List(index.Place{Machine: request.Machine, Status: request.Status}, after, limit)}
	if len(page.Items) == limit {
		last := page.Items[limit-1]
		page.Next = fmt.Sprintf("%d.%s", last.Started, last.ID)
	}
	return page, nil
}

func (l *leader) apply(ctx context.Context, request *schemas.ApplyRequest) ([]schemas.Applied, error) {
	if request.SourcesRef != nil {
		if err := request.SourcesRef.Unpack(l.store.Loader(ctx, ""), &request.Sources); err != nil {
			return nil, err
		}
	}
	return l.catalog.Apply(ctx, request.Sources)
}

func (l *leader) putPart(ctx context.Context, r *call) {
	var request schemas.PartRequest
	err := schemas.DecodeJSON([]byte(r.header.Get(schemas.PartHeader)), &request)
	if err != nil {
		err = fmt.Errorf("the header %s: %w", schemas.PartHeader, err)
	} else {
		err = kvcontext.CheckUpload(request.ID, request.Part, r.data)
	}
	if err != nil {
		r.fail(invalid(err))
		return
	}
	root, err := l.rootOf(ctx, request.Run)
	if err == nil {
		err = l.store.Upload(ctx, root, request.ID, request.Part, r.data)
	}
	if errors.Is(err, kvcontext.ErrPartDiffers) {
		err = invalid(err)
	}
	r.answer(struct{}{}, err)
}
