package world

import (
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
)

// Migrate moves one run to other definitions, and returns its refusal. New root runs keep to the first.
func (w *World) Migrate(id string, lookup func(name string) *compiled.Callee, renamed map[string]string) error {
	w.catalogs = append(w.catalogs, lookup)
	return w.Apply(id, reducer.Migrate{Catalog: uint64(len(w.catalogs) - 1), Reason: "migrated", Map: renamed})
}

// Fork makes the run id from a revision of another, with its own copy of the values that it needs.
func (w *World) Fork(id string, from *stored.Record, fields map[string]reducer.Offer) error {
	load := w.Loader(from.Root())
	err := reducer.Reach(from, func(value string, part int) ([]byte, error) {
		w.values[valueKey{id, value}] = w.values[valueKey{from.Root(), value}]
		return load(value, part)
	})
	if err != nil {
		return err
	}
	return w.Apply(id, reducer.Fork{From: from, Fields: fields})
}
