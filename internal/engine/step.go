// Package engine is the one step by which a run moves: inputs are gated and folded into its record, and out
// comes all that is to be stored, sent and answered. It does no I/O of its own, and starts no goroutine.
// A coordinator, `stagebell test` and the simulator all go round the same loop:
//
//	ready, err := e.Step(run, moment, inputs)
//	// store ready.Values, then commit ready.Packed
//	// carry out ready.Effects, then hand out ready.Verdicts
//	run.Advance(ready)
//
// After an error, or a commit that fails, the run must be loaded again.
package engine

import (
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Engine holds what steps stand on. It is safe for concurrent use.
type Engine struct {
	Env reducer.Env
	// Record reads another run's newest record, which is nil if there is no such run.
	Record func(run string) (*stored.Record, error)
	// Takes, if set, returns the fields that a child or its descendants could take now, which spares reading it.
	Takes func(run string) stored.Names
	// Leases, if set, decides between workers. Without it, the record alone does.
	Leases *Leases
	// Turn, if set, says how long a worker must wait before it begins the call that it claims.
	Turn func(run string, claim reducer.Write, now time.Time) time.Duration
}

// Run is one run between steps.
type Run struct {
	ID string
	// Record is nil if there is no such run. A step changes it in place.
	Record *stored.Record
	packed []byte
	// done is how far the record's effects have been carried out.
	done reducer.Progress
}

// Loaded returns a run as the store has it. Whoever committed it has carried out its effects, or else
// an input will ask for them again.
func Loaded(id string, record *stored.Record, packed []byte) Run {
	if record == nil {
		return Run{ID: id}
	}
	return Run{ID: id, Record: record, packed: packed, done: reducer.ProgressOf(record)}
}

// Bytes is the size of the run's packed record.
func (r *Run) Bytes() int { return len(r.packed) }

// Input is a message for one run.
type Input struct {
	Message reducer.Message
	// Repeat has the effects of earlier revisions carried out again.
	Repeat bool
	// Summon asks for the summon of an attempt whose turn has come.
	Summon Wanted
	// Arrival is set for a start that has come through the inbox.
	Arrival stored.Arrival
	// Submitter, if set, sent it, and may see only the runs that it started.
	Submitter string
	// Asked, with a child's start, is the revision of the parent that asks for it.
	Asked uint64
	// upward marks a report that asks whether the ancestors' budgets allow a call to go on.
	upward bool
}

// Wanted names an attempt by its number. Resent is as in [schemas.Summon].
type Wanted struct {
	N      int
	Resent bool
}

// Moment is the circumstances of one step.
type Moment struct {
	Now schemas.Time
	// Host is the monotonic time, for leases.
	Host time.Time
	// Waited is how long ago the inputs were taken. Whatever has come since is not among them.
	Waited time.Duration
	// Doomed says that an ancestor is ending, whose cancellation has yet to come down to this run.
	Doomed bool
	// Ask, if set, reports whether a run may have the place that it waits for, and fills in its arrival. Without it, every run may.
	Ask func(machine string, ticket *stored.Ticket, arrival stored.Arrival) (granted bool, err error)
	// Spend and Recall are as in [reducer.Env].
	Spend  func(units int64) error
	Recall func(attempt int) bool
}

// Ready is a finished step.
type Ready struct {
	// Packed is the next revision, or nil if nothing has changed.
	Packed []byte
	Head   stored.Head
	Values map[string][]byte
	reducer.Effects
	// Wanted has the summons that the inputs have asked for, as far as their attempts are still out.
	Wanted []reducer.Summon
	// TakesKey means that the revision is right only if nobody else has given that place away.
	TakesKey bool
	// Repeated is the last attempt whose effects have been carried out before.
	Repeated int
	// Change has the record after the step, which is nil if there is no such run, and its new events.
	observe.Change
	Verdicts []Verdict // one for each input
}

// maxInputs is the most that one step takes.
const maxInputs = 512

// Take returns how many of n waiting inputs belong in the run's next step.
func (r *Run) Take(n int, input func(i int) Input) int {
	if r.Record == nil {
		return min(n, 1) // it may be a start, which decides what machine the rest are for
	}
	for i := 1; i < min(n, maxInputs); i++ {
		switch input(i).Message.(type) {
		case reducer.Retry, reducer.Migrate, reducer.Purge: // they go by what has been committed
			return i
		}
		switch input(i - 1).Message.(type) {
		case reducer.Purge, reducer.Retry, reducer.Migrate: // what follows is for no run or a new one, or must not share a refusal
			return i
		}
	}
	return min(n, maxInputs)
}

// ErrStuck reports a run that can neither move nor be failed.
var ErrStuck = errors.New("the run cannot be moved")

// PanicError is a panic in a step. A record which no release would write can cause one.
type PanicError struct {
	Cause any
	Stack []byte
}

func (e *PanicError) Error() string {
	return fmt.Sprint("the coordinator could not follow it: ", e.Cause)
}

// Contain turns a panic into a [PanicError]. Defer it directly.
func Contain(err *error) {
	if cause := recover(); cause != nil {
		*err = &PanicError{cause, debug.Stack()}
	}
}

// ErrTooCostly fails the run in place of the step, if [Moment.Spend] returns it.
var ErrTooCostly = errors.New("its next step does not fit in the coordinator's memory")

// Step takes some inputs. If their revision cannot be made, it refuses them all, and fails the run.
func (e *Engine) Step(run *Run, at Moment, inputs []Input) (*Ready, error) {
	ready, cause := e.step(run, at, inputs)
	if cause == nil {
		return ready, nil
	}
	instead := Input{Message: reducer.Fail{Kind: schemas.KindFailed, Cause: cause}, Repeat: repeats(inputs)}
	if errors.As(cause, new(reducer.Refusal)) {
		instead.Message = reducer.Tick{}
	} else if !hopeless(cause) {
		return nil, cause
	}
	at.Spend, ready = nil, new(Ready)
	if run.Record != nil {
		err := run.reload()
		if err == nil {
			ready, err = e.step(run, at, []Input{instead})
		}
		if hopeless(err) {
			return nil, fmt.Errorf("%w: %w", ErrStuck, cause)
		} else if err != nil {
			return nil, err
		}
	}
	ready.Verdicts = make([]Verdict, len(inputs))
	for i, in := range inputs {
		ready.Verdicts[i].Verdict = reducer.Refuse(cause)
		ready.conclude(run.ID, in, &ready.Verdicts[i])
	}
	return ready, nil
}

func hopeless(err error) bool {
	return err != nil && (errors.Is(err, reducer.ErrTooLarge) || errors.Is(err, ErrTooCostly) || errors.As(err, new(*PanicError)))
}

func repeats(inputs []Input) bool {
	return slices.ContainsFunc(inputs, func(in Input) bool { return in.Repeat })
}

func (e *Engine) step(run *Run, at Moment, inputs []Input) (_ *Ready, err error) {
	defer Contain(&err)
	ready := &Ready{Verdicts: make([]Verdict, len(inputs))}
	record, done := run.Record, run.done
	if record == nil {
		record, done = reducer.Seed(run.ID, inputs[0].Message), reducer.Progress{Status: schemas.StatusRunning}
	}
	if record == nil {
		ready.Verdicts[0].Verdict = noRun
		return ready, nil
	}
	env := e.Env
	env.Spend, env.Recall = at.Spend, at.Recall
	reading, err := reducer.Read(env, record)
	if err != nil {
		return nil, err
	}
	ready.Begin(record)
	revision := reading.Open()
	if at.Doomed && run.Record != nil {
		revision.Apply(at.Now, reducer.Cancel{})
	}
	e.Hear(record, at.Host, inputs)
	for i, in := range inputs {
		if ready.Verdicts[i], err = e.apply(ready, revision, at, in); err != nil {
			return nil, err
		}
		if err := ready.askForPlace(revision, at, in); err != nil {
			return nil, err
		}
	}
	if at.Doomed { // it may only now have been started, or taken on again
		revision.Apply(at.Now, reducer.Cancel{})
	}
	changes, err := revision.Close()
	if err != nil {
		return nil, err
	}
	if changes.Record != nil || run.Record != nil {
		ready.Record, ready.Packed, ready.Values = record, changes.Record, changes.Values
		ready.Events, ready.Head = reducer.Address(record, changes.Events), HeadOf(reading)
		ready.Head.Flags.Set(stored.Announces, slices.ContainsFunc(ready.Events, Announced))
		ready.Head.Flags.Set(stored.Waits, slices.ContainsFunc(ready.Events, func(e schemas.Event) bool { return e.Type == schemas.EventWaiting }))
		if err := ready.plan(reading, done, inputs); err != nil {
			return nil, err
		}
	}
	for i, in := range inputs {
		ready.conclude(run.ID, in, &ready.Verdicts[i])
		e.settle(reading, at, in, &ready.Verdicts[i])
	}
	return ready, nil
}

// HeadOf returns a run's head, but for what depends on one revision's events.
func HeadOf(run *reducer.Run) stored.Head {
	head := stored.HeadOf(run.Record)
	head.Due = run.Due()
	head.Flags.Set(stored.Asks, run.Asks())
	head.Flags.Set(stored.Listens, run.Listens())
	if run.Parent != nil {
		head.Takes = run.Takes()
	}
	return head
}

// Announced reports whether an event is kept for other systems: an ending, or a user's own.
func Announced(e schemas.Event) bool { return e.Type.Ending() || spec.Emitted(e) }

func (r *Ready) plan(run *reducer.Run, done reducer.Progress, inputs []Input) (err error) {
	for _, in := range inputs {
		if in.Summon.N == 0 {
			continue
		}
		if s := run.SummonOf(run.Token(&stored.Call{N: in.Summon.N})); s != nil {
			s.Resent = in.Summon.Resent
			r.Wanted = append(r.Wanted, reducer.Summon{N: in.Summon.N, Summon: s})
		}
	}
	r.Repeated = done.Attempts
	if repeats(inputs) {
		done = reducer.Progress{}
	}
	r.Effects, err = run.Effects(done, r.Events)
	r.Summons = slices.DeleteFunc(r.Summons, func(s reducer.Summon) bool { return s.N <= r.Repeated }) // they go out when wanted
	return err
}

// Advance notes that a step has been committed, and its effects carried out.
func (r *Run) Advance(ready *Ready) {
	if ready.Record == nil {
		return
	}
	if ready.Packed != nil {
		r.Record, r.packed = ready.Record, ready.Packed
	}
	r.done = reducer.ProgressOf(r.Record)
	if r.Record.Purging {
		*r = Run{ID: r.ID}
	}
}
