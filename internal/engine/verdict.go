package engine

import (
	"errors"
	"fmt"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Verdict is what came of an input. It holds once the step has been committed.
type Verdict struct {
	reducer.Verdict
	// RetryIn is how long a worker is to wait, after [reducer.Later] or [reducer.Held].
	RetryIn time.Duration
	// Alone is as in [protocol.Reply] or, after [reducer.Later], stands for [protocol.VerdictClear].
	Alone bool
	// Existed tells the repeat of a start from the first.
	Existed bool
	// Run is as the step has left it, and is empty if there is no such run.
	Run  Outline
	Tree stored.Tree
	// Summon is that of the call, for a write that uses its memory.
	Summon *schemas.Summon

	// next is where the matter goes before the verdict is final: see [Deliver].
	next *reducer.Post
}

// Outline is the little that a verdict says of its run.
type Outline struct {
	ID, Machine, State string
	Status             schemas.Status
	Started            schemas.Time
}

// Summary returns it as callers get it.
func (o Outline) Summary() schemas.Summary {
	return schemas.Summary{ID: o.ID, Machine: o.Machine, Status: o.Status, State: o.State, Started: o.Started}
}

var (
	held     = reducer.Verdict{Outcome: reducer.Held, Reason: reducer.ErrHeld}
	errLater = errors.New("not yet")
)

func later(wait time.Duration) Verdict {
	return Verdict{Verdict: reducer.Verdict{Outcome: reducer.Later, Reason: errLater}, RetryIn: wait}
}

// Err words a verdict for whoever sent an input to a run, and is nil if it was taken.
func (v Verdict) Err(run string) error {
	switch {
	case v.Outcome == reducer.Taken:
		return nil
	case v.Outcome == reducer.NoRun:
		return NoSuchRun(run)
	case schemas.CodeOf(v.Reason) != "":
		return v.Reason
	}
	refusal := &schemas.APIError{Code: schemas.CodeRefused, Message: fmt.Sprint(v.Reason)}
	if misfits, ok := errors.AsType[*fieldtype.Misfits](v.Reason); ok {
		refusal.Fields = misfits.Of
	}
	return refusal
}

// NoSuchRun is the error for a run that does not exist, or that its caller may not see.
func NoSuchRun(run string) error {
	return protocol.Errorf(schemas.CodeNotFound, "there is no run %q", run)
}

// conclude gives a verdict its run, and tells a parent what came of its post.
func (r *Ready) conclude(id string, in Input, verdict *Verdict) {
	if record := r.Record; record != nil {
		verdict.Run = Outline{ID: id, Machine: record.Machine, Status: record.Status, State: record.State, Started: record.Started}
		verdict.Tree = stored.TreeOf(record)
	}
	if receipt, ok := reducer.Receipt(reducer.Post{Run: id, Message: in.Message}, r.Record, verdict.Verdict); ok {
		r.Posts = append(r.Posts, receipt)
	}
}

// Send hands a run an input, and calls done with the verdict.
type Send func(run string, in Input, done func(Verdict))

// Deliver is send for an input from outside, which other runs of the tree may have a say in. An answer
// goes on to the descendant that asks, and a worker goes on only if every budget above it allows that.
func Deliver(send Send, run string, in Input, done func(Verdict)) {
	send(run, in, func(verdict Verdict) {
		switch next := verdict.next; {
		case next == nil:
			done(verdict)
		case verdict.Outcome == reducer.PassedOn:
			Deliver(send, next.Run, Input{Message: next.Message}, func(below Verdict) {
				passed := reducer.Passed{Answer: in.Message.(reducer.Answer), Taken: below.Outcome == reducer.Taken}
				send(run, Input{Message: passed}, func(Verdict) { done(below) })
			})
		default:
			askAbove(send, verdict, done)
		}
	})
}

// askAbove is apart from [Deliver], or every verdict would be put on the heap.
func askAbove(send Send, verdict Verdict, done func(Verdict)) {
	Deliver(send, verdict.next.Run, Input{Message: verdict.next.Message, upward: true}, func(above Verdict) {
		// The cancellation is on its way down. A stop before it would pass for a clean failure.
		if above.Outcome == reducer.Closed || above.Outcome == reducer.Later {
			verdict = later(50 * time.Millisecond)
		}
		done(verdict)
	})
}
