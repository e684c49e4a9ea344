package world

import (
	"slices"
	"strconv"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Runs returns the id of every run, oldest first.
func (w *World) Runs() []string { return slices.Clone(w.ids) }

// Record returns a copy of a run's newest record, or [reducer.ErrNoRun].
func (w *World) Record(id string) (*stored.Record, error) {
	if w.runs[id] == nil {
		return nil, reducer.ErrNoRun
	}
	return w.read(id)
}

func (w *World) read(id string) (*stored.Record, error) {
	kept := w.runs[id]
	if kept == nil {
		return nil, nil
	}
	record := new(stored.Record)
	return record, codec.Unpack(kept.packed, record)
}

// History returns all of a run's events. Callers do not change them.
func (w *World) History(id string) []schemas.Event {
	if kept := w.runs[id]; kept != nil {
		return slices.Clip(kept.history)
	}
	return nil
}

// View returns a run as its users see it, with what it and its descendants wait for.
func (w *World) View(id string) (*schemas.Run, error) {
	record, err := w.Record(id)
	if err != nil {
		return nil, err
	}
	return w.Engine.View(record, engine.Look{Now: w.Now, Room: schemas.MaxBlobBytes})
}

type valueKey struct{ root, id string }

// Loader reads the values that are stored under a root run, and no others.
func (w *World) Loader(root string) refs.Loader {
	return func(id string, part int) ([]byte, error) {
		data, from := w.values[valueKey{root, id}], part*schemas.PartBytes
		if from >= len(data) {
			return nil, schemas.ErrNoValue
		}
		data = data[from:min(from+schemas.PartBytes, len(data))]
		w.Loaded += int64(len(data))
		return data, nil
	}
}

// Upload stores bytes under a root run, as a client or a worker does with what is too large for a message.
func (w *World) Upload(root string, data []byte, format schemas.Format) schemas.Ref {
	id := schemas.UploadPrefix + strconv.Itoa(len(w.values))
	w.values[valueKey{root, id}] = data
	return schemas.Ref{ID: id, Size: int64(len(data)), Format: format}
}
