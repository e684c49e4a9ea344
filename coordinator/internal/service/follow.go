package service

import (
	"context"

	"github.com/stagebell/stagebell/coordinator/internal/follow"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Follow begins to give a reader the events of a run and its descendants, and what their calls stream, as [follow.Hub.Follow]
// does. Unless started is 0, it must be the run that began then.
func (s *Service) Follow(ctx context.Context, who Principal, run string, started schemas.Time, request follow.Request, reader follow.Reader) error {
	newest, err := s.newest(ctx, who, run)
	if err != nil {
		return err
	}
	if started != 0 && newest.Record.Started != started {
		return engine.NoSuchRun(run)
	}
	request.Outsider = request.Outsider || who.outsider()
	return s.Followers.Follow(ctx, newest.Record, request, reader)
}

// Text returns what a call has streamed or, while the call is open, has its worker send a reset.
func (s *Service) Text(ctx context.Context, who Principal, request *protocol.TextRequest) (*protocol.TextReply, error) {
	newest, err := s.newest(ctx, who, request.Run)
	if err != nil {
		return nil, err
	}
	if request.Seq <= 0 {
		if open := reducer.OpenCall(newest.Record, request.Call); open != nil && !open.Child {
			s.Followers.Ask(schemas.Token{Run: request.Run, Call: request.Call, Agent: open.Callee})
		}
		return new(protocol.TextReply), nil
	}
	from, err := s.seek(ctx, newest, request.Seq)
	if err != nil {
		return nil, err
	}
	for revision, err := range s.Store.Revisions(ctx, request.Run, from, newest.Seq) {
		if err != nil {
			return nil, err
		}
		if record := revision.Record; record.Started == newest.Record.Started && record.Seq >= request.Seq {
			events, err := reducer.Events(record, s.Store.Loader(ctx, stored.TreeOf(newest.Record)))
			for _, e := range events {
				if e.Seq == request.Seq && e.Call == request.Call {
					return &protocol.TextReply{Text: e.Text}, nil
				}
			}
			if err != nil {
				return nil, err
			}
			break
		}
	}
	return nil, protocol.Errorf(schemas.CodeNotFound, "run %s has no event %d of that call", request.Run, request.Seq)
}
