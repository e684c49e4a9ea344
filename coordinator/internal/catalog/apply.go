package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// Apply checks sources and makes them the newest of their names, all or nothing.
func (c *Catalog) Apply(ctx context.Context, sources []schemas.Source) ([]schemas.Applied, error) {
	applied, values, checked, err := check(sources)
	if err != nil {
		return nil, err
	}
	if err := c.updating.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.updating.Release(1)
	for {
		if err := c.refresh(ctx); err != nil {
			return nil, err
		}
		changed := c.number(applied)
		if len(changed) == 0 {
			break
		}
		err := c.append(ctx, changed, values)
		if err == nil {
			err = c.refresh(ctx)
		}
		if err == nil {
			break
		}
		if !errors.Is(err, streams.ErrConflict) {
			return nil, err
		}
	}
	for _, a := range applied {
		if d := c.Find(a.Name, c.Version()); d.Source == a.Source {
			d.compiled.CompareAndSwap(nil, checked[a.Name])
		}
	}
	return applied, nil
}

// check compiles sources, and returns them with no revisions yet, and the values that hold them.
func check(sources []schemas.Source) (applied []schemas.Applied, values map[string][]byte, checked map[string]*compiled.Callee, err error) {
	applied, values = make([]schemas.Applied, len(sources)), map[string][]byte{}
	checked = make(map[string]*compiled.Callee, len(sources))
	for i, source := range sources {
		if checked[source.Name] != nil {
			return nil, nil, nil, protocol.Errorf(schemas.CodeInvalid, "%s is defined twice", source.Name)
		}
		callee, err := machine.Compile(source)
		if err != nil {
			return nil, nil, nil, protocol.Errorf(schemas.CodeInvalid, "%v", err)
		}
		checked[source.Name] = callee
		applied[i] = schemas.Applied{Name: source.Name, Machine: callee.Machine != nil, Source: hold(values, &source)}
		applied[i].Scheduled = callee.Machine != nil && callee.Machine.Schedule != nil
	}
	return applied, values, checked, nil
}

// number gives each definition its revision, and returns those that are not the newest already.
// Content that a name has had before gets its old number back.
func (c *Catalog) number(applied []schemas.Applied) (changed []schemas.Applied) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for i := range applied {
		a, history := &applied[i], c.names[applied[i].Name]
		a.Revision, a.Changed = 1, false
		for _, d := range history {
			a.Revision = max(a.Revision, d.Revision+1)
		}
		if j := slices.IndexFunc(history, func(d *Definition) bool { return d.Source == a.Source }); j >= 0 {
			a.Revision = history[j].Revision
		}
		if len(history) == 0 || history[len(history)-1].Source != a.Source {
			changed = append(changed, *a)
			a.Changed = true
		}
	}
	return changed
}

func (c *Catalog) append(ctx context.Context, changed []schemas.Applied, sources map[string][]byte) error {
	values := map[string][]byte{}
	for _, a := range changed {
		values[a.Source.ID] = sources[a.Source.ID]
	}
	e := entry{V: schemas.Version, Definitions: hold(values, changed)}
	if _, err := c.store.PutValues(ctx, stored.Tree{}, values); err != nil {
		return err
	}
	_, err := store.Append(ctx, c.store.Catalog, streams.Write{Subject: topology.Catalog(c.ns), Data: codec.Pack(&e), Compare: true, Last: c.Version()})
	return err
}

func hold(values map[string][]byte, v any) schemas.Ref {
	data := codec.Pack(v)
	sum := sha256.Sum256(data)
	ref := schemas.Ref{ID: "d" + hex.EncodeToString(sum[:16]), Size: int64(len(data)), Format: schemas.FormatPacked}
	values[ref.ID] = data
	return ref
}
