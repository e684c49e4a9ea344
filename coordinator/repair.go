package coordinator

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/schemas"
)

func (l *leader) retry(r *call) {
	var request schemas.RetryRequest
	if !r.decode(&request) {
		return
	}
	fields, err := reducer.Offers(request.Given)
	if err != nil {
		r.fail(invalid(err))
		return
	}
	l.command(r, request.Run, letter{message: reducer.Retry{Fields: fields, Failed: request.Failed}, first: true}, r.summarise)
}

func (l *leader) fork(ctx context.Context, r *call) {
	var request schemas.ForkRequest
	if !r.decode(&request) {
		return
	}
	fields, err := reducer.Offers(request.Given)
	if err = invalid(errors.Join(err, schemas.CheckName("run id", request.ID))); err != nil {
		r.fail(err)
		return
	}
	from, err := l.lastPark(ctx, request.Run, request.At)
	if err == nil {
		err = l.copyValues(ctx, from, request.ID)
	}
	if err != nil {
		r.fail(err)
		return
	}
	l.command(r, request.ID, letter{message: reducer.Fork{From: from, Life: newLife(), Fields: fields}}, r.summarise)
}

// lastPark returns the first revision of a run's last visit to a state that it parked in.
func (l *leader) lastPark(ctx context.Context, run, state string) (park *schemas.Record, err error) {
	newest, err := l.newest(ctx, run)
	if err != nil {
		return nil, err
	}
	var states []string
	for revision, err := range l.store.Revisions(ctx, run, 0, newest.Seq) {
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
	return nil, &schemas.APIError{Code: schemas.CodeRefused, Message: err.Error()}
}

// copyValues gives a new root its own copy of what a record refers to, so that either can be purged.
func (l *leader) copyValues(ctx context.Context, record *schemas.Record, root string) error {
	if existing, err := l.store.Newest(ctx, root); err != nil || existing.Record != nil {
		return err // the reducer says whether it is this fork
	}
	load := l.store.Loader(ctx, record.Root())
	return reducer.Reach(record, func(id string, part int) ([]byte, error) {
		data, err := load(id, part)
		if err == nil {
			err = l.store.Upload(ctx, root, id, part, data)
		}
		return data, err
	})
}

func (l *leader) migrate(ctx context.Context, request *schemas.MigrateRequest) (*schemas.Migration, error) {
	revision, err := l.newest(ctx, request.Run)
	if err != nil {
		return nil, err
	}
	record := revision.Record
	old, errOld := l.environment(ctx, record)
	to, errNew := l.environment(l.ctx, &schemas.Record{ID: record.ID, Machine: record.Machine, Outer: record.Outer, Parent: record.Parent})
	if err := errors.Join(errOld, errNew); err != nil {
		return nil, err
	}
	result := &schemas.Migration{
		Run: record.ID, Machine: record.Machine, State: record.State, From: old.revision, To: to.revision, Outcome: schemas.MigrationCurrent,
	}
	if differs, err := l.catalog.Differs(ctx, record.Machine, old.catalog, to.catalog); !differs {
		return result, err
	}
	// With every callee compiled, looking one up cannot fail behind the actor's back.
	for _, name := range to.Machine.Callees() {
		if to.Lookup(name); to.fault != nil {
			return nil, to.fault
		}
	}
	message := reducer.Migrate{To: to.Env, Catalog: to.catalog, Reason: fmt.Sprintf("migrated from revision %d to %d", result.From, result.To)}
	var refusal error
	if request.DryRun {
		trial := reducer.Open(old.Env, record)
		refusal = trial.Apply(l.clock.now(), message)
		_, err = trial.Close()
	} else {
		refusal, err = l.await(ctx, record.ID, letter{message: message, first: true})
	}
	if result.Outcome = schemas.MigrationMoved; refusal != nil {
		result.Outcome, result.Reason = schemas.MigrationStuck, refusal.Error()
	}
	return result, err
}

// await posts a letter, and returns its refusal once it has been dealt with.
func (l *leader) await(ctx context.Context, run string, item letter) (refusal, err error) {
	done := make(chan error, 1)
	item.done = func(_ *actor, refusal error) { done <- refusal }
	l.post(run, item)
	select {
	case refusal = <-done:
		return refusal, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
