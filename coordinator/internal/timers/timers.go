// Package timers wakes each run at its earliest deadline, which the table has from the head of its record.
// A wake only takes a step, so one that is early or stale does no harm.
package timers

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/coordinator/internal/inbox"
	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Timers is one term's.
type Timers struct {
	Tasks     *task.Group
	Clock     *clock.Clock
	Table     *live.Table
	Inbox     *inbox.Inbox
	Admission *admission.Admission

	waking atomic.Int32
}

// Run returns when the term ends.
func (t *Timers) Run() {
	const longest = time.Second // the clock may be set meanwhile
	timer := time.NewTimer(0)
	for {
		next := t.wakeDue()
		timer.Stop()
		if next != 0 {
			timer.Reset(min(next.Sub(t.Clock.Now()), longest))
		}
		select {
		case <-timer.C:
		case <-t.Table.Sooner():
		case <-t.Tasks.Done():
			return
		}
	}
}

// wakeDue ticks some of the runs that are due, and returns when the next is, or 0.
func (t *Timers) wakeDue() schemas.Time {
	const atOnce = 1024
	t.waking.Add(1)
	defer t.waking.Add(-1)
	tick := reducer.Tick{Until: t.Clock.Now()}
	runs, next := t.Table.TakeDue(tick.Until, atOnce)
	if len(runs) > 0 {
		t.waking.Add(int32(len(runs)))
		// An answer that was stamped by now beats the timer.
		err := t.Inbox.AfterAnswers(runs, func(run string) {
			t.Admission.Wake(run, tick)
			t.waking.Add(-1)
		})
		if err != nil {
			t.Tasks.End(err)
		}
	}
	return next
}

// Skip lets time pass at once, for a test. It stops at each deadline until the runs have done what follows
// from it, and there gives workers up to a second for the calls that are out.
func (t *Timers) Skip(ctx context.Context, d time.Duration, busy func() bool) error {
	const patience, poll = time.Second, time.Millisecond
	for end := t.Clock.Now().Add(d); ; {
		next := t.wakeDue()
		for began, calm := time.Now(), 0; calm < 2; next = t.wakeDue() {
			if err := cmp.Or(task.Sleep(ctx, poll), t.Tasks.Err()); err != nil {
				return err
			}
			calm++
			if t.waking.Load() > 0 || !t.Admission.Idle() || busy() || t.Table.Summons() > 0 && time.Since(began) < patience {
				calm = 0
			}
		}
		now := t.Clock.Now()
		if now >= end && (next == 0 || next > end) {
			return nil
		}
		t.Clock.Skip(min(cmp.Or(next, end), end).Sub(now))
	}
}
