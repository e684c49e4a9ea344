package service

import (
	"context"
	"math"
	"strconv"

	"github.com/stagebell/stagebell/coordinator/internal/queues"
	"github.com/stagebell/stagebell/schemas"
)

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
	all, err := queues.Status(ctx, s.Store.Queue, s.Roster, s.Pauses, defined, s.standings())
	for _, status := range all {
		applied := s.Catalog.Entry(status.Agent)
		for i, worker := range status.Workers {
			status.Workers[i].Behind = queues.Behind(worker, applied)
		}
	}
	return pageOf(all, *request, func(status schemas.AgentStatus) string { return status.Agent }), err
}
