package service

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/runs"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Retry takes a failed run on from where it failed.
func (s *Service) Retry(ctx context.Context, who Principal, request *protocol.RetryRequest) (schemas.Summary, error) {
	fields, err := reducer.Offers(request.Given)
	if err != nil {
		return schemas.Summary{}, invalid(err)
	}
	return s.send(ctx, who, request.Run, reducer.Retry{Fields: fields, Failed: request.Failed, Undo: request.Undo}, sizeOf(fields))
}

// Fork makes a new run from the last time that another parked in a state.
func (s *Service) Fork(ctx context.Context, who Principal, request *protocol.ForkRequest) (schemas.Summary, error) {
	fields, err := reducer.Offers(request.Given)
	if err = cmp.Or(invalid(err), checkRun(request.ID)); err != nil {
		return schemas.Summary{}, err
	}
	fork := reducer.Fork{Life: runs.NewLife(), Fields: fields}
	if fork.From, err = s.lastPark(ctx, who, request.Run, request.At); err == nil {
		err = s.copyValues(ctx, fork.From, stored.Tree{Root: request.ID, Life: fork.Life})
	}
	if err != nil {
		return schemas.Summary{}, err
	}
	return s.send(ctx, who, request.ID, fork, sizeOf(fields))
}

// lastPark returns the first revision of a run's last visit to a state that it parked in.
func (s *Service) lastPark(ctx context.Context, who Principal, run, state string) (park *stored.Record, err error) {
	newest, err := s.newest(ctx, who, run)
	if err != nil {
		return nil, err
	}
	var states []string
	for p, err := range s.parks(ctx, newest) {
		switch {
		case err != nil:
			return nil, err
		case p.first == nil:
		case p.state == state:
			park = p.first
		case len(states) < 100 && !slices.Contains(states, p.state):
			states = append(states, p.state)
		}
	}
	if park == nil {
		err = fmt.Errorf("run %s never parked in %q; it did in [%s]", run, codec.Cut(state, schemas.MaxNameLength), strings.Join(states, ", "))
	} else if err = reducer.CheckFork(park, newest.Record); err == nil {
		return park, nil
	}
	return nil, protocol.Errorf(schemas.CodeRefused, "%v", err)
}

// parking is where one revision of a run stood, with the first revision of that visit, whose state a migration may rename later.
// It is empty for a revision that is in no visit.
type parking struct {
	state string
	first *stored.Record
}

// parks yields a parking for each revision of a run, oldest first.
func (s *Service) parks(ctx context.Context, newest store.Revision) iter.Seq2[parking, error] {
	return func(yield func(parking, error) bool) {
		var first *stored.Record
		for revision, err := range s.Store.Revisions(ctx, newest.Record.ID, 0, newest.Seq) {
			var p parking
			// With no path, it is queued.
			if record := revision.Record; err == nil && record.Started == newest.Record.Started && record.Ending == "" && record.Path.Count > 0 {
				if first == nil || first.Path.Count != record.Path.Count {
					first = record
				}
				p = parking{record.State, first}
			}
			if !yield(p, err) {
				return
			}
		}
	}
}

// copyValues gives a new root its own copy of what a record refers to, and of what its thread remembered before
// its visit, so that either can be purged.
func (s *Service) copyValues(ctx context.Context, record *stored.Record, to stored.Tree) error {
	if existing, err := s.Store.Newest(ctx, to.Root); err != nil || existing.Record != nil {
		return err // the reducer says whether it is this fork
	}
	from := stored.TreeOf(record)
	from.Archived = true
	load := s.Store.Loader(ctx, from)
	err := reducer.Reach(record, func(id string, part int) ([]byte, error) {
		data, err := load(id, part)
		if err == nil {
			err = s.Store.Give(ctx, to, id, part, data)
		}
		return data, err
	})
	if err == nil {
		err = s.Store.CopyMemory(ctx, record, to, s.Catalog.MemoryNamespaces(ctx))
	}
	// A value that is missing passes for one that only looks like a blob, so the original must still be there.
	original, errOriginal := s.Store.Newest(ctx, record.ID)
	if errOriginal == nil && (original.Record == nil || original.Record.Started != record.Started) {
		errOriginal = protocol.Errorf(schemas.CodeRefused, "run %s has been purged meanwhile", record.ID)
		if l, err := s.Leader(); err == nil {
			l.Purges.Discard(to)
		}
	}
	return cmp.Or(errOriginal, err)
}

// Migrate moves a run to the newest definitions, or says why it cannot.
func (s *Service) Migrate(ctx context.Context, who Principal, request *schemas.MigrateRequest) (*schemas.Migration, error) {
	for old, name := range request.Map {
		if err := invalid(errors.Join(naming.Check("state name", old), naming.Check("state name", name))); err != nil {
			return nil, err
		}
	}
	revision, err := s.newest(ctx, who, request.Run)
	if err != nil {
		return nil, err
	}
	record := revision.Record
	to, err := s.Catalog.Pin(ctx, record.Machine)
	if err != nil {
		return nil, err
	}
	for old := range request.Map {
		if had, err := s.Catalog.HadState(ctx, record.Machine, old); !had {
			return nil, cmp.Or(err, invalid(fmt.Errorf("no revision of %s has a state %s", record.Machine, old)))
		}
	}
	result := &schemas.Migration{
		Run: record.ID, Machine: record.Machine, State: record.State, Outcome: schemas.MigrationCurrent,
		From: s.Catalog.Revision(record.Machine, record.Catalog), To: s.Catalog.Revision(record.Machine, to),
	}
	if differs, err := s.Catalog.Differs(ctx, record.Machine, cmp.Or(record.Catalog, to), to); !differs {
		return result, err
	}
	message := reducer.Migrate{Catalog: to, Map: request.Map, Reason: fmt.Sprintf("migrated from revision %d to %d", result.From, result.To)}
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

// try returns the verdict of a step that is not committed.
func (s *Service) try(ctx context.Context, revision store.Revision, m reducer.Message) error {
	ready, err := s.rehearse(ctx, revision, m)
	if err != nil {
		return err
	}
	return ready.Verdicts[0].Err(revision.Record.ID)
}

// rehearse takes a step that is not committed. It changes the revision's record.
func (s *Service) rehearse(ctx context.Context, revision store.Revision, m reducer.Message) (*engine.Ready, error) {
	run := engine.Loaded(revision.Record.ID, revision.Record, revision.Packed)
	meter := admission.Meter{Costly: s.Costly, Context: ctx, Machine: revision.Record.Machine}
	defer meter.Stop()
	return s.Engine(ctx).Step(&run, engine.Moment{Now: s.Clock.Now(), Spend: meter.Spend}, []engine.Input{{Message: m}})
}

// Purge hides an ended run with its tree at once, and has it erased. Or else it removes a thread's memory.
func (s *Service) Purge(ctx context.Context, who Principal, request *protocol.PurgeRequest) (none struct{}, _ error) {
	l, err := s.Leader()
	switch {
	case err != nil:
	case request.Run != "" && request.Thread != "":
		err = invalid(errors.New("give a run or a thread, not both"))
	case request.Thread != "":
		err = s.purgeThread(ctx, l, request.Thread)
	case request.Run != "" || !request.Wait:
		err = s.purgeRun(ctx, l, who, request.Run)
	}
	if err == nil && request.Wait {
		err = l.Purges.Wait(ctx)
	}
	return none, err
}

func (s *Service) purgeRun(ctx context.Context, l *Leader, who Principal, run string) error {
	found, err := s.send(ctx, who, run, reducer.Tick{}, 0)
	if err == nil && found.Status.Ended() {
		err = l.Purges.Clear(ctx, run)
	} else if err == nil {
		err = protocol.Errorf(schemas.CodeRefused, "run %s is still %s: cancel it first", run, found.Status)
	}
	if err == nil {
		_, err = s.send(ctx, who, run, reducer.Purge{Started: found.Started}, 0)
	}
	return err
}

func (s *Service) purgeThread(ctx context.Context, l *Leader, thread string) error {
	if err := l.Archiver.Sync(ctx); err != nil {
		return err
	}
	live, err := s.Store.Index.List(ctx, index.Query{Filter: schemas.Filter{Thread: thread, Live: true}}, true, nil, 1)
	if live != nil {
		status := live[0].Status
		if live[0].Held {
			status = "held"
		}
		err = protocol.Errorf(schemas.CodeRefused, "the thread's memory stays, since run %s is still %s: cancel it first", live[0].ID, status)
	}
	if err != nil {
		return err
	}
	return s.Store.ForgetThread(ctx, thread, s.Catalog.MemoryNamespaces(ctx))
}
