// Package world drives runs through the engine with no server, goroutine or clock.
//
// Summons and the posts between runs pile
// up in [World.Summons] and [World.Posts] until its user serves, delivers, repeats or drops them, and
// time passes only when its user says so. Records and summons are packed as they would be on the wire.
package world

import (
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// World is some runs, and all that is on its way between them. It is not safe for concurrent use.
type World struct {
	// Now may be set at will. Timers fire only in [World.Wake] and [World.Wait].
	Now    schemas.Time
	Engine engine.Engine
	// Summons are those that have been neither answered nor withdrawn, oldest first.
	Summons []*schemas.Summon
	// Posts are yet to be delivered, oldest first.
	Posts []reducer.Post
	// OnCommit, if set, sees each revision once its effects are in Summons and Posts.
	OnCommit func(*engine.Ready)
	// Loaded counts the bytes that have been read of stored values.
	Loaded int64

	catalogs []func(name string) *compiled.Callee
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
func New(lookup func(name string) *compiled.Callee) *World {
	w := &World{
		Now:      schemas.TimeOf(time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)),
		catalogs: []func(string) *compiled.Callee{lookup}, runs: map[string]*run{}, values: map[valueKey][]byte{},
	}
	w.Engine = engine.Engine{Record: w.read, Env: reducer.Env{
		Lookup: func(name string, catalog uint64) (*compiled.Callee, error) {
			return w.catalogs[min(catalog, uint64(len(w.catalogs)-1))](name), nil
		},
		Values: func(record *stored.Record) refs.Loader { return w.Loader(record.Root()) },
		Lease:  10 * time.Second,
	}}
	return w
}

// Apply delivers a message, and returns the reason if it is not taken.
func (w *World) Apply(id string, m reducer.Message) (reason error) {
	send := func(id string, in engine.Input, done func(engine.Verdict)) { done(w.Step(id, in)[0]) }
	engine.Deliver(send, id, engine.Input{Message: m}, func(verdict engine.Verdict) { reason = verdict.Reason })
	return reason
}

// Step makes one step of some inputs. If that fails, the failure refuses each.
func (w *World) Step(id string, inputs ...engine.Input) []engine.Verdict {
	ready, err := w.step(id, inputs)
	if err != nil {
		return slices.Repeat([]engine.Verdict{{Verdict: reducer.Refuse(err)}}, len(inputs))
	}
	return ready.Verdicts
}

func (w *World) step(id string, inputs []engine.Input) (*engine.Ready, error) {
	current := engine.Run{ID: id}
	if kept := w.runs[id]; kept != nil {
		record, err := w.read(id)
		if err != nil {
			return nil, err
		}
		current = engine.Loaded(id, record, kept.packed)
	}
	ready, err := w.Engine.Step(&current, engine.Moment{Now: w.Now}, inputs)
	if err != nil {
		return nil, err
	}
	if ready.Packed != nil {
		for name, data := range ready.Values {
			w.values[valueKey{ready.Record.Root(), name}] = data
		}
		kept := w.keep(id, ready.Packed, ready.Head.Due)
		kept.history = append(kept.history, ready.Events...)
	}
	if err := w.carryOut(id, ready); err != nil {
		return nil, err
	}
	if w.OnCommit != nil && ready.Packed != nil {
		w.OnCommit(ready)
	}
	return ready, nil
}

func (w *World) keep(id string, packed []byte, due schemas.Time) *run {
	kept := w.runs[id]
	if kept == nil {
		kept = &run{}
		w.ids, w.runs[id] = append(w.ids, id), kept
	}
	kept.packed, kept.due = packed, due
	return kept
}

// Put stores a record as another program would. It does not move until it gets a message.
func (w *World) Put(record *stored.Record) error {
	reading, err := reducer.Read(w.Engine.Env, record)
	if err == nil {
		w.keep(record.ID, codec.Pack(record), reading.Due())
	}
	return err
}
