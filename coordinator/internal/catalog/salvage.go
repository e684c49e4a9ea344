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
	offers, err := check(sources)
	if err != nil {
		return err
	}
	values := map[string][]byte{}
	for _, o := range offers {
		values[o.Source.ID] = o.packed
	}
	for {
		if _, err := c.store.PutValues(ctx, stored.Tree{}, values); err != nil {
			return err
		}
		if err := c.Refresh(ctx); !errors.Is(err, schemas.ErrNoValue) {
			return err
		}
		known := len(values)
		c.holdRecords(ctx, values, offers)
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

// holdRecords adds the list that a start-up, an apply or an older release would store next.
func (c *Catalog) holdRecords(ctx context.Context, values map[string][]byte, offers []*offer) {
	for _, startUp := range []bool{true, false} {
		p := c.newPlan(ctx)
		if p.apply(offers, startUp) != nil {
			continue // so it has stored none
		}
		hold(values, p.news())
		var bare []schemas.Applied
		for _, a := range p.Applied {
			if a.Changed {
				a.Changed, a.Entry = false, ""
				bare = append(bare, a)
			}
		}
		hold(values, bare)
	}
}
