package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/schemas"
)

// Retry takes a failed run on from where it failed.
func (s *Service) Retry(ctx context.Context, who Principal, request *schemas.RetryRequest) (schemas.Summary, error) {
	fields, err := reducer.Offers(request.Given)
	if err != nil {
		return schemas.Summary{}, invalid(err)
	}
	return s.send(ctx, who, request.Run, reducer.Retry{Fields: fields, Failed: request.Failed}, sizeOf(fields))
}

// Fork makes a new run from the last time that another parked in a state.
func (s *Service) Fork(ctx context.Context, who Principal, request *schemas.ForkRequest) (schemas.Summary, error) {
	fields, err := reducer.Offers(request.Given)
	if err = cmp.Or(invalid(err), checkRun(request.ID)); err != nil {
		return schemas.Summary{}, err
	}
	from, err := s.lastPark(ctx, who, request.Run, request.At)
	if err == nil {
		err = s.copyValues(ctx, from, request.ID)
	}
	if err != nil {
		return schemas.Summary{}, err
	}
	return s.send(ctx, who, request.ID, reducer.Fork{From: from, Fields: fields}, sizeOf(fields))
}

// lastPark returns the first revision of a run's last visit to a state that it parked in.
func (s *Service) lastPark(ctx context.Context, who Principal, run, state string) (park *schemas.Record, err error) {
	newest, err := s.newest(ctx, who, run)
	if err != nil {
		return nil, err
	}
	var states []string
	for revision, err := range s.Store.Revisions(ctx, run, 0, newest.Seq) {
		if err != nil {
			return nil, err
		}
		record := revision.Record
		if record.Started != newest.Record.Started || record.Ending != "" {
			continue
		}
		if record.State == state && (park == nil || park.Path.Count != record.Path.Count) {
			park = record
		} else if len(states) < 100 && !slices.Contains(states, record.State) {
			states = append(states, record.State)
		}
	}
	if park == nil {
		err = fmt.Errorf("run %s never parked in %q; it did in [%s]", run, schemas.Cut(state, schemas.MaxNameLength), strings.Join(states, ", "))
	} else if err = reducer.CheckFork(park, newest.Record); err == nil {
		return park, nil
	}
	return nil, schemas.Errorf(schemas.CodeRefused, "%v", err)
}

// copyValues gives a new root its own copy of what a record refers to, so that either can be purged.
func (s *Service) copyValues(ctx context.Context, record *schemas.Record, root string) error {
	if existing, err := s.Store.Newest(ctx, root); err != nil || existing.Record != nil {
		return err // the reducer says whether it is this fork
	}
	load := s.Store.Loader(ctx, record.Root())
	return reducer.Reach(record, func(id string, part int) ([]byte, error) {
		data, err := load(id, part)
		if err == nil {
			err = s.Store.Upload(ctx, root, id, part, data)
		}
		return data, err
	})
}

// Migrate moves a run to the newest definitions, or says why it cannot.
func (s *Service) Migrate(ctx context.Context, who Principal, request *schemas.MigrateRequest) (*schemas.Migration, error) {
	revision, err := s.newest(ctx, who, request.Run)
	if err != nil {
		return nil, err
	}
	record := revision.Record
	to, err := s.Catalog.Pin(ctx, record.Machine)
	if err != nil {
		return nil, err
	}
	result := &schemas.Migration{
		Run: record.ID, Machine: record.Machine, State: record.State, Outcome: schemas.MigrationCurrent,
		From: s.Catalog.Revision(record.Machine, record.Catalog), To: s.Catalog.Revision(record.Machine, to),
	}
	if differs, err := s.Catalog.Differs(ctx, record.Machine, cmp.Or(record.Catalog, to), to); !differs {
		return result, err
	}
	message := reducer.Migrate{Catalog: to, Reason: fmt.Sprintf("migrated from revision %d to %d", result.From, result.To)}
	if request.DryRun {
		err = s.try(ctx, revision, message)
	} else {
		_, err = s.send(ctx, who, record.ID, message, 0)
	}
	result.Outcome = schemas.MigrationMoved
	if schemas.CodeOf(err) == schemas.CodeRefused {
		result.Outcome, result.Reason, err = schemas.MigrationStuck, err.Error(), nil
	}
	return result, err
}

// try takes a step that is not committed.
func (s *Service) try(ctx context.Context, revision store.Revision, m reducer.Message) error {
	run := engine.Loaded(revision.Record.ID, revision.Record, revision.Packed)
	ready, err := s.Engine(ctx).Step(&run, engine.Moment{Now: s.Clock.Now()}, []engine.Input{{Message: m}})
	if err != nil {
		return err
	}
	return ready.Verdicts[0].Err(run.ID)
}

// Purge removes an ended run with its tree.
func (s *Service) Purge(ctx context.Context, who Principal, request *schemas.RunRequest) (struct{}, error) {
	l, err := s.Leader()
	if err == nil {
		_, err = s.send(ctx, who, request.Run, reducer.Purge{}, 0)
	}
	if err != nil {
		return struct{}{}, err
	}
	select {
	case <-l.Purges.Start(request.Run):
		return struct{}{}, nil
	case <-ctx.Done():
		return struct{}{}, errors.New("the purge goes on")
	}
}
