package reducer

import (
	"errors"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

var errOtherBasis = errors.New("the run has changed since it was shown, or no longer asks this")

// Basis is a digest of all that a person judges by: the visit, the values, and what else a label can read. It leaves
// out the calls' questions, since those never change, and an answer to one must not spoil that to another.
func Basis(r *stored.Record) string {
	parts := []any{r.Life, r.Started, r.Catalog, r.Path.Count, r.Input, r.Output, r.Data, r.Error}
	for _, name := range sortedKeys(r.Context) {
		parts = append(parts, name, r.Context[name])
	}
	return digest(codec.Pack(parts))
}

// Cutoff brings a time, or 0, forward to when the run may stop waiting for an answer: to itself, or to a child or beneath that.
func (r *Run) Cutoff(child string, cutoff schemas.Time) schemas.Time {
	if r.live() {
		cutoff = earliest(cutoff, earliest(r.nextTimedEdge(), r.Deadline))
	}
	for i := range r.Calls {
		if c := &r.Calls[i]; child != "" && c.Child && c.N != 0 && r.childID(c) == child {
			cutoff = earliest(cutoff, c.Due)
		}
	}
	return cutoff
}
