package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// inboxPatience is how long a search waits for the starts and answers that the inbox has acknowledged.
const inboxPatience = 3 * time.Second

// query checks a filter, and returns once the index has every change that was acknowledged before the call.
func (s *Service) query(ctx context.Context, filter schemas.Filter) (q index.Query, err error) {
	q.Filter = filter
	known := filter.Status == "" || filter.Status == schemas.StatusQueued || filter.Status == schemas.StatusRunning || filter.Status == schemas.StatusWaiting
	switch {
	case !known && !filter.Status.Ended():
		return q, invalid(fmt.Errorf("there is no status %q: use queued, running, waiting, completed, failed or cancelled", codec.Cut(string(filter.Status), 40)))
	case filter.Since != 0 && filter.Until != 0 && filter.Until <= filter.Since:
		return q, invalid(errors.New("until must be later than since"))
	case len(filter.Search) > schemas.MaxIndexedBytes:
		return q, invalid(fmt.Errorf("a search sees only the first %d bytes of an input, so its text can be no longer", schemas.MaxIndexedBytes))
	}
	l, err := s.Leader()
	if err == nil && filter.Machine != "" {
		err = s.Catalog.CheckKnown(ctx, filter.Machine)
	}
	q.Fields = make(map[string][]string, len(filter.Where))
	for name, text := range filter.Where {
		if err == nil {
			q.Fields[name], err = s.readings(ctx, filter.Machine, name, text)
		}
	}
	if err == nil {
		err = l.Inbox.AwaitAll(ctx, inboxPatience)
	}
	if err == nil {
		err = l.Archiver.Sync(ctx)
	}
	return q, err
}

// readings returns a field's value as the index would have it, for each type that the field has or has had.
func (s *Service) readings(ctx context.Context, machine, name, text string) (values []string, _ error) {
	fields, err := s.Catalog.IndexedFields(ctx, machine, name)
	if err != nil {
		return nil, err
	}
	var misfit error
	for _, f := range fields {
		plain, err := fieldtype.Read(f.Field, text)
		if err == nil && plain == nil {
			err = fmt.Errorf("the value for %s is blank", name)
		}
		misfit = cmp.Or(misfit, err)
		if err == nil {
			values = append(values, reducer.Clip(codec.Text(plain)))
		}
	}
	if values == nil {
		return nil, invalid(misfit)
	}
	return slices.Compact(slices.Sorted(slices.Values(values))), nil
}

// List returns a page of runs.
func (s *Service) List(ctx context.Context, who Principal, request *protocol.ListRequest) (*schemas.Page[schemas.Summary], error) {
	var after *schemas.Summary
	if request.Cursor != "" {
		after = new(schemas.Summary)
		if _, err := fmt.Sscanf(request.Cursor, "%d.%s", &after.Started, &after.ID); err != nil {
			return nil, errCursor
		}
	}
	if (request.Texts || request.Details) && who.outsider() { // a child's input may quote a private field
		return nil, protocol.Errorf(schemas.CodeRefused, "a listing gives no texts to a submitter or a model: ask for each run")
	}
	q, err := s.query(ctx, request.Filter)
	if err != nil {
		return nil, err
	}
	page := newPager[schemas.Summary](request.Limit)
	if request.Texts {
		page.limit = min(page.limit, mostWithTexts)
	}
	asOf := s.Store.Index.Place().Through
	rows, err := s.Store.Index.List(ctx, q, request.Oldest, after, page.limit+1)
	var inputs []string
	if request.Details && err == nil {
		inputs, err = s.Store.Index.Inputs(ctx, rows[:min(len(rows), page.limit)])
	}
	for i := 0; i < len(rows) && err == nil; i++ {
		line := s.summary(rows[i])
		if i < len(inputs) {
			line.Input, line.AsOf = inputs[i], asOf
			line.Delay, line.Agent, err = s.delayOf(ctx, rows[i])
		}
		if rows[i].Listens && !request.Brief && i < page.limit && err == nil {
			line.Waiting, err = s.openFields(ctx, rows[i])
		}
		if request.Texts && i < page.limit && err == nil {
			err = s.addTexts(ctx, &line)
		}
		var previous string
		if i > 0 {
			previous = protocol.CursorAfter(page.Items[i-1])
		}
		if !page.add(line, previous) {
			break
		}
	}
	return &page.Page, err
}

func (s *Service) summary(row *index.Run) schemas.Summary {
	line := schemas.Summary{
		ID: row.ID, Machine: row.Machine, Status: row.Status, State: row.State, Started: row.Started, Thread: row.Thread,
		Revision: s.Catalog.Revision(row.Machine, row.Catalog), Error: row.Error, Parent: row.Parent, Root: row.Root, Indexed: row.Indexed,
		Held: row.Held,
	}
	if row.Status.Ended() {
		line.Ended = row.Updated
	}
	if row.Usage != nil {
		line.Usage = *row.Usage
	}
	return line
}

// openFields returns what a run expects of people and other systems, unless it has moved on just now.
func (s *Service) openFields(ctx context.Context, row *index.Run) ([]schemas.Waiting, error) {
	const labelBytes = 2 << 10 // show has the rest
	revision, held := s.Store.Resting(ctx, row.ID, row.Seq, row.Seq)
	if !held {
		return nil, nil
	}
	meter := admission.Meter{Costly: s.Costly, Context: ctx, Machine: row.Machine}
	defer meter.Stop()
	env := s.Engine(ctx).Env
	env.Spend = meter.Spend
	run, err := reducer.Read(env, revision.Record)
	var waits []schemas.Waiting
	if err == nil {
		waits, err = run.Waits()
	}
	if task.Lasting(err) || errors.Is(err, reducer.ErrNoMachine) { // which show tells of
		return nil, nil
	}
	for i := range waits {
		waits[i].Label = codec.Cut(waits[i].Label, labelBytes)
	}
	return slices.DeleteFunc(waits, func(w schemas.Waiting) bool { return w.From == schemas.FromAgent }), err
}

// Census counts the runs of a listing by machine, state and status.
func (s *Service) Census(ctx context.Context, _ Principal, request *protocol.ListRequest) (*schemas.Page[schemas.Count], error) {
	q, err := s.query(ctx, request.Filter)
	if err != nil {
		return nil, err
	}
	counts, err := s.Store.Index.Census(ctx, q)
	return pageOf(counts, request.PageRequest, func(c schemas.Count) string {
		return c.Machine + " " + c.State + " " + string(c.Status) + " " + strconv.FormatBool(c.Asking)
	}), err
}
