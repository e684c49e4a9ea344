package admission

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Work is counted in the units of [reducer.Env.Spend].
const (
	// QuickWork is what may be done without a turn: about a millisecond, or a MiB of values.
	QuickWork = 1 << 20
	// largeWork is what could matter to the process's memory.
	largeWork = 16 << 20
	// memoryFactor is how much memory a step takes, for each byte of the values that it makes.
	memoryFactor = 8
)

// Costly lets only a few steps at a time do costly work, which bounds its memory and leaves the processors
// to the quick ones. One machine can have half of the turns.
type Costly struct {
	machines   *task.Shares
	all, large *semaphore.Weighted
	largeTurns int64
	stepBytes  int64
	held       atomic.Uint64 // the least that the heap has held since the last collect
}

// NewCostly shares out a process that may use so many bytes of memory.
func NewCostly(memory int64) *Costly {
	each := int64(min(max(runtime.GOMAXPROCS(0)/2, 2), 4))
	c := &Costly{machines: task.NewShares(each), all: semaphore.NewWeighted(2 * each), stepBytes: min(memory/memoryFactor, schemas.MaxStepBytes)}
	c.largeTurns = max(memory/memoryFactor/schemas.MaxStepBytes, 1)
	c.large = semaphore.NewWeighted(c.largeTurns)
	return c
}

// collect frees what the last large piece of work has left, if that is much. The collector would begin only once
// the next had taken its own.
func (c *Costly) collect() {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(samples)
	if held := samples[0].Value.Uint64(); held > c.held.Load()+uint64(c.stepBytes) {
		runtime.GC()
		metrics.Read(samples)
		c.held.Store(samples[0].Value.Uint64())
	} else if held < c.held.Load() {
		c.held.Store(held)
	}
}

// StepBytes is for [reducer.Env].
func (c *Costly) StepBytes() int64 { return c.stepBytes }

// Meter counts one piece of work, and waits for a turn once that proves costly. It must be stopped.
type Meter struct {
	Costly  *Costly
	Context context.Context
	Machine string
	// Slow, if set, is called before the wait.
	Slow func()
	// Large, if set, is called once the work proves large, when its turn has come. It says whether the
	// work must be the only large one.
	Large func() (alone bool, err error)

	spent  int64
	turned bool
	large  int64 // turns that it holds
}

// Spend fails once the context has ended: else all who wait would go on at once, for a result that is of no use.
func (m *Meter) Spend(work int64) error {
	m.spent += work
	if m.spent > QuickWork && !m.turned {
		if err := m.takeTurn(); err != nil {
			return err
		}
	}
	if m.spent > largeWork && m.large == 0 {
		return m.takeLargeTurn()
	}
	return nil
}

func (m *Meter) takeTurn() error {
	if m.Slow != nil {
		m.Slow()
	}
	err := m.Costly.machines.Acquire(m.Context, m.Machine, 1)
	if err != nil {
		return err
	}
	if err = m.Costly.all.Acquire(m.Context, 1); err != nil {
		m.Costly.machines.Release(m.Machine, 1)
	}
	m.turned = err == nil
	return err
}

func (m *Meter) takeLargeTurn() error {
	if err := m.holdLarge(1); err != nil {
		return err
	}
	m.Costly.collect()
	if m.Large == nil {
		return nil
	}
	alone, err := m.Large()
	if err == nil && alone {
		err = m.holdLarge(m.Costly.largeTurns)
	}
	return err
}

func (m *Meter) holdLarge(turns int64) error {
	m.Costly.large.Release(m.large)
	m.large = 0
	err := m.Costly.large.Acquire(m.Context, turns)
	if err == nil {
		m.large = turns
	}
	return err
}

// Stop gives up the turns, and counts from nothing again.
func (m *Meter) Stop() {
	if m.turned {
		m.Costly.large.Release(m.large)
		m.Costly.all.Release(1)
		m.Costly.machines.Release(m.Machine, 1)
	}
	m.spent, m.turned, m.large = 0, false, 0
}
