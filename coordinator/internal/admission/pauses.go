package admission

import (
	"context"
	"errors"
	"maps"
	"sync/atomic"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/streams"
)

// Pauses knows the agents and machines that are paused. It outlasts a term, and is safe for concurrent use.
type Pauses struct {
	store *store.Store
	known atomic.Pointer[paused]
}

type paused struct {
	names    map[string]bool
	revision uint64
}

// NewPauses returns pauses that are empty until they are refreshed.
func NewPauses(s *store.Store) *Pauses {
	p := &Pauses{store: s}
	p.known.Store(new(paused))
	return p
}

// Has reports whether a name was paused at the last refresh or change.
func (p *Pauses) Has(name string) bool { return p.known.Load().names[name] }

// Refresh reads what other coordinators have paused.
func (p *Pauses) Refresh(ctx context.Context) error {
	_, err := p.read(ctx)
	return err
}

func (p *Pauses) read(ctx context.Context) (*paused, error) {
	before := p.known.Load()
	data, revision, err := p.store.GetMeta(ctx, store.PausedKey)
	now := &paused{names: map[string]bool{}, revision: revision}
	if err == nil && data != nil {
		err = codec.Unpack(data, &now.names)
	}
	if err == nil && !p.known.CompareAndSwap(before, now) { // by a change, which may be the later
		return p.read(ctx)
	}
	return now, err
}

// Set returns once a name's pause, or the end of it, is on disk.
func (p *Pauses) Set(ctx context.Context, name string, pause bool) error {
	for {
		now, err := p.read(ctx)
		if err != nil || now.names[name] == pause {
			return err
		}
		names := maps.Clone(now.names)
		delete(names, name)
		if pause {
			names[name] = true
		}
		if _, err := p.store.PutMeta(ctx, store.PausedKey, codec.Pack(names), now.revision); err != nil && !errors.Is(err, streams.ErrConflict) {
			return err
		}
	}
}
