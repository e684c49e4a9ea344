package coordinator

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// mark is a sequence that only grows, and can be waited for.
type mark struct {
	reached atomic.Uint64
	mu      sync.Mutex
	waiting []markWaiter // by seq
}

type markWaiter struct {
	seq  uint64
	wake chan struct{}
}

func (m *mark) advance(seq uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reached.Store(max(seq, m.reached.Load()))
	for len(m.waiting) > 0 && m.waiting[0].seq <= seq {
		close(m.waiting[0].wake)
		m.waiting = m.waiting[1:]
	}
}

func (m *mark) await(ctx context.Context, seq uint64) error {
	m.mu.Lock()
	if m.reached.Load() >= seq {
		m.mu.Unlock()
		return nil
	}
	wake := make(chan struct{})
	i, _ := slices.BinarySearchFunc(m.waiting, seq, func(w markWaiter, seq uint64) int { return cmp.Compare(w.seq, seq) })
	m.waiting = slices.Insert(m.waiting, i, markWaiter{seq, wake})
	m.mu.Unlock()
	select {
	case <-wake:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
