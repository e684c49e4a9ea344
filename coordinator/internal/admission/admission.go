// Package admission decides what goes next, so that no caller, machine or tree of runs takes all there is of
// anything: requests from outside, work that the engine makes for itself, agents' rates, and costly steps.
package admission

import (
	"sync/atomic"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/task"
)

const (
	// maxAdmitted bounds the memory that unanswered requests hold. Past it, callers are told to come back.
	maxAdmitted     = 64 << 20
	requestOverhead = 4 << 10
)

// Admission is one term's. It is safe for concurrent use.
type Admission struct {
	table *live.Table
	post  Post

	admitted atomic.Int64
	starting *task.Shares // of admitted, by machine
	pacer    pacer
	rates    rates
}

// Post hands a run an input. It calls slow if the step proves costly, and then done. Neither blocks.
type Post func(run string, in engine.Input, slow func(), done func(engine.Verdict))

// New returns a term's admission. Since is when an earlier leader may have given an agent its last turn.
func New(table *live.Table, post Post, since time.Time) *Admission {
	return &Admission{
		table: table, post: post, starting: task.NewShares(maxAdmitted / 4),
		pacer: pacer{lanes: map[string]*lane{}, recovering: map[recovery]struct{}{}},
		rates: rates{since: since, last: map[string]time.Time{}, turns: map[string]time.Time{}},
	}
}

// Ticket is a request's place. It must be released.
type Ticket struct {
	admission *Admission
	machine   string
	weight    int64
}

// Admit counts a request of some size against the limit. A start names its machine, which leaves room for
// other machines, and for the workers whose writes end runs.
func (a *Admission) Admit(machine string, bytes int) (_ Ticket, ok bool) {
	weight := int64(bytes + requestOverhead)
	if a.admitted.Add(weight) > maxAdmitted || machine != "" && !a.starting.TryAcquire(machine, weight) {
		a.admitted.Add(-weight)
		return Ticket{}, false
	}
	return Ticket{a, machine, weight}, true
}

// Release gives the place up.
func (t Ticket) Release() {
	t.admission.admitted.Add(-t.weight)
	if t.machine != "" {
		t.admission.starting.Release(t.machine, t.weight)
	}
}
