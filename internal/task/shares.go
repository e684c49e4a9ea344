package task

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Shares is a semaphore for each name, so that none can take all there is of something.
type Shares struct {
	each int64
	mu   sync.Mutex
	used map[string]*share
}

type share struct {
	*semaphore.Weighted
	users int // who hold some, or wait for it
}

// NewShares gives each name so much. Whoever asks for more gets that.
func NewShares(each int64) *Shares { return &Shares{each: each, used: map[string]*share{}} }

func (s *Shares) count(name string, users int) *share {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.used[name]
	if own == nil {
		own = &share{Weighted: semaphore.NewWeighted(s.each)}
		s.used[name] = own
	}
	own.users += users
	if own.users == 0 {
		delete(s.used, name)
	}
	return own
}

// Acquire waits for some of a name's share.
func (s *Shares) Acquire(ctx context.Context, name string, n int64) error {
	err := s.count(name, 1).Acquire(ctx, min(n, s.each))
	if err != nil {
		s.count(name, -1)
	}
	return err
}

// TryAcquire is [Shares.Acquire] without the wait.
func (s *Shares) TryAcquire(name string, n int64) bool {
	ok := s.count(name, 1).TryAcquire(min(n, s.each))
	if !ok {
		s.count(name, -1)
	}
	return ok
}

// Release gives back what was acquired.
func (s *Shares) Release(name string, n int64) { s.count(name, -1).Release(min(n, s.each)) }
