package engine

import (
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
)

// askForPlace lets a run go on that waits for its key or a pause, if it may.
func (r *Ready) askForPlace(fold *reducer.Fold, at Moment, in Input) (err error) {
	if stand := stored.TicketOf(fold.Record).Stand; stand != stored.Queued && stand != stored.Returned {
		return nil
	}
	granted := true
	if at.Ask != nil {
		granted, err = at.Ask(fold.Machine, &fold.Key.Ticket, in.Arrival)
	}
	if granted {
		r.TakesKey = r.TakesKey || fold.Key.Digest != 0
		fold.Apply(at.Now, reducer.Grant{Phase: fold.Key.Phase})
	}
	return err
}

// reload undoes a step's changes to a run's record.
func (r *Run) reload() error {
	r.Record = new(stored.Record)
	return codec.Unpack(r.packed, r.Record)
}
