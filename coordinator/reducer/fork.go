package reducer

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/schemas"
)

// Fork makes a run from an earlier revision of another. It has no part in the other's calls, children,
// spending or saga. The values that [Reach] finds must be under the new run's id first.
type Fork struct {
	From   *schemas.Record
	Fields map[string]Offer
}

// CheckFork refuses a fork from a revision whose steps the run has since undone.
func CheckFork(from, newest *schemas.Record) error {
	if from.Saga.Count > 0 && newest.Ending != "" && newest.Ending != schemas.StatusCompleted {
		return fmt.Errorf("run %s has undone steps that came before %s: fork at or before the first state with a compensate", from.ID, from.State)
	}
	return nil
}

func (m Fork) apply(r *Revision) error {
	changes, err := r.overrides(m.Fields)
	if err != nil {
		return err
	}
	origin, blobs, err := r.origin(fmt.Sprint("fork of ", m.From.ID, " at ", m.From.State), schemas.Value{}, changes)
	if err != nil {
		return err
	}
	if r.exists() {
		if !slices.Equal(origin, r.Origin) || !r.sameBlobs(blobs) {
			return fmt.Errorf("run %s exists already: choose another id", r.ID)
		}
		return nil
	}
	var from schemas.Record // a copy, since the message may be applied again
	if err := schemas.Unpack(schemas.Pack(m.From), &from); err != nil {
		return err
	}
	r.create(nil, from.State)
	r.Origin, r.OriginBlobs, r.Input, r.Output, r.Data, r.Error = origin, blobs, from.Input, from.Output, from.Data, from.Error
	r.State, r.Visit, r.Path, r.Visits, r.Context, r.Writers = from.State, from.Visit, from.Path, from.Visits, from.Context, from.Writers
	r.Thread, r.Visit.Halted, r.Visit.Redo = from.Thread, schemas.Log{}, schemas.Log{}
	if r.Visit.Halt == nil {
		r.Visit.Halt = &schemas.Halt{Step: r.Visit.Step, Leaving: r.Visit.Leaving}
	}
	if err := r.takeUp(fmt.Sprintf("forked from run %s at %s", from.ID, from.State), changes); err != nil {
		r.fail(asError(schemas.KindFailed, err))
	}
	return nil
}

// Reach loads every stored part that a fork of a record could need.
func Reach(record *schemas.Record, load schemas.Loader) error {
	visit := &record.Visit
	values := []*schemas.Value{&record.Input, record.Output, record.Data, visit.Input, visit.With}
	for _, log := range []*schemas.Log{&record.Path, &visit.AllItems, &visit.Results} {
		values = append(values, &schemas.Value{Log: log})
	}
	for _, v := range record.Context {
		values = append(values, &v)
	}
	for _, v := range values {
		if v == nil {
			continue
		}
		plain, err := v.Load(load)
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
func reachBlobs(plain any, load schemas.Loader) (err error) {
	if blob, isBlob := schemas.BlobOf(plain); isBlob {
		for ref, i := blob.Value().Ref, 0; i < ref.Parts() && err == nil; i++ {
			_, err = ref.Part(load, i)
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
