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
	if run.Status == schemas.StatusWaiting {
		return true
	}
	// It calls an agent that is not served here, so it counts as running, just as it would with a
	// start or a result on its way between a parent and a child. Rule that out.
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

var errMoving = errors.New("a message is on its way between a parent and a child")

// countEvents counts over a run and the children that it waits for or has cancelled. It fails if one
// of them is yet to hear of its start or its cancellation, or has a result that its parent lacks.
func (r *Run) countEvents(ctx context.Context, id string, cancelled bool) (int, error) {
	count, heard := 0, !cancelled
	children, stopped := map[string]string{}, map[string]bool{} // by the call's token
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
			heard, stopped[e.Call], children[e.Call] = true, true, e.ChildRun
		case schemas.EventDelegate:
			heard, children[e.Call] = !cancelled || e.Undoes != "", e.ChildRun
		case schemas.EventWritten, schemas.EventErrored, schemas.EventRetrying:
			if !stopped[e.Call] {
				delete(children, e.Call)
			}
		}
	}
	if !heard {
		return 0, errMoving
	}
	for call, child := range children {
		if child == "" {
			continue
		}
		n, err := r.countEvents(ctx, child, stopped[call])
		if err != nil {
			return 0, err
		}
		count += n
	}
	return count, nil
}
