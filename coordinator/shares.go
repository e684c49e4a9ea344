package coordinator

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/coordinator/reducer"
)

// shares is a semaphore for each machine, so that none can take all there is of something.
type shares struct {
	each int64
	mu   sync.Mutex
	used map[string]*share
}

type share struct {
	*semaphore.Weighted
	users int // who hold some, or wait for it
}

func (s *shares) count(machine string, users int) *share {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.used[machine]
	if own == nil {
		if own = (&share{Weighted: semaphore.NewWeighted(s.each)}); s.used == nil {
			s.used = map[string]*share{}
		}
		s.used[machine] = own
	}
	if own.users += users; own.users == 0 {
		delete(s.used, machine)
	}
	return own
}

func (s *shares) acquire(ctx context.Context, machine string, n int64) error {
	err := s.count(machine, 1).Acquire(ctx, min(n, s.each))
	if err != nil {
		s.count(machine, -1)
	}
	return err
}

func (s *shares) tryAcquire(machine string, n int64) bool {
	ok := s.count(machine, 1).TryAcquire(min(n, s.each))
	if !ok {
		s.count(machine, -1)
	}
	return ok
}

func (s *shares) release(machine string, n int64) { s.count(machine, -1).Release(min(n, s.each)) }

// turns lets only a few runs at a time do costly work, which bounds its memory and leaves the processors
// to the quick ones. One machine can have half of them.
type turns struct {
	machines shares
	all      *semaphore.Weighted
}

func (t *turns) init() {
	t.machines.each = int64(min(max(runtime.GOMAXPROCS(0)/2, 2), 4))
	t.all = semaphore.NewWeighted(2 * t.machines.each)
}

// quickWork is what a run may do without a turn: about a millisecond, or a MiB of values.
const quickWork = 1 << 20

// meter counts one piece of work, and waits for a turn once that proves costly. It must be stopped.
type meter struct {
	turns   *turns
	ctx     context.Context
	machine string
	// aside, if set, is called before the wait.
	aside  func()
	spent  int64
	turned bool
}

// spend fails once ctx has ended: else all who wait would go on at once, for a result that is of no use.
func (m *meter) spend(work int64) error {
	if m.spent += work; m.spent <= quickWork || m.turned {
		return nil
	}
	if m.aside != nil {
		m.aside()
	}
	err := m.turns.machines.acquire(m.ctx, m.machine, 1)
	if err != nil {
		return err
	}
	if err = m.turns.all.Acquire(m.ctx, 1); err != nil {
		m.turns.machines.release(m.machine, 1)
	}
	m.turned = err == nil
	return err
}

// on returns an environment whose work the meter counts.
func (m *meter) on(e *environment) reducer.Env {
	env := e.Env
	if env.Spend = m.spend; !m.turned {
		m.machine = env.Machine.Name
	}
	return env
}

// stop gives up the turn, and counts from nothing again.
func (m *meter) stop() {
	if m.turned {
		m.turns.all.Release(1)
		m.turns.machines.release(m.machine, 1)
	}
	m.spent, m.turned = 0, false
}
