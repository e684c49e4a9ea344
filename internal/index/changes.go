package index

import (
	"maps"
)

// Changes has the sequences at which the index has last seen each part of a live run change. The others count as
// having changed in every part with their last revision.
type Changes struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // it is read by reflection

	// Live is when it was started, or retried. Rest is for all else that a filter reads.
	Live, Status, State, Rest uint64
}

func (s Stand) live() bool { return !s.Status.Ended() || s.Held }

func (r *Run) changes() Changes {
	if r.Changes != nil {
		return *r.Changes
	}
	return Changes{Live: r.Seq, Status: r.Seq, State: r.Seq, Rest: r.Seq}
}

// noteChanges compares a run with its row, which is nil if it has none.
func (r *Run) noteChanges(old *Run) {
	if old == nil || !old.live() || !r.live() {
		return
	}
	c := old.changes()
	failedAgain := r.Status.Ended() && r.Updated != old.Updated
	if r.Status != old.Status || failedAgain {
		c.Status = r.Seq
	}
	if r.State != old.State {
		c.State = r.Seq
	}
	if r.Asking != old.Asking || r.Uncompensated != old.Uncompensated || r.Held != old.Held || failedAgain ||
		!maps.Equal(r.Indexed, old.Indexed) || r.failure() != old.failure() {
		c.Rest = r.Seq
	}
	r.Changes = &c
}

// passedThen reports whether a run that passes a query has done so ever since [schemas.Filter.AsOf].
func (q *Query) passedThen(r *Run) bool {
	c := r.changes()
	unchanged := func(matters bool, seq uint64) bool { return !matters || seq <= q.AsOf }
	return q.AsOf == 0 || r.born <= q.AsOf && unchanged(q.Live, c.Live) && unchanged(q.Status != "", c.Status) && unchanged(q.State != "", c.State) &&
		unchanged(q.Asking || q.Uncompensated || q.Held || q.Error != "" || len(q.Fields) > 0, c.Rest)
}
