// Package world drives runs through the real reducer with no server, goroutine or clock.
//
// It does what a coordinator does with one message, and no more. Summons and the posts between runs pile
// up in [World.Summons] and [World.Posts] until its user serves, delivers, repeats or drops them, and
// time passes only when its user says so. Records and summons are packed as they would be on the wire.
package world

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// World is some runs, and all that is on its way between them. It is not safe for concurrent use.
type World struct {
	// Now may be set at will. Timers fire only in [World.Wake] and [World.Wait].
	Now   schemas.Time
	Lease time.Duration
	// Summons are those that have been neither answered nor withdrawn, oldest first.
	Summons []*schemas.Summon
	// Posts are yet to be delivered, oldest first.
	Posts []reducer.Post
	// OnCommit, if set, sees each revision once its effects are in Summons and Posts.
	OnCommit func(*schemas.Record, reducer.Changes)
	// Loaded counts the bytes that have been read of stored values.
	Loaded int64

	catalogs []func(name string) *machine.Callee
	ids      []string
	runs     map[string]*run
	values   map[valueKey][]byte
}

type run struct {
	packed  []byte
	due     schemas.Time
	history []schemas.Event
}

// New returns an empty world at noon on 1 January 2030, UTC. Lookup returns nil for a name with no definition.
func New(lookup func(name string) *machine.Callee) *World {
	return &World{
		Now: schemas.TimeOf(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)), Lease: 10 * time.Second,
		catalogs: []func(string) *machine.Callee{lookup}, runs: map[string]*run{}, values: map[valueKey][]byte{},
	}
}

// Apply makes one revision of a message, and returns its refusal.
func (w *World) Apply(id string, m reducer.Message) error { return w.Fold(id, m)[0] }

// Fold makes one revision of several messages, and returns the refusal of each.
func (w *World) Fold(id string, messages ...reducer.Message) []error {
	refusals, err := w.revise(id, messages)
	if errors.Is(err, reducer.ErrTooLarge) {
		_, _ = w.revise(id, []reducer.Message{reducer.Fail{Cause: err}}) // the cause is every message's refusal
	}
	if err != nil {
		return slices.Repeat([]error{err}, len(messages))
	}
	return refusals
}

func (w *World) revise(id string, messages []reducer.Message) (refusals []error, err error) {
	record, err := w.Record(id)
	done := reducer.Progress{Status: schemas.StatusRunning}
	if err == nil {
		done = reducer.ProgressOf(record)
	} else if seed := reducer.Seed(id, messages[0]); seed != nil && errors.Is(err, reducer.ErrNoRun) {
		record = seed
	} else {
		return nil, err
	}
	env, err := w.env(record)
	if err != nil {
		return nil, err
	}
	revision := reducer.Open(env, record)
	for _, m := range messages {
		refusals = append(refusals, revision.Apply(w.Now, m))
	}
	changes, err := revision.Close()
	if err != nil || changes.Record == nil {
		return refusals, err
	}
	if env, err = w.env(record); err != nil { // it may have been migrated, or have begun as an outer run
		return nil, err
	}
	for name, data := range changes.Values {
		w.values[valueKey{record.Root(), name}] = data
	}
	kept := w.keep(env, record, changes.Record)
	kept.history = append(kept.history, reducer.Address(record, changes.Events)...)
	if err := w.dispatch(id, reducer.EffectsOf(env, record, done, changes.Events)); err != nil {
		return nil, err
	}
	if w.OnCommit != nil {
		w.OnCommit(record, changes)
	}
	return refusals, nil
}

func (w *World) env(record *schemas.Record) (reducer.Env, error) {
	lookup := w.catalogs[min(record.Catalog, uint64(len(w.catalogs)-1))]
	callee := lookup(record.Machine)
	if callee == nil {
		return reducer.Env{}, fmt.Errorf("no machine is named %q", record.Machine)
	}
	return reducer.Env{Machine: callee.Runs(record.Outer), Lookup: lookup, Load: w.Loader(record.Root()), Lease: w.Lease}, nil
}

func (w *World) keep(env reducer.Env, record *schemas.Record, packed []byte) *run {
	kept := w.runs[record.ID]
	if kept == nil {
		kept = &run{}
		w.ids, w.runs[record.ID] = append(w.ids, record.ID), kept
	}
	kept.packed, kept.due = packed, reducer.Due(env, record)
	return kept
}

// Put stores a record as another program would. It does not move until it gets a message.
func (w *World) Put(record *schemas.Record) error {
	env, err := w.env(record)
	if err == nil {
		w.keep(env, record, schemas.Pack(record))
	}
	return err
}
