// Package catalog keeps the definitions that have been applied to a mesh.
//
// Each apply that changes something is one entry in a stream, and the entry's sequence is the catalog's
// version. Nothing is overwritten, so one number pins a run to its machine and to all that it calls.
package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Catalog is safe for concurrent use.
type Catalog struct {
	store *store.Store
	ns    subjects.Namespace

	updating *semaphore.Weighted // of one; it is held over requests
	version  atomic.Uint64
	mu       sync.RWMutex
	names    map[string][]*Definition // oldest first
	triggers atomic.Pointer[Triggers]
}

// Definition is what a name has stood for from some version on.
type Definition struct {
	record
	since uint64
	// bare means that an older release applied it, which kept no hash and noted no start-up.
	bare bool
	*compilation
}

// compilation is shared by a name's successive definitions, while their source is the same.
type compilation struct {
	compiling singleflight.Group
	compiled  atomic.Pointer[compiled.Callee]
}

// record is all that is kept of a name.
type record struct {
	schemas.Applied
	// With names the machines that an entry of agents has come with, and that called it then.
	With []string `json:"with,omitempty"`
	// Started is the mark of what the last start-up gave for the name.
	Started string `json:"started,omitempty"`
	// Sources has those of a machine's triggers by name, so that they are known without compiling it.
	Sources map[string]compiled.TriggerSource `json:"sources,omitempty"`
}

// entry is what the stream holds. Definitions is a packed list of the records that have changed. An older release's has no Time.
type entry struct {
	V           int          `json:"v"`
	Definitions schemas.Ref  `json:"definitions"`
	Time        schemas.Time `json:"time,omitempty"`
}

// New returns a catalog that is empty until it is refreshed.
func New(s *store.Store, ns subjects.Namespace) *Catalog {
	c := &Catalog{store: s, ns: ns, updating: semaphore.NewWeighted(1), names: map[string][]*Definition{}}
	c.triggers.Store(&Triggers{Outdated: make(chan struct{})})
	return c
}

// Version is the newest that the catalog has read.
func (c *Catalog) Version() uint64 { return c.version.Load() }

// Refresh reads what other coordinators have applied.
func (c *Catalog) Refresh(ctx context.Context) error {
	if err := c.updating.Acquire(ctx, 1); err != nil {
		return err
	}
	defer c.updating.Release(1)
	return c.refresh(ctx)
}

func (c *Catalog) refresh(ctx context.Context) error {
	for {
		m, err := c.store.Catalog.Get(ctx, streams.Query{Seq: c.Version() + 1, NextFor: topology.Catalog(c.ns)})
		if err != nil || m.Seq == 0 {
			return err
		}
		var e entry
		var records []record
		switch {
		case codec.Unpack(m.Data, &e) != nil || e.V < 1: // a stray message is an apply of nothing
		case e.V > schemas.Version:
			err = fmt.Errorf("%w: it has version %d: use a newer stagebell", streams.ErrIncompatible, e.V)
		default:
			err = refs.Unpack(e.Definitions, c.store.Loader(ctx, stored.Tree{}), &records)
		}
		if err != nil {
			return fmt.Errorf("catalog entry %d: %w", m.Seq, err)
		}
		c.take(records, m.Seq, cmp.Or(e.Time, m.Time), e.Time == 0)
	}
}

func (c *Catalog) take(records []record, version uint64, applied schemas.Time, bare bool) {
	var machines []string
	for _, r := range records {
		if r.Machine {
			machines = append(machines, r.Name)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range records {
		d, last := &Definition{record: r, since: version, bare: bare, compilation: new(compilation)}, latest(c.names[r.Name], version)
		d.Time = applied
		if last != nil && last.Source == d.Source {
			d.compilation = last.compilation
			if last.Revision == d.Revision && last.Removed == d.Removed {
				d.Time = last.Time
			}
		}
		if bare && !d.Machine { // the entry lacks the machines that came with it unchanged
			d.With = machines
			if machines == nil && last != nil {
				d.With = last.With
			}
		}
		c.names[r.Name] = append(c.names[r.Name], d)
	}
	c.version.Store(version)
	c.noteTriggers(records)
}

// history returns a name's definitions, oldest first.
func (c *Catalog) history(name string) []*Definition {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.names[name]
}

// Find returns what a name stood for at a version that the catalog has read, or nil.
func (c *Catalog) Find(name string, version uint64) *Definition {
	return at(c.history(name), version)
}

func at(history []*Definition, version uint64) *Definition {
	if d := latest(history, version); d != nil && !d.Removed {
		return d
	}
	return nil
}

// latest may be the record of a removal.
func latest(history []*Definition, version uint64) *Definition {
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
