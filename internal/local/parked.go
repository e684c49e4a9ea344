package local

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// horizon is how soon a timer must be due to be worth waiting for.
const horizon = time.Minute

// parked reports whether the run waits only for what this process cannot supply.
func (r *Run) parked(ctx context.Context, run *schemas.Run, supply *Supply) bool {
	if !r.looksParked(run) {
		return false
	}
	inChild := func(w schemas.Waiting) bool { return w.Run != run.ID }
	if run.Status == schemas.StatusWaiting && !slices.ContainsFunc(run.Waiting, inChild) {
		return true
	}
	// A tree is not read at one instant, and what it waits for leaves out a start or a result that is
	// on its way between a parent and a child. It is at rest if two readings agree and find none.
	before, err := r.countEvents(ctx, run.ID, false)
	if err != nil {
		return false
	}
	again, err := r.Client.Show(ctx, run.ID)
	if err != nil || !r.looksParked(again) || supply.has(again) || again.Updated != run.Updated {
		return false
	}
	after, err := r.countEvents(ctx, run.ID, false)
	return err == nil && after == before
}

func (r *Run) looksParked(run *schemas.Run) bool {
	served := func(w schemas.Waiting) bool { return w.From == schemas.FromAgent && r.job.Handlers[w.Agent] != nil }
	timerSoon := run.Due != 0 && time.Until(run.Due.Std()) <= horizon
	return len(run.Waiting) > 0 && !timerSoon && !slices.ContainsFunc(run.Waiting, served)
}

var errMoving = errors.New("the run is not at rest")

// countEvents counts over a run and the children that it waits for or has cancelled. It fails if one
// of them calls an agent that is served here, is yet to hear of its start or its cancellation, or has
// a result that its parent lacks.
func (r *Run) countEvents(ctx context.Context, id string, cancelled bool) (int, error) {
	count, heard := 0, !cancelled
	calls := map[string]schemas.Event{} // the delegate or stopped event of each call without a result
	for e, err := range r.Client.History(ctx, id) {
		if err != nil {
			return 0, err
		}
		count++
		switch e.Type {
		case schemas.EventCompleted, schemas.EventFailed, schemas.EventCancelled:
			if cancelled {
				return count, nil
			}
			return 0, errMoving
		case schemas.EventCompensating:
			heard = true
		case schemas.EventStopped:
			heard, calls[e.Call] = true, e
		case schemas.EventDelegate:
			heard, calls[e.Call] = !cancelled || e.Undoes != "", e
		case schemas.EventWritten, schemas.EventDecided, schemas.EventRefused, schemas.EventErrored, schemas.EventRetrying:
			if calls[e.Call].Type != schemas.EventStopped {
				delete(calls, e.Call)
			}
		}
	}
	if !heard {
		return 0, errMoving
	}
	for _, call := range calls {
		stopped := call.Type == schemas.EventStopped
		if call.ChildRun != "" {
			n, err := r.countEvents(ctx, call.ChildRun, stopped)
			if err != nil {
				return 0, err
			}
			count += n
		} else if !stopped && r.job.Handlers[call.Agent] != nil {
			return 0, errMoving // Waiting is cut short in a very wide tree
		}
	}
	return count, nil
}
