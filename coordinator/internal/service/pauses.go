package service

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// Pause has an agent given no more calls, or a machine's new runs queued. It returns once that is on disk.
func (s *Service) Pause(ctx context.Context, _ Principal, request *protocol.PauseRequest) (struct{}, error) {
	return struct{}{}, s.setPause(ctx, request.Name, true)
}

// Resume ends a pause, if there is one.
func (s *Service) Resume(ctx context.Context, _ Principal, request *protocol.PauseRequest) (struct{}, error) {
	return struct{}{}, s.setPause(ctx, request.Name, false)
}

func (s *Service) setPause(ctx context.Context, name string, pause bool) error {
	l, err := s.Leader()
	if err != nil {
		return err
	}
	if err := invalid(naming.CheckCallee("name", name)); err != nil {
		return err
	}
	if !s.Pauses.Has(name) && !slices.Contains(s.Catalog.Agents(ctx), name) {
		if _, err := s.Catalog.Pin(ctx, name); schemas.CodeOf(err) == schemas.CodeNotFound {
			return protocol.Errorf(schemas.CodeNotFound, "%s", strings.Replace(err.Error(), "no machine", "no agent or machine", 1))
		} else if err != nil {
			return err
		}
	}
	if err := s.Pauses.Set(ctx, name, pause); err != nil {
		return err
	}
	if d := s.Catalog.Find(name, s.Catalog.Version()); d == nil || !d.Machine {
		err = l.Queues.Follow(name)
	}
	return errors.Join(err, l.Admission.Keys.Follow())
}
