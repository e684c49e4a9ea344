package service

import (
	"context"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Concurrency returns the policy of a machine's newest revision, which holds for runs on any. It is nil for none.
func (s *Service) Concurrency(ctx context.Context, machine string) (*compiled.Concurrency, error) {
	callee, err := s.Catalog.Limits(ctx, machine)
	if callee.Machine == nil {
		return nil, err
	}
	return callee.Machine.Policy.Concurrency, err
}

// awaitEarlier keeps a message that may put a run in line behind the starts that the inbox has acknowledged.
func (s *Service) awaitEarlier(ctx context.Context, l *Leader, m reducer.Message) error {
	switch m := m.(type) {
	case reducer.Start:
		if policy, err := s.Concurrency(ctx, m.Machine); policy == nil {
			return err
		}
	case reducer.Retry, reducer.Fork:
	default:
		return nil
	}
	return l.Inbox.AwaitStarts(ctx)
}

// explainDelay says what keeps a queued run back. Only the leader knows who has its key.
func (s *Service) explainDelay(view *schemas.Run, record *stored.Record, who Principal) {
	if view.Status != schemas.StatusQueued {
		return
	}
	ticket := stored.TicketOf(record)
	view.Delay = schemas.DelayKey
	if ticket.Stand == stored.Queued && (ticket.Digest == 0 || s.Pauses.Has(record.Machine)) {
		view.Delay = schemas.DelayPause
	}
	if l, err := s.Leader(); err == nil && !who.outsider() {
		view.Behind = l.Admission.Keys.Holders(record.Machine, ticket.Digest)
	}
}

// delayOf says what holds a listed run back, without reading it. If that is a call, it names the agent.
func (s *Service) delayOf(ctx context.Context, row *index.Run) (_ schemas.Delay, agent string, _ error) {
	const descendants = 16
	l, err := s.Leader()
	switch {
	case err != nil || row.Status.Ended():
		return "", "", err
	case row.Status == schemas.StatusQueued && s.Pauses.Has(row.Machine):
		return schemas.DelayPause, "", nil
	case row.Status == schemas.StatusQueued:
		return schemas.DelayKey, "", nil
	}
	runs := []string{row.ID}
	if !row.Child && row.Status == schemas.StatusRunning {
		runs, err = s.Store.Index.LastBorn(ctx, row.ID, descendants)
		runs = append(runs, row.ID)
	}
	delay, agent := l.Admission.Calls.Worst(runs)
	return delay, agent, err
}

// callDelay is for [engine.Look].
func (s *Service) callDelay(run, agent string) (int, schemas.Delay) {
	l, err := s.Leader()
	if err != nil {
		return 0, ""
	}
	return l.Admission.Calls.Delay(run, agent)
}

func (s *Service) standings() map[string]admission.Standing {
	l, err := s.Leader()
	if err != nil {
		return nil
	}
	return l.Admission.Calls.Standings(false)
}
