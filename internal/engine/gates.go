package engine

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
)

var noRun = reducer.Verdict{Outcome: reducer.NoRun, Reason: reducer.ErrNoRun}

// apply puts one input to the reducer, unless something that the record does not know stands in its way.
func (e *Engine) apply(ready *Ready, fold *reducer.Fold, at Moment, in Input) (Verdict, error) {
	if in.Submitter != "" && !reaches(in, fold.Record) {
		return Verdict{Verdict: noRun}, nil
	}
	switch m := in.Message.(type) {
	case reducer.Write:
		return e.write(ready, fold, at, m), nil
	case reducer.Answer:
		return e.answer(fold, at, m)
	}
	existed := fold.V != 0
	return Verdict{Verdict: fold.Apply(at.Now, in.Message), Existed: existed}, nil
}

// reaches reports whether a submitter's input may go to a run. A descendant can be given private values, so its
// root's submitter may only answer it.
func reaches(in Input, record *stored.Record) bool {
	_, isStart := in.Message.(reducer.Start)
	_, isAnswer := in.Message.(reducer.Answer)
	return isStart || in.Submitter == record.Submitter || isAnswer && record.Parent != nil && in.Submitter == record.Parent.Submitter
}

func (e *Engine) write(ready *Ready, fold *reducer.Fold, at Moment, m reducer.Write) (verdict Verdict) {
	switch m.Op {
	case protocol.OpClaim:
		if call := reducer.OpenCall(fold.Record, m.Token); call != nil && call.Callee == m.Agent && !m.Gated && fold.Gated(call) {
			return Verdict{Verdict: held, RetryIn: e.Env.Lease / 10} // it would run the call's tools unapproved, or answer without its files
		}
		verdict = e.mayClaim(fold.Record, at, m)
	case protocol.OpRelease:
		verdict = e.Leases.mayRelease(fold.ID, m.Write, at.Host)
	}
	if verdict.Outcome != reducer.Taken {
		return verdict
	}
	before := fold.Usage
	verdict.Verdict = fold.Apply(at.Now, m)
	if fold.Usage != before {
		ready.Spent = append(ready.Spent, observe.Spending{Agent: m.Agent, Usage: fold.Usage.Beyond(before)})
	}
	return verdict
}

// Hear notes the signs of life among some inputs. A step does so before it judges any claim, since they may
// all have waited for longer than a worker may be silent. Call it again after a commit that was slow.
func (e *Engine) Hear(record *stored.Record, now time.Time, inputs []Input) {
	for _, in := range inputs {
		m, isWrite := in.Message.(reducer.Write)
		if !isWrite || m.Op != protocol.OpAlive && m.Op != protocol.OpClaim {
			continue
		}
		call := reducer.OpenCall(record, m.Token)
		if call != nil && call.Callee == m.Agent && !call.Released && (m.Op == protocol.OpAlive || call.Holder != "") {
			e.Leases.renew(record.ID, m, call, now)
		}
	}
}

// mayClaim holds back a claim while the call may be with a worker that is alive, must be kept apart from
// others, or has to wait for its agent's rate.
func (e *Engine) mayClaim(record *stored.Record, at Moment, m reducer.Write) Verdict {
	call := reducer.OpenCall(record, m.Token)
	if call == nil || call.Callee != m.Agent {
		return Verdict{} // the reducer says why not
	}
	verdict := e.Leases.mayClaim(record.ID, call, m, at)
	if verdict.Outcome == reducer.Taken && e.Turn != nil {
		if wait := e.Turn(record.ID, m, at.Host); wait > 0 {
			return later(wait)
		}
	}
	return verdict
}

// answer takes an answer, or passes it on to the one descendant that waits for any of its fields.
func (e *Engine) answer(fold *reducer.Fold, at Moment, m reducer.Answer) (Verdict, error) {
	const enough = 40 // to name in a refusal
	var askers, takers []string
	descendant, search := fold.Addressee(m)
	if search {
		_, err := e.walk(fold.Run, at.Spend, e.deafTo(m), func(run *reducer.Run) (bool, error) {
			if run.Expects(m) {
				askers = append(askers, run.ID)
			} else if len(takers) < enough && run.Knows(m, true) {
				takers = append(takers, run.ID)
			}
			return len(askers) < enough, nil
		})
		if err != nil {
			return Verdict{}, err
		}
	}
	if askers == nil && !fold.Knows(m, false) { // an event may come before it is waited for
		askers = takers
	}
	if len(askers) > 1 {
		count := strconv.Itoa(len(askers))
		if len(askers) == enough {
			count += " or more"
		}
		slices.Sort(askers)
		cause := fmt.Errorf("%s runs under %s wait for %s; answer one of them by its id: %s",
			count, fold.ID, strings.Join(slices.Sorted(maps.Keys(m.Fields)), " or "), strings.Join(askers, ", "))
		return Verdict{Verdict: fold.Apply(at.Now, reducer.Unrouted{Answer: m, Cause: cause})}, nil
	}
	if len(askers) == 1 {
		descendant = askers[0]
	}
	if descendant == "" {
		return Verdict{Verdict: fold.Apply(at.Now, m)}, nil
	}
	passed := fold.Apply(at.Now, reducer.Pass{Answer: m, To: descendant})
	return Verdict{Verdict: passed, next: &reducer.Post{Run: descendant, Message: m.Onward()}}, nil
}

// deafTo returns a test for the children that surely take no field of an answer, or nil if none is known.
func (e *Engine) deafTo(m reducer.Answer) func(run string) bool {
	if e.Takes == nil || len(m.Fields) == 0 {
		return nil
	}
	return func(run string) bool {
		takes := e.Takes(run)
		for name := range m.Fields {
			if !takes.Lacks(name) {
				return false
			}
		}
		return true
	}
}

// settle finishes the verdict for a worker that goes on with its call, by the record as the step leaves it.
func (e *Engine) settle(run *reducer.Run, at Moment, in Input, verdict *Verdict) {
	m, isWrite := in.Message.(reducer.Write)
	if isWrite && (m.Op == protocol.OpResult || m.Op == protocol.OpRelease) {
		e.Leases.drop(run.ID, m.Write)
	}
	if verdict.Outcome == reducer.Held && verdict.RetryIn == 0 {
		verdict.RetryIn = e.Env.Lease
	}
	if verdict.Outcome != reducer.Taken || !isWrite && !in.upward {
		return
	}
	if isWrite {
		switch m.Op {
		case protocol.OpRecall, protocol.OpRemember:
			verdict.Summon = run.SummonOf(m.Token)
			if verdict.Summon == nil { // a later input has closed the call
				verdict.Verdict = reducer.Verdict{Outcome: reducer.Closed, Reason: reducer.ErrClosed}
			}
			return
		case protocol.OpClaim, protocol.OpAlive:
			if !e.Leases.renew(run.ID, m, reducer.OpenCall(run.Record, m.Token), at.Host) {
				verdict.Verdict, verdict.RetryIn = held, e.Env.Lease
				return
			}
		default:
			return
		}
	}
	if parent := run.Parent; parent != nil && parent.Budgeted && run.Ending == "" {
		verdict.next = &reducer.Post{Run: parent.Run, Message: reducer.ReportOf(run.Record)}
	}
}
