package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/coordinator/internal/index"
	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// The answers here cost the same however many runs there are, and however long.

// head is all that the index learns of a record.
func (e *environment) head(record *schemas.Record) kvcontext.Head {
	head := kvcontext.HeadOf(record, reducer.Due(e.Env, record))
	if reducer.Asks(e.Env, record) {
		head.Flags |= kvcontext.Asks
	}
	return head
}

// filter checks a request, and waits until the index can answer it.
func (l *leader) filter(ctx context.Context, request *schemas.ListRequest) (index.Place, error) {
	filter := index.Place{Machine: request.Machine, State: request.State, Status: request.Status, Asking: request.Asking}
	known := request.Status == "" || request.Status == schemas.StatusRunning || request.Status == schemas.StatusWaiting
	if !known && !request.Status.Ended() {
		return filter, invalid(fmt.Errorf("there is no status %q: use running, waiting, completed, failed or cancelled", schemas.Cut(string(request.Status), 40)))
	}
	if request.Machine != "" && l.catalog.Find(request.Machine, l.catalog.Version()) == nil {
		return filter, l.unknownMachine(request.Machine, l.catalog.Version())
	}
	select {
	case <-l.index.Complete():
		return filter, nil
	case <-ctx.Done():
		return filter, errors.New("the leader is still reading the list of runs")
	}
}

func (l *leader) list(ctx context.Context, request *schemas.ListRequest) (*schemas.Page[schemas.Summary], error) {
	var after *schemas.Summary
	if request.Cursor != "" {
		after = new(schemas.Summary)
		if _, err := fmt.Sscanf(request.Cursor, "%d.%s", &after.Started, &after.ID); err != nil {
			return nil, errCursor
		}
	}
	filter, err := l.filter(ctx, request)
	if err != nil {
		return nil, err
	}
	limit := pageLimit(&request.PageRequest)
	page := &schemas.Page[schemas.Summary]{Items: l.index.List(filter, after, limit)}
	if len(page.Items) == limit {
		page.Next = page.Items[limit-1].Cursor()
	}
	return page, nil
}

func (l *leader) census(ctx context.Context, request *schemas.ListRequest) (*schemas.Page[schemas.Count], error) {
	filter, err := l.filter(ctx, request)
	if err != nil {
		return nil, err
	}
	type keyed struct {
		cursor string
		schemas.Count
	}
	var counts []keyed
	for _, c := range l.index.Census(filter) {
		if cursor := fmt.Sprintf("%s %s %s %t", c.Machine, c.State, c.Status, c.Asking); cursor >= request.Cursor {
			counts = append(counts, keyed{cursor, c})
		}
	}
	slices.SortFunc(counts, func(a, b keyed) int { return strings.Compare(a.cursor, b.cursor) })
	page := newPager[schemas.Count](&request.PageRequest)
	for _, c := range counts {
		if !page.add(c.Count, c.cursor) {
			break
		}
	}
	return &page.Page, nil
}

func (c *Coordinator) recent(ctx context.Context, request *schemas.RecentRequest) ([]schemas.Event, error) {
	newest, err := c.newest(ctx, request.Run)
	if err != nil {
		return nil, err
	}
	last := newest.Record.Seq
	if request.Before > 0 {
		last = min(last, request.Before-1)
	}
	for n := min(pageLimit(&schemas.PageRequest{Limit: request.Limit}), last); n > 0; n /= 2 {
		first := last - n + 1
		from, err := c.seek(ctx, newest, first)
		if err != nil {
			return nil, err
		}
		page, err := c.history(ctx, &schemas.HistoryRequest{
			Run: request.Run, PageRequest: schemas.PageRequest{Limit: n, Cursor: fmt.Sprintf("%d.%d", from, first)},
		})
		if err != nil {
			return nil, err
		}
		if len(page.Items) == n || page.Next == "" { // else the newest did not fit
			return page.Items, nil
		}
	}
	return []schemas.Event{}, nil
}

// seek bisects the bucket for a place at, or shortly before, the revision that made an event.
func (c *Coordinator) seek(ctx context.Context, newest kvcontext.Revision, event int) (uint64, error) {
	const near = 32 // events, which cost less to read than to pass over
	low, high := uint64(1), newest.Seq
	for passed := 0; low < high && event-passed > near; {
		middle := low + (high-low)/2
		stored, err := c.store.Read(ctx, c.ns.RunStream(), kvcontext.Query{Seq: middle, NextFor: c.ns.Record(newest.Record.ID)})
		if err != nil {
			return 0, err
		}
		var record schemas.Record
		switch err := schemas.Unpack(stored.Data, &record); {
		case err == nil && record.Started != newest.Record.Started: // of a deleted run with the same id
			low = stored.Seq + 1
		case err == nil && record.Seq < event:
			low, passed = stored.Seq+1, record.Seq
		default: // too early a place costs only time
			high = middle
		}
	}
	return low, nil
}
