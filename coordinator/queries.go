package coordinator

import (
	"context"
	"errors"
	"fmt"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// serveQueries offers what any coordinator can answer from the store.
func (c *Coordinator) serveQueries() error {
	return c.serveAPI(c.ctx, &c.tasks, "queries", true, endpoints{
		subjects.APIShow:        blocking(c.ctx, &c.tasks, c.showTo),
		subjects.APIHistory:     query(c.ctx, &c.tasks, c.history),
		subjects.APIRecent:      query(c.ctx, &c.tasks, c.recent),
		subjects.APIRefused:     query(c.ctx, &c.tasks, c.listRefused),
		subjects.APIWorkers:     query(c.ctx, &c.tasks, c.listWorkers),
		subjects.APIDefinitions: query(c.ctx, &c.tasks, c.listDefinitions),
		subjects.APIGet:         blocking(c.ctx, &c.tasks, c.getPart),
	})
}

// newest returns the record of a run that must exist.
func (c *Coordinator) newest(ctx context.Context, run string) (kvcontext.Revision, error) {
	if err := schemas.CheckName("run id", run); err != nil {
		return kvcontext.Revision{}, invalid(err)
	}
	revision, err := c.store.Newest(ctx, run)
	if err == nil && revision.Record == nil {
		if err = c.settle(ctx, run); err == nil {
			revision, err = c.store.Newest(ctx, run)
		}
	}
	if err == nil && revision.Record == nil {
		err = noSuchRun(run)
	}
	return revision, err
}

func (c *Coordinator) showTo(ctx context.Context, r *call) {
	if request := new(schemas.RunRequest); r.decode(request) {
		r.answer(c.show(ctx, r, *request))
	}
}

func (c *Coordinator) show(ctx context.Context, r *call, request schemas.RunRequest) (_ *schemas.Run, err error) {
	defer c.contain(&err)
	revision, err := c.newest(ctx, request.Run)
	if err != nil {
		return nil, err
	}
	if !r.sees(revision.Record) {
		return nil, noSuchRun(request.Run)
	}
	env, err := c.environment(ctx, revision.Record)
	if err != nil {
		return nil, err
	}
	view, err := viewOf(env, revision.Record)
	if err == nil && request.Input {
		if view.Stored == nil {
			view.Stored = map[string]schemas.Value{}
		}
		view.Stored["input"] = revision.Record.Input
	}
	if err != nil || view.Status.Ended() {
		return view, err
	}
	return view, c.addWaits(ctx, view, env, revision.Record)
}

// JSON may take six bytes for one, and the reply must fit in a message.
const (
	viewRoom       = 96 << 10
	waitsRoom      = 384 << 10
	maxDescendants = 2000
)

func viewOf(env *environment, record *schemas.Record) (*schemas.Run, error) {
	view, err := reducer.View(record, env.Load, viewRoom)
	if err == nil {
		view.Revision = env.revision
	}
	return view, err
}

// addWaits gathers what a run and its descendants wait for, nearest first.
func (c *Coordinator) addWaits(ctx context.Context, view *schemas.Run, env *environment, record *schemas.Record) error {
	var queue []string
	room, work := waitsRoom, &meter{turns: &c.turns, ctx: ctx}
	defer work.stop()
	for seen := 0; ; seen++ {
		waits, children, err := reducer.Waits(work.on(env), record)
		if work.stop(); err != nil {
			return err
		}
		for _, w := range waits {
			w.Unserved = w.From == schemas.FromAgent && len(c.roster.workers(w.Agent)) == 0
			if room -= len(encodeJSON(&w)); room < 0 && len(view.Waiting) > 0 {
				view.Partial = true
				return nil
			}
			view.Waiting = append(view.Waiting, w)
		}
		if due := reducer.Due(env.Env, record); due != 0 && (view.Due == 0 || due < view.Due) {
			view.Due = due
		}
		queue = append(queue, children...)
		for record = nil; record == nil; queue = queue[1:] {
			if view.Partial = len(queue) > 0 && seen == maxDescendants; len(queue) == 0 || view.Partial {
				return nil
			}
			revision, err := c.store.Newest(ctx, queue[0])
			if err != nil && !lasting(err) {
				return err
			}
			// The parent hears of a child's changes a moment later.
			if record = revision.Record; record == nil || record.Status != schemas.StatusWaiting {
				view.Status = schemas.StatusRunning
			}
		}
		if env, err = c.environment(ctx, record); err != nil {
			return err
		}
	}
}

// history's cursor is the revision to go on in, and the seq of the event to begin with.
func (c *Coordinator) history(ctx context.Context, request *schemas.HistoryRequest) (*schemas.Page[schemas.Event], error) {
	newest, err := c.newest(ctx, request.Run)
	if err != nil {
		return nil, err
	}
	var from uint64
	var next int
	if _, err := fmt.Sscanf(request.Cursor, "%d.%d", &from, &next); err != nil && request.Cursor != "" {
		return nil, errCursor
	}
	page, load := newPager[schemas.Event](&request.PageRequest), c.store.Loader(ctx, newest.Record.Root())
	for revision, err := range c.store.Revisions(ctx, request.Run, from, newest.Seq) {
		if err != nil {
			return nil, err
		}
		if revision.Record.Started != newest.Record.Started { // of a deleted run with the same id
			continue
		}
		events, err := reducer.Events(revision.Record, load)
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			if e.Seq < next { // on the page before, or left in place by another program's write
				continue
			}
			if next = e.Seq + 1; !page.add(e, fmt.Sprintf("%d.%d", revision.Seq, e.Seq)) {
				return &page.Page, nil
			}
		}
	}
	return &page.Page, nil
}

func (c *Coordinator) listDefinitions(ctx context.Context, request *schemas.DefinitionsRequest) (*schemas.Page[schemas.Applied], error) {
	if err := c.catalog.Refresh(ctx); err != nil {
		return nil, err
	}
	version := request.Catalog
	if version == 0 {
		version = c.catalog.Version()
	}
	page := newPager[schemas.Applied](&request.PageRequest)
	if request.Name != "" {
		definition := c.catalog.Find(request.Name, version)
		if definition == nil {
			return nil, c.unknownMachine(request.Name, version)
		}
		page.add(definition.Applied, "")
		return &page.Page, nil
	}
	for _, applied := range c.catalog.List(version) {
		if applied.Name >= request.Cursor && !page.add(applied, applied.Name) {
			break
		}
	}
	return &page.Page, nil
}

// rootOf returns where a run's values are. A run that does not exist yet will be its own root.
func (r *call) rootOf(ctx context.Context, run string) (string, error) {
	if run == "" && r.submitter == "" {
		return "", nil
	}
	if err := schemas.CheckName("run id", run); err != nil {
		return "", invalid(err)
	}
	revision, err := r.c.store.Newest(ctx, run)
	if err != nil || revision.Record == nil {
		return run, err
	}
	if !r.sees(revision.Record) {
		return "", &schemas.APIError{Code: schemas.CodeRefused, Message: fmt.Sprintf("run %s exists already, and is not yours", run)}
	}
	return revision.Record.Root(), nil
}

func (c *Coordinator) getPart(ctx context.Context, r *call) {
	var request schemas.PartRequest
	if !r.decode(&request) {
		return
	}
	var data []byte
	root, err := r.rootOf(ctx, request.Run)
	if err == nil {
		data, err = c.store.Loader(ctx, root)(request.ID, request.Part)
	}
	switch {
	case errors.Is(err, schemas.ErrNoValue):
		r.fail(&schemas.APIError{Code: schemas.CodeNotFound, Message: err.Error()})
	case err != nil:
		r.fail(err)
	default:
		r.send(data, nil)
	}
}
