package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// viewRoom allows for JSON, which may take six bytes for one: a reply must fit in a message.
const viewRoom = 96 << 10

// Show returns a run as it stands.
func (s *Service) Show(ctx context.Context, who Principal, request *protocol.RunRequest) (*schemas.Run, error) {
	revision, err := s.newest(ctx, who, request.Run)
	if err != nil {
		return nil, err
	}
	return s.view(ctx, who, revision.Record, request)
}

func (s *Service) view(ctx context.Context, who Principal, record *stored.Record, request *protocol.RunRequest) (*schemas.Run, error) {
	if !who.sees(record) {
		return nil, engine.NoSuchRun(record.ID)
	}
	meter := admission.Meter{Costly: s.Costly, Context: ctx, Machine: record.Machine}
	defer meter.Stop()
	look := engine.Look{Now: s.Clock.Now(), Room: viewRoom, Served: s.Roster.Serves, Delay: s.callDelay, Whole: request.Until != "", Spend: meter.Spend}
	input := record.Input
	if request.Input { // to ask for it afterwards would mean reading the record again
		if text, cached := s.Store.CachedText(stored.TreeOf(record), input, viewRoom/2); cached && utf8.ValidString(text) {
			input, look.Room = schemas.Value{Inline: text}, viewRoom-input.Ref.Size
		}
	}
	view, err := s.Engine(ctx).View(record, look)
	if err == nil && record.Catalog > s.Catalog.Version() {
		err = s.Catalog.Refresh(ctx)
	}
	if err != nil {
		return nil, err
	}
	view.Revision = s.Catalog.Revision(record.Machine, record.Catalog)
	s.explainDelay(view, record, who)
	if request.Input {
		put(&view.Stored, "input", input)
	}
	if request.Last && !who.outsider() && record.Output != nil && record.Status != schemas.StatusCompleted {
		put(&view.Stored, "last", *record.Output)
	}
	asks := func(w schemas.Waiting) bool { return w.Run == record.ID && spec.Person(w.From) }
	if request.Last && !who.outsider() && slices.ContainsFunc(view.Waiting, asks) {
		view.Basis = reducer.Basis(record)
		if view.Deadline, err = s.deadline(ctx, who, record); err != nil {
			return nil, err
		}
	}
	veil, err := s.veil(ctx, who, record)
	if err != nil {
		return nil, err
	}
	veil.coverRun(view)
	return view, nil
}

// deadline is the first timer that may end a run's wait for an answer, in it or in an ancestor.
func (s *Service) deadline(ctx context.Context, who Principal, record *stored.Record) (first schemas.Time, _ error) {
	for child := ""; ; {
		run, err := reducer.Read(s.Engine(ctx).Env, record)
		if err != nil {
			return 0, err
		}
		// A compensation goes on whatever becomes of the runs above it.
		first = run.Cutoff(child, first)
		if record.Parent == nil || record.Parent.Undo {
			return first, nil
		}
		parent, err := s.newest(ctx, who, record.Parent.Run)
		if schemas.CodeOf(err) == schemas.CodeUnavailable {
			return 0, err
		} else if err != nil {
			return first, nil //nolint:nilerr // a damaged parent must not hide its child
		}
		child, record = record.ID, parent.Record
	}
}

// History returns a page of a run's events. Its cursor is the revision to go on in, and the event to begin with.
func (s *Service) History(ctx context.Context, who Principal, request *protocol.HistoryRequest) (*schemas.Page[schemas.Event], error) {
	newest, err := s.newest(ctx, who, request.Run)
	if err != nil {
		return nil, err
	}
	var from uint64
	var next int
	if _, err := fmt.Sscanf(request.Cursor, "%d.%d", &from, &next); err != nil && request.Cursor != "" {
		return nil, errCursor
	}
	return s.history(ctx, who, newest, from, next, request.Limit)
}

func (s *Service) history(ctx context.Context, who Principal, newest store.Revision, from uint64, next, limit int) (*schemas.Page[schemas.Event], error) {
	veil, err := s.veil(ctx, who, newest.Record)
	if err != nil {
		return nil, err
	}
	page, load := newPager[schemas.Event](limit), s.Store.Loader(ctx, stored.TreeOf(newest.Record))
	for revision, err := range s.Store.Revisions(ctx, newest.Record.ID, from, newest.Seq) {
		if err != nil {
			return nil, err
		}
		if revision.Record.Started != newest.Record.Started { // of a deleted run with the same id
			continue
		}
		events, errEvents := reducer.Events(revision.Record, load)
		then, errThen := s.veil(ctx, who, revision.Record) // before a migration
		if err := cmp.Or(errEvents, errThen); err != nil {
			return nil, err
		}
		for _, e := range events {
			if e.Seq < next { // on the page before, or left in place by another program's write
				continue
			}
			next = e.Seq + 1
			if !page.add(veil.coverEvent(then.coverEvent(withValues(e))), fmt.Sprintf("%d.%d", revision.Seq, e.Seq)) {
				return &page.Page, nil
			}
		}
	}
	return &page.Page, nil
}

// withValues shows what an event has written.
func withValues(e schemas.Event) schemas.Event {
	e.Item = e.Label
	for name, v := range e.Written {
		blob, isBlob := refs.Blob(v)
		switch {
		case isBlob:
			put(&e.Values, name, any(map[string]any{"ref": blob.Ref, "size": blob.Size}))
		case v.Ref != nil || v.Log != nil:
			put(&e.Stored, name, v)
		default:
			put(&e.Values, name, v.Inline)
		}
	}
	return e
}

func put[M ~map[string]V, V any](m *M, key string, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}

// Recent returns the last of a run's events, at a cost that does not grow with those before them.
func (s *Service) Recent(ctx context.Context, who Principal, request *schemas.RecentRequest) ([]schemas.Event, error) {
	newest, err := s.newest(ctx, who, request.Run)
	if err != nil {
		return nil, err
	}
	last := newest.Record.Seq
	if request.Before > 0 {
		last = min(last, request.Before-1)
	}
	for n := min(pageLimit(request.Limit), last); n > 0; n /= 2 {
		first := last - n + 1
		from, err := s.seek(ctx, newest, first)
		if err != nil {
			return nil, err
		}
		page, err := s.history(ctx, who, newest, from, first, n)
		if err != nil {
			return nil, err
		}
		if len(page.Items) == n || page.Next == "" { // else the newest did not fit
			return page.Items, nil
		}
	}
	return []schemas.Event{}, nil
}

// seek bisects the sequences for a place at, or shortly before, the revision that made an event.
func (s *Service) seek(ctx context.Context, newest store.Revision, event int) (uint64, error) {
	const near = 32 // events, which cost less to read than to pass over
	low, high := uint64(1), newest.Seq
	for passed := 0; low < high && event-passed > near; {
		middle := low + (high-low)/2
		found, err := s.Store.From(ctx, newest.Record.ID, middle, newest.Seq)
		switch record := found.Record; {
		case err != nil:
			return 0, err
		case record != nil && record.Started != newest.Record.Started: // of a deleted run with the same id
			low = found.Seq + 1
		case record != nil && record.Seq < event:
			low, passed = found.Seq+1, record.Seq
		default: // too early a place costs only time
			high = middle
		}
	}
	return low, nil
}
