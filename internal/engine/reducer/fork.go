package reducer

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Fork makes a run from an earlier revision of another. It has no part in the other's calls, children,
// spending, undos or thread. The values that [Reach] finds must be under the new run's id first.
type Fork struct {
	// From is the first revision of a visit.
	From   *stored.Record
	Life   string
	Fields map[string]Offer
}

// CheckFork refuses a fork from a revision whose steps the run has since undone.
func CheckFork(from, newest *stored.Record) error {
	if from.Undos.Count > 0 && HasUndone(newest) {
		return fmt.Errorf("run %s has undone steps that came before %s: fork at or before the first state with a compensate", from.ID, from.State)
	}
	return nil
}

// HasUndone reports whether a run has undone any steps that it had, or is about to.
func HasUndone(r *stored.Record) bool {
	return r.Undone > 0 || r.Ending != "" && r.Ending != schemas.StatusCompleted && r.Fate != stored.FateHold && r.Fate != stored.FateLeave
}

func (m Fork) apply(r *Fold) Verdict {
	changes, err := r.overrides(m.Fields)
	if err != nil {
		return Refuse(err)
	}
	origin, blobs, err := r.origin(fmt.Sprint("fork of ", m.From.ID, " at ", m.From.State), schemas.Value{}, changes)
	if err != nil {
		return Refuse(err)
	}
	if r.exists() {
		if !slices.Equal(origin, r.Origin) || !r.sameBlobs(blobs) {
			return Refuse(fmt.Errorf("run %s exists already: choose another id", r.ID))
		}
		return Verdict{}
	}
	var from stored.Record // a copy, since the message may be applied again
	if err := codec.Unpack(codec.Pack(m.From), &from); err != nil {
		return Refuse(err)
	}
	if err := r.wouldIgnore(&from, changes, from.V > 1); err != nil {
		return Refuse(err)
	}
	r.create(nil, from.State)
	r.Origin, r.OriginBlobs, r.Input, r.Output, r.Data, r.Error = origin, blobs, from.Input, from.Output, from.Data, from.Error
	r.PrivateOutput, r.ForkOf = from.PrivateOutput, &stored.Original{Run: from.ID, Started: from.Started}
	r.State, r.Path, r.Visits, r.Context, r.Writers = from.State, from.Path, from.Visits, from.Context, from.Writers
	r.Indexed, r.Around = from.Indexed, from.Around
	// A revision that began the visit in format 1 does not say what onEnter has changed.
	r.Visit = stored.Visit{Entered: r.now, Entering: from.V > 1}
	for name, v := range from.Visit.Before {
		r.restore(name, v)
	}
	r.resetVisits()
	r.repair(fmt.Sprintf("forked from run %s at %s", from.ID, from.State), changes)
	r.Visit.Changed = r.pinned
	if !r.Visit.Entering {
		if _, err := r.derive(r.state().OnEnter, r.pinned); err != nil {
			r.raise(asError(schemas.KindExpression, err))
		}
	}
	return Verdict{}
}

// Reach loads every stored part that a fork of a record could need.
func Reach(record *stored.Record, load refs.Loader) error {
	values := []*schemas.Value{&record.Input, record.Output, record.Data, {Log: &record.Path}}
	for _, fields := range []map[string]schemas.Value{record.Context, record.Around, record.Visit.Before} {
		for _, v := range fields {
			values = append(values, &v)
		}
	}
	for _, v := range values {
		if v == nil {
			continue
		}
		plain, err := refs.Load(*v, load)
		if err == nil {
			err = reachBlobs(plain, load)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// reachBlobs passes over what only looks like a blob.
func reachBlobs(plain any, load refs.Loader) (err error) {
	if blob, isBlob := schemas.BlobOf(plain); isBlob {
		for ref, i := refs.OfBlob(blob).Ref, 0; i < refs.Parts(*ref) && err == nil; i++ {
			_, err = refs.Part(*ref, load, i)
		}
		if errors.Is(err, schemas.ErrNoValue) {
			return nil
		}
		return err
	}
	items, _ := plain.([]any)
	if entries, isMap := plain.(map[string]any); isMap {
		items = slices.Collect(maps.Values(entries))
	}
	for i := 0; i < len(items) && err == nil; i++ {
		err = reachBlobs(items[i], load)
	}
	return err
}
