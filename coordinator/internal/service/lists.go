package service

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"

	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/coordinator/internal/queues"
	"github.com/stagebell/stagebell/schemas"
)

// filter checks a request, and waits until the table can answer it.
func (s *Service) filter(ctx context.Context, request *schemas.ListRequest) (*live.Table, live.Place, error) {
	filter := live.Place{Machine: request.Machine, State: request.State, Status: request.Status, Asking: request.Asking}
	known := request.Status == "" || request.Status == schemas.StatusRunning || request.Status == schemas.StatusWaiting
	if !known && !request.Status.Ended() {
		return nil, filter, invalid(fmt.Errorf("there is no status %q: use running, waiting, completed, failed or cancelled", schemas.Cut(string(request.Status), 40)))
	}
	l, err := s.Leader()
	if err == nil && request.Machine != "" {
		_, err = s.Catalog.Pin(ctx, request.Machine)
	}
	if err != nil {
		return nil, filter, err
	}
	select {
	case <-l.Table.Complete():
		return l.Table, filter, nil
	case <-ctx.Done():
		return nil, filter, errors.New("the leader is still reading the list of runs")
	}
}

// List returns a page of runs, newest first.
func (s *Service) List(ctx context.Context, _ Principal, request *schemas.ListRequest) (*schemas.Page[schemas.Summary], error) {
	var after *schemas.Summary
	if request.Cursor != "" {
		after = new(schemas.Summary)
		if _, err := fmt.Sscanf(request.Cursor, "%d.%s", &after.Started, &after.ID); err != nil {
			return nil, errCursor
		}
	}
	table, filter, err := s.filter(ctx, request)
	if err != nil {
		return nil, err
	}
	limit := pageLimit(request.Limit)
	page := &schemas.Page[schemas.Summary]{Items: table.List(filter, after, limit)}
	if len(page.Items) == limit {
		page.Next = page.Items[limit-1].Cursor()
	}
	return page, nil
}

// Census counts the runs of a listing by machine, state and status.
func (s *Service) Census(ctx context.Context, _ Principal, request *schemas.ListRequest) (*schemas.Page[schemas.Count], error) {
	table, filter, err := s.filter(ctx, request)
	if err != nil {
		return nil, err
	}
	return pageOf(table.Census(filter), request.PageRequest, func(c schemas.Count) string {
		return c.Machine + " " + c.State + " " + string(c.Status) + " " + strconv.FormatBool(c.Asking)
	}), nil
}

// Refused returns a page of the messages that could not be applied, newest first.
func (s *Service) Refused(ctx context.Context, _ Principal, request *schemas.PageRequest) (*schemas.Page[schemas.Refusal], error) {
	from, err := uint64(math.MaxUint64), error(nil)
	if request.Cursor != "" {
		if from, err = strconv.ParseUint(request.Cursor, 10, 64); err != nil {
			return nil, errCursor
		}
	}
	page := newPager[schemas.Refusal](request.Limit)
	err = s.Refusals.List(ctx, from, func(r schemas.Refusal, seq uint64) bool { return page.add(r, strconv.FormatUint(seq, 10)) })
	return &page.Page, err
}

// Workers reports on every agent that is defined, served or summoned.
func (s *Service) Workers(ctx context.Context, _ Principal, request *schemas.PageRequest) (*schemas.Page[schemas.AgentStatus], error) {
	if err := s.Catalog.Refresh(ctx); err != nil {
		return nil, err
	}
	var defined []string
	for _, applied := range s.Catalog.List(s.Catalog.Version()) {
		if !applied.Machine {
			defined = append(defined, applied.Name)
		}
	}
	all, err := queues.Status(ctx, s.Store.Queue, s.Roster, defined)
	return pageOf(all, *request, func(status schemas.AgentStatus) string { return status.Agent }), err
}
