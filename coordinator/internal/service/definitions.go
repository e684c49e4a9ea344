package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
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
	plan, err := s.Catalog.Offer(ctx, request)
	return s.follow(ctx, l, plan, request.DryRun, err)
}

// Definitions returns a page of the definitions at a version, or one of them.
func (s *Service) Definitions(ctx context.Context, _ Principal, request *protocol.DefinitionsRequest) (*schemas.Page[schemas.Applied], error) {
	if err := s.Catalog.Refresh(ctx); err != nil {
		return nil, err
	}
	version := cmp.Or(request.Catalog, s.Catalog.Version())
	if request.Name == "" {
		all := s.Catalog.List(version)
		for i := range all {
			if all[i].Machine {
				all[i].Indexed = s.indexedFields(ctx, all[i].Name, version)
			}
		}
		return pageOf(all, request.PageRequest, func(a schemas.Applied) string { return a.Name }), nil
	}
	definition := s.Catalog.Find(request.Name, version)
	if definition == nil {
		return nil, s.Catalog.Unknown(request.Name, version)
	}
	return &schemas.Page[schemas.Applied]{Items: []schemas.Applied{s.Catalog.Describe(definition)}}, nil
}

// indexedFields has none for a machine that cannot be read, which must not hide the others.
func (s *Service) indexedFields(ctx context.Context, name string, version uint64) (names []string) {
	if callee, err := s.Catalog.Callee(ctx, name, version); err == nil && callee.Machine != nil {
		for _, f := range callee.Machine.Fields {
			if f.Index {
				names = append(names, f.Name)
			}
		}
	}
	return names
}

// Rollback makes an earlier revision of a name the newest.
func (s *Service) Rollback(ctx context.Context, _ Principal, request *protocol.RollbackRequest) ([]schemas.Applied, error) {
	l, err := s.Leader()
	if err = cmp.Or(err, invalid(naming.CheckCallee("name", request.Name))); err != nil {
		return nil, err
	}
	plan, err := s.Catalog.Rollback(ctx, request)
	return s.follow(ctx, l, plan, request.DryRun, err)
}

// follow makes a change of the catalog hold at once or, after a dry run, finds the runs that it would strand.
func (s *Service) follow(ctx context.Context, l *Leader, plan *catalog.Plan, dryRun bool, err error) ([]schemas.Applied, error) {
	l.Queues.FollowLimits()
	_ = l.Admission.Keys.Follow() // else within a second
	l.Queues.AnnounceEntries(false)
	if err == nil && dryRun {
		err = s.findStranded(ctx, plan)
	}
	if err != nil {
		return nil, err
	}
	return plan.Applied, nil
}

// Remove makes names stand for nothing, unless a machine or a live run needs one.
func (s *Service) Remove(ctx context.Context, _ Principal, request *protocol.RemoveRequest) ([]schemas.Applied, error) {
	l, err := s.Leader()
	if len(request.Names) == 0 {
		err = invalid(errors.New("name what is to be removed"))
	}
	for _, name := range request.Names {
		err = cmp.Or(err, invalid(naming.CheckCallee("name", name)))
	}
	if err != nil {
		return nil, err
	}
	// A run that starts after this look keeps the definitions that it has, as any run does.
	pins, err := s.pins(ctx, func(string) bool { return true })
	if err != nil {
		return nil, err
	}
	plan, err := s.Catalog.Remove(ctx, request, pins.checkUnneeded)
	applied, err := s.follow(ctx, l, plan, false, err)
	for _, a := range applied {
		if !request.DryRun { // else whatever is next applied under the name would be paused
			err = cmp.Or(err, s.Pauses.Set(ctx, a.Name, false))
		}
	}
	return applied, err
}

// Revisions returns a page of a name's revisions, or of the newest of every name, with their live runs.
func (s *Service) Revisions(ctx context.Context, _ Principal, request *protocol.RevisionsRequest) (*schemas.Page[schemas.Applied], error) {
	if err := cmp.Or(s.Catalog.Refresh(ctx), s.Pauses.Refresh(ctx)); err != nil {
		return nil, err
	}
	list := s.newestRevisions
	if request.Name != "" {
		list = func(ctx context.Context) ([]schemas.Applied, error) { return s.revisionsOf(ctx, request.Name) }
	}
	all, err := list(ctx)
	for i := range all {
		all[i].Paused = s.Pauses.Has(all[i].Name)
	}
	return pageOf(all, request.PageRequest, func(a schemas.Applied) string { return fmt.Sprintf("%s %010d", a.Name, a.Revision) }), err
}

// newestRevisions counts the live runs of a name on any revision.
func (s *Service) newestRevisions(ctx context.Context) ([]schemas.Applied, error) {
	q, err := s.query(ctx, schemas.Filter{Live: true})
	if err != nil {
		return nil, err
	}
	counts, err := s.Store.Index.Census(ctx, q)
	live := map[string]int{}
	for _, count := range counts {
		live[count.Machine] += count.Runs
	}
	all := s.Catalog.List(s.Catalog.Version())
	for i := range all {
		all[i].Newest, all[i].Live = true, live[all[i].Name]
	}
	return all, err
}

func (s *Service) revisionsOf(ctx context.Context, name string) ([]schemas.Applied, error) {
	if err := invalid(naming.CheckCallee("name", name)); err != nil {
		return nil, err
	}
	if err := s.Catalog.CheckKnown(ctx, name); err != nil {
		return nil, err
	}
	if _, err := s.query(ctx, schemas.Filter{Live: true}); err != nil {
		return nil, err
	}
	pins, err := s.Store.Index.LiveByCatalog(ctx, name)
	err = cmp.Or(err, s.Catalog.Refresh(ctx))
	live := map[int]int{}
	for version, runs := range pins {
		live[s.Catalog.Revision(name, version)] += runs
	}
	all := s.Catalog.Revisions(name)
	for i := range all {
		all[i].Live = live[all[i].Revision]
	}
	return all, err
}
