package service

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// An inspection reads at most so many of each.
const inspectedFailures, inspectedForks, inspectedRevisions = 20, 20, 500

// Inspect says what has failed in a run and how it can be repaired, at a cost that does not grow with the run.
func (s *Service) Inspect(ctx context.Context, who Principal, request *protocol.InspectRequest) (*protocol.Inspection, error) {
	if who.outsider() {
		return nil, protocol.Errorf(schemas.CodeRefused, "a submitter inspects no run")
	}
	newest, err := s.newest(ctx, who, request.Run)
	if err != nil {
		return nil, err
	}
	record, env := newest.Record, s.Engine(ctx).Env
	meter := admission.Meter{Costly: s.Costly, Context: ctx, Machine: record.Machine}
	defer meter.Stop()
	env.Spend = meter.Spend
	run, err := reducer.Read(env, record)
	if err != nil {
		return nil, err
	}
	in := &protocol.Inspection{Submitter: run.RootSubmitter(), Key: run.KeyText(), Barred: run.Barred(), Failed: record.Failures.Count}
	in.Lent = stored.TicketOf(record).Stand == stored.Lent
	meter.Stop() // what follows only waits for the store
	if in.Failures, err = s.failures(ctx, record, request.Cursor); err != nil {
		return nil, err
	}
	if err := s.findParks(ctx, in, newest, run.Definition(), request.Repair); err != nil {
		return nil, err
	}
	if request.Repair && record.Parent != nil && !record.Status.Ended() {
		if in.Parent, err = s.afterCancel(ctx, record); err != nil {
			return nil, err
		}
	}
	return in, s.findKin(ctx, in, record)
}

// failures reads a record's from the newest. A cursor is a chunk of their log, so a late page costs what the first does.
func (s *Service) failures(ctx context.Context, record *stored.Record, cursor string) (page schemas.Page[protocol.Failure], _ error) {
	tree, log := stored.TreeOf(record), record.Failures
	tree.Archived = true
	if cursor != "" {
		log = schemas.Log{Prev: new(schemas.Ref)}
		if _, err := fmt.Sscanf(cursor, "%d.%s", &log.Prev.Size, &log.Prev.ID); err != nil || log.Prev.Size > schemas.PartBytes {
			return page, errCursor
		}
	}
	for {
		for i, packed := range slices.Backward(log.Tail) {
			f := protocol.Failure{Retried: log.Count-len(log.Tail)+i < record.FailuresRetried}
			if err := codec.Unpack(packed, &f.Event); err != nil {
				return page, errCursor
			}
			f.Event = withValues(f.Event)
			page.Items = append(page.Items, f)
		}
		earlier := log.Prev
		if earlier == nil {
			return page, nil
		} else if len(page.Items) >= inspectedFailures {
			page.Next = fmt.Sprint(earlier.Size, ".", earlier.ID)
			return page, nil
		}
		log = schemas.Log{}
		if err := refs.Unpack(*earlier, s.Store.Loader(ctx, tree), &log); errors.Is(err, schemas.ErrNoValue) || err == nil && len(log.Tail) == 0 {
			return page, errCursor
		} else if err != nil {
			return page, err
		}
	}
}

// findParks lists the states that a fork may begin in, or unless all are wanted, enough to tell whether there is one.
func (s *Service) findParks(ctx context.Context, in *protocol.Inspection, newest store.Revision, m *compiled.Machine, all bool) error {
	refusals, read := map[string]error{}, 0
	var states []string
	for p, err := range s.parks(ctx, newest) {
		if err != nil {
			return err
		}
		if _, known := refusals[p.state]; !known && p.first != nil {
			states = append(states, p.state)
		}
		if p.first != nil {
			refusals[p.state] = reducer.CheckFork(p.first, newest.Record)
		}
		if read++; read == inspectedRevisions || !all && states != nil && !reducer.HasUndone(newest.Record) {
			in.Unsure = true
			break
		}
	}
	if in.Unsure && all { // those that it may have come to later
		for _, state := range m.States {
			if _, known := refusals[state.Name]; !known && state.Kind != compiled.Terminal {
				states = append(states, state.Name)
			}
		}
	}
	in.ForkAt = slices.DeleteFunc(slices.Clone(states), func(state string) bool { return refusals[state] != nil })
	if len(states) == 0 && !in.Unsure {
		in.Barred["fork"] = fmt.Sprintf("run %s has not parked in any state", newest.Record.ID)
	} else if len(in.ForkAt) == 0 && !in.Unsure {
		in.Barred["fork"] = refusals[states[0]].Error()
	}
	return nil
}

// afterCancel has a child's parent take a step that is not committed. It returns nil if that no longer waits for the child.
func (s *Service) afterCancel(ctx context.Context, child *stored.Record) (*protocol.Sequel, error) {
	parent, err := s.Store.Newest(ctx, child.Parent.Run)
	if err != nil || parent.Record == nil || reducer.OpenCall(parent.Record, child.Parent.Token) == nil {
		return nil, err
	}
	cancelled := *child
	cancelled.Status = schemas.StatusCancelled
	ready, err := s.rehearse(ctx, parent, reducer.ReportOf(&cancelled))
	if err != nil {
		return nil, err
	}
	sequel := &protocol.Sequel{Ends: ready.Record.Ending, Holds: ready.Record.Fate == stored.FateHold}
	for _, e := range ready.Events {
		sequel.Retries = sequel.Retries || e.Type == schemas.EventRetrying
		if e.Type == schemas.EventEntered {
			sequel.Enters = e.State
		}
	}
	return sequel, nil
}

// findKin finds a run's original and its forks. The index may lack a fork of the last two seconds.
func (s *Service) findKin(ctx context.Context, in *protocol.Inspection, record *stored.Record) error {
	if of := record.ForkOf; of != nil {
		original, err := s.Newest(ctx, of.Run)
		if err != nil {
			return err
		} else if original.Record != nil && original.Record.Started == of.Started {
			in.Original = of.Run
		}
	}
	rows, err := s.Store.Index.Forks(ctx, stored.Original{Run: record.ID, Started: record.Started}, inspectedForks+1)
	for _, row := range rows[:min(len(rows), inspectedForks)] {
		in.Forks = append(in.Forks, schemas.Summary{ID: row.ID, Machine: row.Machine, Status: row.Status, State: row.State, Started: row.Started})
	}
	in.MoreForks = len(rows) > inspectedForks
	return err
}
