package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// Callee returns what a name stood for at a version, or with 0 stands for now. It is nil for a name with no definition.
func (c *Catalog) Callee(ctx context.Context, name string, version uint64) (*compiled.Callee, error) {
	if version > c.Version() {
		if err := c.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	d := c.Find(name, cmp.Or(version, c.Version()))
	if d == nil {
		return nil, nil
	}
	if callee := d.compiled.Load(); callee != nil {
		return callee, nil
	}
	_, err, _ := d.compiling.Do("", func() (any, error) { return nil, c.compile(context.WithoutCancel(ctx), d) })
	return d.compiled.Load(), err
}

func (c *Catalog) compile(ctx context.Context, d *Definition) error {
	if d.compiled.Load() != nil {
		return nil
	}
	var source schemas.Source
	if err := refs.Unpack(d.Source, c.store.Loader(ctx, stored.Tree{}), &source); err != nil {
		return fmt.Errorf("the definition of %s: %w", d.Name, err)
	}
	callee, err := machine.Compile(source)
	if err != nil {
		return task.Final(err)
	}
	d.compiled.Store(callee)
	return nil
}

// Pin returns the newest version, for a run of a machine that must exist.
func (c *Catalog) Pin(ctx context.Context, name string) (uint64, error) {
	if c.Find(name, c.Version()) == nil {
		if err := c.Refresh(ctx); err != nil {
			return 0, err
		}
	}
	version := c.Version()
	if c.Find(name, version) == nil {
		return 0, c.Unknown(name, version)
	}
	return version, nil
}

// Unknown is the error for a name that has no definition at a version.
func (c *Catalog) Unknown(name string, version uint64) error {
	if d := latest(c.history(name), version); d != nil && d.Removed {
		return protocol.Errorf(schemas.CodeNotFound, "%s has been removed: apply its definition, or bring it back with rollback", name)
	}
	var names []string
	for _, applied := range c.List(version) {
		names = append(names, applied.Name)
	}
	advice := "apply its definition first"
	if nearest := expr.Nearest(name, names); nearest != "" {
		advice = "did you mean " + nearest + "?"
	}
	return protocol.Errorf(schemas.CodeNotFound, "no machine is named %q: %s", name, advice)
}

// Revision is the number of a record's machine.
func (c *Catalog) Revision(name string, version uint64) int {
	if d := c.Find(name, cmp.Or(version, c.Version())); d != nil {
		return d.Revision
	}
	return 0
}

var unlimited compiled.Callee

// Limits returns an agent's newest entry, whose limits hold for runs on any revision. It is never nil.
func (c *Catalog) Limits(ctx context.Context, agent string) (*compiled.Callee, error) {
	callee, err := c.Callee(ctx, agent, 0)
	return cmp.Or(callee, &unlimited), err
}

// Agents names the agents that have an entry, or that a machine may call.
func (c *Catalog) Agents(ctx context.Context) (agents []string) {
	version := c.Version()
	for _, applied := range c.List(version) {
		if !applied.Machine {
			agents = append(agents, applied.Name)
		} else if callee, err := c.Callee(ctx, applied.Name, version); err == nil { // or else it calls nobody
			agents = append(agents, callee.Machine.Callees()...)
		}
	}
	return slices.DeleteFunc(agents, func(name string) bool {
		d := c.Find(name, version)
		return d != nil && d.Machine
	})
}

// Differs reports whether a name, or anything that it calls at any depth, has changed between two versions.
func (c *Catalog) Differs(ctx context.Context, name string, from, to uint64) (bool, error) {
	seen := map[string]bool{name: true}
	for names := []string{name}; len(names) > 0; names = names[1:] {
		old, current := c.Find(names[0], from), c.Find(names[0], to)
		if old == nil || current == nil || old.Source != current.Source {
			if old != current {
				return true, nil
			}
			continue
		}
		callee, err := c.Callee(ctx, names[0], from)
		if err != nil {
			return false, err
		}
		for _, next := range callee.Callees() {
			if !seen[next] {
				names, seen[next] = append(names, next), true
			}
		}
	}
	return false, nil
}
