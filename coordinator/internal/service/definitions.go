package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Apply makes definitions the newest of their names, all or nothing.
func (s *Service) Apply(ctx context.Context, _ Principal, request *protocol.ApplyRequest) ([]schemas.Applied, error) {
	l, err := s.Leader()
	if err != nil {
		return nil, err
	}
	if request.SourcesRef != nil {
		meter := admission.Meter{Costly: s.Costly, Context: ctx}
		defer meter.Stop()
		if err := meter.Spend(request.SourcesRef.Size); err != nil {
			return nil, err
		}
		data, err := refs.Bytes(*request.SourcesRef, s.Store.Loader(ctx, stored.Tree{}))
		if err != nil && !errors.Is(err, schemas.ErrValueTooLarge) {
			return nil, err
		}
		if err == nil {
			err = codec.Unpack(data, &request.Sources)
		}
		if err != nil {
			return nil, invalid(fmt.Errorf("the definitions cannot be read: %w", err))
		}
	}
	defer l.Queues.FollowLimits()
	return s.Catalog.Apply(ctx, request.Sources)
}

// Definitions returns a page of the definitions at a version, or one of them.
func (s *Service) Definitions(ctx context.Context, _ Principal, request *protocol.DefinitionsRequest) (*schemas.Page[schemas.Applied], error) {
	if err := s.Catalog.Refresh(ctx); err != nil {
		return nil, err
	}
	version := cmp.Or(request.Catalog, s.Catalog.Version())
	if request.Name == "" {
		return pageOf(s.Catalog.List(version), request.PageRequest, func(a schemas.Applied) string { return a.Name }), nil
	}
	definition := s.Catalog.Find(request.Name, version)
	if definition == nil {
		return nil, s.Catalog.Unknown(request.Name, version)
	}
	return &schemas.Page[schemas.Applied]{Items: []schemas.Applied{definition.Applied}}, nil
}
