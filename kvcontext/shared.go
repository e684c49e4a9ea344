package kvcontext

import (
	"context"
	"sync"
)

// shared lets the callers of a dear request share its replies. Each gets that of a request which was sent after its call.
type shared[T any] struct {
	mu      sync.Mutex
	waiting *reply[T] // for the next request
	asking  bool
}

type reply[T any] struct {
	value T
	err   error
	done  chan struct{}
}

// get takes an ask that ends by itself, and is the same for every caller.
func (s *shared[T]) get(ctx context.Context, ask func() (T, error)) (T, error) {
	s.mu.Lock()
	if s.waiting == nil {
		s.waiting = &reply[T]{done: make(chan struct{})}
	}
	r := s.waiting
	if !s.asking {
		s.asking = true
		go s.serve(ask)
	}
	s.mu.Unlock()
	select {
	case <-r.done:
		return r.value, r.err
	case <-ctx.Done():
		return *new(T), ctx.Err()
	}
}

func (s *shared[T]) serve(ask func() (T, error)) {
	for r := s.next(); r != nil; r = s.next() {
		r.value, r.err = ask()
		close(r.done)
	}
}

func (s *shared[T]) next() (r *reply[T]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, s.waiting = s.waiting, nil
	s.asking = r != nil
	return r
}
