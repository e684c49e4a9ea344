// Package admission decides what goes next, so that no caller, customer, machine or tree of runs takes all there is
// of anything: requests from outside, work that the engine makes for itself, agents' workers, keys, and costly steps.
package admission

import (
	"sync/atomic"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// maxAdmitted bounds the memory that unanswered requests hold. Past it, callers are told to come back.
	maxAdmitted     = 64 << 20
	requestOverhead = 4 << 10
)

// Admission is one term's. It is safe for concurrent use.
type Admission struct {
	Calls *Calls
	Keys  *Keys

	table *live.Table
	post  Post

	admitted atomic.Int64
	starting *task.Shares // of admitted, by machine
	pacer    pacer
}

// Post hands a run an input. It calls slow if the step proves costly, and then done. Neither blocks.
type Post func(run string, in engine.Input, slow func(), done func(engine.Verdict))

// Parts is what admission works with.
type Parts struct {
	Tasks  *task.Group
	Table  *live.Table
	Pauses *Pauses
	Post   Post
	Send   Send
	// Policy returns that of a machine's newest revision, or nil.
	Policy func(machine string) (*compiled.Concurrency, error)
	Now    func() schemas.Time
	// Since is when an earlier leader may have given an agent its last turn.
	Since time.Time
}

// New returns a term's admission, which works until the tasks end.
func New(p Parts) *Admission {
	a := &Admission{
		table: p.Table, post: p.Post, starting: task.NewShares(maxAdmitted / 4),
		pacer: pacer{lanes: map[string]*lane{}, recovering: map[recovery]struct{}{}},
	}
	a.Calls = &Calls{
		table: p.Table, send: p.Send, since: p.Since, tend: func(run string, in engine.Input) { a.Tend("summons", run, in, nil) },
		lines: map[string]*line{}, runs: map[string]*caller{}, out: map[*call]struct{}{}, timed: map[*line]struct{}{}, sooner: make(chan struct{}, 1),
	}
	a.Keys = &Keys{
		pauses: p.Pauses, policy: p.Policy, now: p.Now, tend: func(run string, in engine.Input) { a.Tend("keys", run, in, nil) },
		opened: make(chan struct{}), machines: map[string]*machineKeys{}, posted: make(chan struct{}, 1),
	}
	p.Table.Tell(a.Keys.Moved)
	p.Tasks.Go(func() { a.Calls.run(p.Tasks) })
	p.Tasks.Go(func() { a.Keys.run(p.Tasks) })
	return a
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
