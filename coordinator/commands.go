package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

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
		subjects.APIPurge:   query(l.ctx, &l.tasks, l.purge),
		subjects.APIList:    query(l.ctx, &l.tasks, l.list),
		subjects.APICensus:  query(l.ctx, &l.tasks, l.census),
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
	// Starts for one machine leave room for other machines, and for the workers whose writes end runs.
	start, isStart := item.message.(reducer.Start)
	size := len(r.data)
	if !l.admit(size) {
		r.fail(errBusy)
		return
	}
	if isStart && !l.starting.tryAcquire(start.Machine, int64(size+requestOverhead)) {
		l.release(size)
		r.fail(errBusy)
		return
	}
	r.data = nil
	item.done = func(a *actor, refusal error) {
		if isStart {
			l.starting.release(start.Machine, int64(size+requestOverhead))
		}
		if l.release(size); refusal != nil {
			r.fail(a.explain(refusal))
		} else if a.record == nil || !r.sees(a.record) {
			r.fail(noSuchRun(run))
		} else {
			applied(a)
		}
	}
	l.deliverSettled(run, item)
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
	start.Submitter = r.submitter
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
	size := len(r.data)
	if !l.admit(size) {
		r.fail(errBusy)
		return
	}
	request.Request = cmp.Or(request.Request, newLife()) // by which a descendant knows it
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
		l.command(r, request.Run, item, r.summarise)
	})
}

func (l *leader) apply(ctx context.Context, request *schemas.ApplyRequest) ([]schemas.Applied, error) {
	if request.SourcesRef != nil {
		work := meter{turns: &l.turns, ctx: ctx}
		defer work.stop()
		if err := work.spend(request.SourcesRef.Size); err != nil {
			return nil, err
		}
		data, err := request.SourcesRef.Bytes(l.store.Loader(ctx, ""))
		if err != nil && !errors.Is(err, schemas.ErrValueTooLarge) {
			return nil, err
		}
		if err == nil {
			err = schemas.Unpack(data, &request.Sources)
		}
		if err != nil {
			return nil, invalid(fmt.Errorf("the definitions cannot be read: %w", err))
		}
	}
	applied, err := l.catalog.Apply(ctx, request.Sources)
	for _, agent := range l.roster.names() {
		_, _ = l.queue(agent) // a changed limit holds at once; failing that, from the next hello
	}
	return applied, err
}

// checkPurpose refuses an upload for a machine that does not exist, or that is too large for its field.
func (l *leader) checkPurpose(ctx context.Context, request *schemas.PartRequest) error {
	large := request.Field != "" && request.Size > schemas.MaxValueBytes
	record := &schemas.Record{Machine: request.Machine}
	if large && request.Machine == "" {
		revision, _ := l.newest(ctx, request.Run) // without a record, the upload's own request will tell
		record = revision.Record
	}
	if record == nil || record.Machine == "" {
		return nil
	}
	env, err := l.environment(ctx, record)
	if err != nil || !large {
		return err
	}
	if f := env.Machine.Field(request.Field); f == nil || f.Type != schemas.TypeBlob {
		return invalid(schemas.ErrValueTooLarge)
	}
	return nil
}

func (l *leader) putPart(ctx context.Context, r *call) {
	var request schemas.PartRequest
	err := schemas.DecodeJSON([]byte(r.header.Get(schemas.PartHeader)), &request)
	if err != nil {
		err = fmt.Errorf("the header %s: %w", schemas.PartHeader, err)
	} else {
		err = errors.Join(kvcontext.CheckUpload(request.ID, request.Part, r.data), checkCallersUpload(request.ID))
	}
	if err != nil {
		r.fail(invalid(err))
		return
	}
	root, err := r.rootOf(ctx, request.Run)
	if err == nil {
		err = l.checkPurpose(ctx, &request)
	}
	if err == nil {
		err = l.store.Upload(ctx, root, request.ID, request.Part, r.data)
	}
	if errors.Is(err, kvcontext.ErrPartDiffers) {
		err = invalid(err)
	}
	r.answer(struct{}{}, err)
}
