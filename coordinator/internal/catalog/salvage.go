package catalog

import (
	"context"
	"errors"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Salvage reads a catalog whose values may be lost, and calls drop for each entry that cannot be read. Values are named
// by their content, so it first stores again whatever an apply of some sources would have stored in that entry's place.
func (c *Catalog) Salvage(ctx context.Context, sources []schemas.Source, drop func(version uint64) error) error {
	applied, values, _, err := check(sources)
	if err != nil {
		return err
	}
	for {
		if _, err := c.store.PutValues(ctx, stored.Tree{}, values); err != nil {
			return err
		}
		if err := c.Refresh(ctx); !errors.Is(err, schemas.ErrNoValue) {
			return err
		}
		known := len(values)
		hold(values, c.number(applied))
		if len(values) > known {
			continue
		}
		unreadable, err := c.store.Catalog.Get(ctx, streams.Query{Seq: c.Version() + 1, NextFor: topology.Catalog(c.ns)})
		if err == nil {
			err = drop(unreadable.Seq)
		}
		if err != nil {
			return err
		}
	}
}
