package coordinator

import (
	"context"
	"fmt"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// environment is what the reducer needs for one run.
type environment struct {
	reducer.Env
	revision int // of the machine
	catalog  uint64
	outer    bool
	// fault is set when a definition could not be looked up. What the reducer made of that is void.
	fault error
}

// environment finds a record's definitions. A record that is pinned to none is pinned to the newest.
func (c *Coordinator) environment(ctx context.Context, record *schemas.Record) (*environment, error) {
	version := record.Catalog
	if version == 0 {
		version = c.catalog.Version()
	}
	if version > c.catalog.Version() || c.catalog.Find(record.Machine, version) == nil {
		if err := c.catalog.Refresh(ctx); err != nil {
			return nil, err
		}
		if record.Catalog == 0 {
			version = c.catalog.Version()
		}
	}
	definition := c.catalog.Find(record.Machine, version)
	if definition == nil {
		return nil, c.unknownMachine(record.Machine, version)
	}
	own, err := c.catalog.Compile(ctx, definition)
	if err != nil {
		return nil, err
	}
	record.Catalog = version
	e := &environment{revision: definition.Revision, catalog: version, outer: record.Outer}
	e.Env = reducer.Env{Machine: own.Runs(record.Outer), Load: c.store.Loader(ctx, record.Root()), Lease: c.config.Lease}
	e.Lookup = func(name string) *machine.Callee {
		definition := c.catalog.Find(name, version)
		if definition == nil {
			return nil
		}
		callee, err := c.catalog.Compile(ctx, definition)
		if err != nil {
			e.fault = err
		}
		return callee
	}
	return e, nil
}

func (c *Coordinator) unknownMachine(name string, version uint64) error {
	var names []string
	for _, applied := range c.catalog.List(version) {
		names = append(names, applied.Name)
	}
	advice := "apply its definition first"
	if nearest := expr.Nearest(name, names); nearest != "" {
		advice = "did you mean " + nearest + "?"
	}
	return &schemas.APIError{Code: schemas.CodeNotFound, Message: fmt.Sprintf("no machine is named %q: %s", name, advice)}
}
