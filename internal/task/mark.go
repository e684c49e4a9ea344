package task

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
)

// Mark is a sequence that only grows, and can be waited for.
type Mark struct {
	reached atomic.Uint64
	mu      sync.Mutex
	waiting []markWaiter // by seq
}

type markWaiter struct {
	seq  uint64
	wake chan struct{}
}

// Reached is the highest sequence so far.
func (m *Mark) Reached() uint64 { return m.reached.Load() }

// Advance moves the mark to a sequence, unless it is past that.
func (m *Mark) Advance(seq uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.reached.Store(max(seq, m.reached.Load()))
	for len(m.waiting) > 0 && m.waiting[0].seq <= seq {
		close(m.waiting[0].wake)
		m.waiting = m.waiting[1:]
	}
}

// Await returns once the mark has reached a sequence.
func (m *Mark) Await(ctx context.Context, seq uint64) error {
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
