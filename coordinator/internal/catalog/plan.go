package catalog

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Plan is one change of the catalog, worked out against one version.
type Plan struct {
	// Applied is what each name that the change is about stands for afterwards.
	Applied       []schemas.Applied
	Before, After *View

	catalog *Catalog
	records []record          // one for each of Applied
	values  map[string][]byte // the sources that came with the change
}

func (c *Catalog) newPlan(ctx context.Context) *Plan {
	version := c.Version()
	return &Plan{Applied: []schemas.Applied{}, Before: c.View(ctx, version), After: c.View(ctx, version), catalog: c, values: map[string][]byte{}}
}

// change makes a plan and, unless it is a dry run, stores it. If another change has come first, it plans again.
func (c *Catalog) change(ctx context.Context, dryRun bool, work func(*Plan) error) (*Plan, error) {
	if err := c.updating.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.updating.Release(1)
	for {
		if err := c.refresh(ctx); err != nil {
			return nil, err
		}
		p := c.newPlan(ctx)
		refusal := work(p)
		if err := errors.Join(p.Before.Err, p.After.Err); err != nil {
			return nil, err
		}
		if refusal != nil || dryRun {
			return p, refusal
		}
		if err := p.store(ctx); !errors.Is(err, streams.ErrConflict) {
			return p, err
		}
	}
}

// last returns a name's newest record, which may be that of its removal, or nil.
func (p *Plan) last(name string) *Definition {
	return latest(p.catalog.history(name), p.Before.version)
}

// add returns what is said of a record in the reply, which holds until the next is added.
func (p *Plan) add(r record, changed bool) *schemas.Applied {
	r.Time = 0 // the entry has it
	p.records = append(p.records, r)
	r.Changed = changed
	p.Applied = append(p.Applied, r.Applied)
	return &p.Applied[len(p.Applied)-1]
}

// news returns the records that say something new.
func (p *Plan) news() []record {
	return slices.DeleteFunc(slices.Clone(p.records), func(r record) bool {
		last := p.last(r.Name)
		return last != nil && last.Revision == r.Revision && last.Entry == r.Entry && last.Removed == r.Removed &&
			last.Started == r.Started && slices.Equal(last.With, r.With)
	})
}

func (p *Plan) store(ctx context.Context) error {
	c, news, values := p.catalog, p.news(), map[string][]byte{}
	for _, r := range news {
		if source, given := p.values[r.Source.ID]; given {
			values[r.Source.ID] = source
		}
	}
	if len(news) > 0 {
		e := entry{V: schemas.Version, Definitions: hold(values, news), Time: schemas.TimeOf(time.Now())}
		if _, err := c.store.PutValues(ctx, stored.Tree{}, values); err != nil {
			return err
		}
		write := streams.Write{Subject: topology.Catalog(c.ns), Data: codec.Pack(&e), Compare: true, Last: p.Before.version}
		if _, err := store.Append(ctx, c.store.Catalog, write); err != nil {
			return err
		}
		if err := c.refresh(ctx); err != nil {
			return err
		}
	}
	for _, r := range p.records {
		if d := c.Find(r.Name, c.Version()); d != nil && d.Source == r.Source {
			d.compiled.CompareAndSwap(nil, p.After.changed[r.Name])
		}
	}
	return nil
}

// checkKeys refuses a change after which a machine calls one with policy.concurrency, whose runs would then take no key.
func (p *Plan) checkKeys() error {
	callers, changed := []string(nil), map[string]bool{}
	keyed := func(name string) bool {
		callee := p.After.callee(name)
		return callee != nil && callee.Machine != nil && callee.Machine.Policy.Concurrency != nil
	}
	for _, a := range p.Applied {
		if a.Changed {
			callers, changed[a.Name] = append(callers, a.Name), true
		}
	}
	if slices.ContainsFunc(callers, keyed) {
		callers = append(callers, p.Before.callers()...)
	}
	for _, caller := range callers {
		for _, name := range p.After.calls(caller) {
			if (changed[caller] || changed[name]) && keyed(name) {
				return protocol.Errorf(schemas.CodeRefused, "%s would call %s, which has policy.concurrency, and only root runs take keys: "+
					"move that policy to the machine that is started", caller, name)
			}
		}
	}
	return nil
}

// checkNeeded refuses an agent that may call what has no definition. Such a call is a child run, which needs one.
func (p *Plan) checkNeeded() error {
	for _, a := range p.Applied {
		if !a.Changed || a.Machine {
			continue
		}
		for _, name := range p.After.calls(a.Name) {
			if p.After.callee(name) == nil {
				return protocol.Errorf(schemas.CodeRefused, "%s may call %s, which is not defined: apply that too, or if a worker of your own serves it, "+
					"give it an entry of type external", a.Name, name)
			}
		}
	}
	return nil
}

func hold(values map[string][]byte, v any) schemas.Ref {
	data := codec.Pack(v)
	ref := refOf(data)
	values[ref.ID] = data
	return ref
}

func refOf(packed []byte) schemas.Ref {
	sum := sha256.Sum256(packed)
	return schemas.Ref{ID: "d" + hex.EncodeToString(sum[:16]), Size: int64(len(packed)), Format: schemas.FormatPacked}
}
