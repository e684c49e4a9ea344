package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// every returns each revision of each name that passes a test.
func (c *Catalog) every(passes func(*Definition) bool) (all []*Definition) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(c.names)) {
		for _, d := range slices.Backward(c.names[name]) {
			if !d.Removed && passes(d) {
				all = append(all, d)
			}
		}
	}
	return all
}

// IndexedFields returns each form in which a machine, or with none any, has indexed a field. There is at least one.
func (c *Catalog) IndexedFields(ctx context.Context, of, name string) (fields []*compiled.Field, _ error) {
	if err := c.Refresh(ctx); err != nil {
		return nil, err
	}
	var others []string
	for _, d := range c.every(func(d *Definition) bool { return d.Machine && cmp.Or(of, d.Name) == d.Name }) {
		callee, err := c.Callee(ctx, d.Name, d.since)
		if err != nil {
			return nil, err
		}
		for _, f := range callee.Machine.Fields {
			if f.Index && f.Name == name {
				fields = append(fields, f)
			} else if f.Index {
				others = append(others, f.Name)
			}
		}
	}
	if fields != nil {
		return fields, nil
	}
	advice := "declare it with index: true"
	if nearest := expr.Nearest(name, others); nearest != "" {
		advice = "did you mean " + nearest + "?"
	}
	subject := "no machine has an"
	if of != "" {
		subject = of + " has no"
	}
	return nil, protocol.Errorf(schemas.CodeInvalid, "%s indexed field %q: %s", subject, codec.Cut(name, schemas.MaxNameLength), advice)
}

// MemoryNamespaces returns those that any agent has had, or would have by default.
func (c *Catalog) MemoryNamespaces(ctx context.Context) []string {
	names := c.Agents(ctx)
	for _, d := range c.every(func(*Definition) bool { return true }) {
		names = append(names, d.Name, d.Name[strings.LastIndexByte(d.Name, '.')+1:])
		if callee, err := c.Callee(ctx, d.Name, d.since); err == nil && callee.Memory != "" { // one that cannot be read has never run
			names = append(names, callee.Memory)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}
