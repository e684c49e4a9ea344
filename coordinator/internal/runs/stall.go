package runs

import (
	"errors"
	"slices"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/streams"
)

// A run that waits for room, or for the index, keeps no mail whose sender will try again. Each try would take
// another of admission's tickets, until there were none for the runs that can move.

// setback logs a failure that will be tried again, and reports whether it has stalled the run.
func (a *actor) setback(err error) (stalled bool) {
	behind := errors.Is(err, store.ErrBehind) || errors.Is(err, admission.ErrUndecided)
	if !behind {
		a.parts.Term.Setbacks.Warn().Err(err).Str("run", a.run.ID).Msg("the store failed; trying again")
	}
	if !behind && !errors.Is(err, streams.ErrFull) {
		return false
	}
	for _, m := range a.runs.stall(a, err) {
		m.Stalled(err, true)
	}
	return true
}

// commitFailed hears of each try at a commit. That cannot be taken back, so its mail stays.
func (a *actor) commitFailed(mail []Mail, err error) {
	if !a.setback(err) {
		return
	}
	for _, m := range mail {
		if m.Stalled != nil {
			m.Stalled(err, false)
		}
	}
}

// stall notes why an actor must wait, or with nil, that it need not. It takes out the waiting mail that is to be dropped.
func (r *Runs) stall(a *actor, cause error) (dropped []Mail) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if cause != nil && a.stalled == nil {
		a.mail, dropped = sift(a.mail)
	}
	a.stalled = cause
	return dropped
}

// turnAway drops what it may of a step that has committed nothing, and returns the rest.
func turnAway(mail []Mail, cause error) []Mail {
	kept, dropped := sift(mail)
	for _, m := range dropped {
		m.Stalled(cause, true)
	}
	return kept
}

func sift(mail []Mail) (kept, dropped []Mail) {
	kept = slices.DeleteFunc(mail, func(m Mail) bool {
		if m.Stalled != nil {
			dropped = append(dropped, m)
		}
		return m.Stalled != nil
	})
	return kept, dropped
}
