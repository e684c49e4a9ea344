// Package catalog keeps the definitions that have been applied to a mesh.
//
// Each apply that changes something is one entry in a stream, and the entry's sequence is the catalog's
// version. Nothing is overwritten, so one number pins a run to its machine and to all that it calls.
package catalog

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Catalog is safe for concurrent use.
type Catalog struct {
	store *kvcontext.Store
	ns    subjects.Namespace

	updating sync.Mutex
	version  atomic.Uint64
	mu       sync.RWMutex
	names    map[string][]*Definition // oldest first
}

// Definition is one revision of a name.
type Definition struct {
	schemas.Applied
	since uint64

	compiling sync.Mutex
	compiled  atomic.Pointer[machine.Callee]
}

// entry is what the stream holds. Definitions is a packed list of [schemas.Applied].
type entry struct {
	V           int         `json:"v"`
	Definitions schemas.Ref `json:"definitions"`
}

// New returns a catalog that is empty until it is refreshed.
func New(store *kvcontext.Store, ns subjects.Namespace) *Catalog {
	return &Catalog{store: store, ns: ns, names: map[string][]*Definition{}}
}

// Version is the newest that the catalog has read.
func (c *Catalog) Version() uint64 { return c.version.Load() }

// Refresh reads what other coordinators have applied.
func (c *Catalog) Refresh(ctx context.Context) error {
	c.updating.Lock()
	defer c.updating.Unlock()
	return c.refresh(ctx)
}

func (c *Catalog) refresh(ctx context.Context) error {
	for {
		stored, err := c.store.Read(ctx, c.ns.CatalogStream(), kvcontext.Query{Seq: c.Version() + 1, NextFor: c.ns.Catalog()})
		if err != nil || stored.Seq == 0 {
			return err
		}
		var e entry
		var applied []schemas.Applied
		switch {
		case schemas.Unpack(stored.Data, &e) != nil || e.V < 1: // a stray message is an apply of nothing
		case e.V > schemas.Version:
			err = kvcontext.CheckFormat(fmt.Sprint(e.V))
		default:
			err = e.Definitions.Unpack(c.store.Loader(ctx, ""), &applied)
		}
		if err != nil {
			return fmt.Errorf("catalog entry %d: %w", stored.Seq, err)
		}
		c.mu.Lock()
		for _, a := range applied {
			c.names[a.Name] = append(c.names[a.Name], &Definition{Applied: a, since: stored.Seq})
		}
		c.mu.Unlock()
		c.version.Store(stored.Seq)
	}
}

// Find returns what a name stood for at a version that the catalog has read, or nil.
func (c *Catalog) Find(name string, version uint64) *Definition {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return at(c.names[name], version)
}

func at(history []*Definition, version uint64) *Definition {
	for _, d := range slices.Backward(history) {
		if d.since <= version {
			return d
		}
	}
	return nil
}

// ScheduledSince names the version from which a machine has had a schedule without a break.
func (c *Catalog) ScheduledSince(name string) (version string) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, d := range slices.Backward(c.names[name]) {
		if !d.Scheduled {
			break
		}
		version = strconv.FormatUint(d.since, 10)
	}
	return version
}

// List returns every definition at a version, by name.
func (c *Catalog) List(version uint64) (list []schemas.Applied) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for _, history := range c.names {
		if d := at(history, version); d != nil {
			list = append(list, d.Applied)
		}
	}
	slices.SortFunc(list, func(a, b schemas.Applied) int { return cmp.Compare(a.Name, b.Name) })
	return list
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
		callee, err := c.Compile(ctx, old)
		if err != nil {
			return false, err
		}
		if callee.Machine != nil {
			for _, next := range callee.Machine.Callees() {
				if !seen[next] {
					names, seen[next] = append(names, next), true
				}
			}
		}
	}
	return false, nil
}

// InvalidError reports a source that does not pass the check.
type InvalidError struct{ error }

// Compile returns what a definition stands for.
func (c *Catalog) Compile(ctx context.Context, d *Definition) (*machine.Callee, error) {
	if callee := d.compiled.Load(); callee != nil {
		return callee, nil
	}
	d.compiling.Lock()
	defer d.compiling.Unlock()
	if d.compiled.Load() == nil {
		var source schemas.Source
		if err := d.Source.Unpack(c.store.Loader(ctx, ""), &source); err != nil {
			return nil, fmt.Errorf("the definition of %s: %w", d.Name, err)
		}
		callee, err := machine.Compile(source)
		if err != nil {
			return nil, InvalidError{err}
		}
		d.compiled.Store(callee)
	}
	return d.compiled.Load(), nil
}

// Apply checks sources and makes them the newest of their names, all or nothing.
func (c *Catalog) Apply(ctx context.Context, sources []schemas.Source) ([]schemas.Applied, error) {
	applied, values := make([]schemas.Applied, len(sources)), map[string][]byte{}
	checked := make(map[string]*machine.Callee, len(sources))
	for i, source := range sources {
		if checked[source.Name] != nil {
			return nil, InvalidError{fmt.Errorf("%s is defined twice", source.Name)}
		}
		callee, err := machine.Compile(source)
		if err != nil {
			return nil, InvalidError{err}
		}
		checked[source.Name] = callee
		applied[i] = schemas.Applied{Name: source.Name, Machine: callee.Machine != nil, Source: hold(values, &source)}
		applied[i].Scheduled = callee.Machine != nil && callee.Machine.Schedule != nil
	}
	c.updating.Lock()
	defer c.updating.Unlock()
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
		if !kvcontext.IsConflict(err) {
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
	if err := c.store.PutValues(ctx, "", values); err != nil {
		return err
	}
	_, err := c.store.JetStream().Publish(ctx, c.ns.Catalog(), schemas.Pack(&e), jetstream.WithExpectLastSequence(c.Version()))
	return err
}

func hold(values map[string][]byte, v any) schemas.Ref {
	data := schemas.Pack(v)
	sum := sha256.Sum256(data)
	ref := schemas.Ref{ID: "d" + hex.EncodeToString(sum[:16]), Size: int64(len(data)), Format: schemas.FormatPacked}
	values[ref.ID] = data
	return ref
}
