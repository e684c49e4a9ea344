package runs

import (
	"container/list"
	"errors"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// actor moves one run. One task at a time touches it, but for mail, place and stalled, which the runs' lock guards.
type actor struct {
	runs  *Runs
	parts *Parts
	mail  []Mail
	place *list.Element
	// stalled is why the step under way must wait, for those who post meanwhile.
	stalled error

	loaded bool
	run    engine.Run
	seq    uint64
	asOf   uint64 // as in [store.Base], for the step that has loaded the record
	// asked has the tickets that its steps have asked with, since it took its mail.
	asked []asking
	// recalled has the attempts that its steps have taken back from admission, since one was last carried out.
	recalled []int
}

func (a *actor) weight() int { return a.run.Bytes() + cacheOverhead }

// inLine reports whether the run waits for its key, or a call of its for an answer, such as an approval.
func (a *actor) inLine() bool {
	record := a.run.Record
	for i := range record.Calls {
		if c := &record.Calls[i]; c.Suspended() && c.Suspension != nil && c.Suspension.Asks() {
			return true
		}
	}
	return stored.TicketOf(record).Stand == stored.Queued
}

func (a *actor) forget() { a.loaded, a.run = false, engine.Run{ID: a.run.ID} }

// serve deals with some mail, and reports whether the actor is free for more. It is not once the term has ended, or
// while a commit is under way: the outcome of that takes up its work.
func (a *actor) serve(mail []Mail) (free bool) {
	term := a.parts.Term
	if m := mail[0]; m.CopyThrough != 0 {
		err := term.Persist(term, "copying a record", func() error { return a.copy(m.CopyThrough) })
		if term.Err() == nil {
			m.Done(engine.Verdict{Verdict: reducer.Refuse(err)})
		}
		return term.Err() == nil
	}
	s := &step{mail: mail, taken: time.Now(), reload: slices.ContainsFunc(mail, repeats)}
	return a.conclude(s, a.begin(s))
}

// conclude takes what has come of a step. It has the step taken again if need be, and hands out the verdicts. It reports
// what [actor.serve] does.
func (a *actor) conclude(s *step, err error) (free bool) {
	term := a.parts.Term
	for !errors.Is(err, errCommitting) {
		a.release(s)
		if term.Err() != nil {
			return false
		}
		if errors.Is(err, errGone) {
			a.runs.putBack(a, s.mail[1:])
			return a.serve(s.mail[:1])
		}
		if err != nil {
			s = a.after(s, err)
		}
		if s.verdicts != nil || len(s.mail) == 0 {
			a.handOut(s)
			return true
		}
		err = a.begin(s)
	}
	return false
}

// after returns the step that follows one that has failed. If it is of no use to try, that has its verdicts.
func (a *actor) after(failed *step, err error) *step {
	a.forget()
	s := &step{mail: failed.mail, taken: failed.taken, reload: true}
	switch {
	case errors.Is(err, streams.ErrConflict), errors.Is(err, errUnsure):
	case lasting(err):
		s.verdicts = a.refuse(s.mail, err)
	default:
		if a.setback(err) {
			s.mail = turnAway(s.mail, err)
		}
		if len(s.mail) > 0 {
			_ = task.Pause(a.parts.Term) // the next round sees the end of the term
		}
	}
	return s
}

func (a *actor) handOut(s *step) {
	a.runs.stall(a, nil)
	a.mendAdmission()
	for i, m := range s.mail {
		if m.Done != nil {
			a.hand(m, s.verdicts[i])
		}
	}
	if record := a.run.Record; record != nil && record.Status.Ended() && a.runs.tellEnd(record) {
		a.forget() // the record is theirs now
	}
}

func repeats(m Mail) bool { return m.Repeat }

func lasting(err error) bool {
	return task.Lasting(err) || errors.Is(err, engine.ErrStuck) || errors.Is(err, reducer.ErrNoMachine) || errors.As(err, new(*engine.PanicError))
}

func (a *actor) refuse(mail []Mail, cause error) []engine.Verdict {
	if !errors.As(cause, new(*schemas.APIError)) { // which is the caller's mistake
		a.complain(cause)
	}
	verdict := reducer.Refuse(cause)
	for _, m := range mail {
		if start, _ := reducer.StartIn(m.Message); start.Parent != nil {
			a.tellParent(start.Parent.Root, m.Message, verdict)
		}
	}
	return slices.Repeat([]engine.Verdict{{Verdict: verdict}}, len(mail))
}

// tellParent fails the call of a child that can never be started or cancelled. A child whose record cannot be
// read may be a newer release's, so its parent goes on waiting.
func (a *actor) tellParent(root string, m reducer.Message, refusal reducer.Verdict) {
	p := a.parts
	if errors.Is(refusal.Reason, stored.ErrUnreadable) {
		return
	}
	var child *stored.Record
	err := p.Term.Persist(p.Term, "reading a run", func() error {
		revision, err := p.Store.InBucket(p.Term, a.run.ID)
		child = revision.Record
		return err
	})
	if err != nil {
		return
	}
	if _, cancels := m.(reducer.Cancel); cancels && child != nil && !child.Status.Ended() {
		child = nil // it will never report its end
	}
	if receipt, ok := reducer.Receipt(reducer.Post{Run: a.run.ID, Message: m}, child, refusal); ok {
		p.Admission.Forward(root, 0, []reducer.Post{receipt}, 0)
	}
}

func (a *actor) complain(err error) {
	line := a.parts.Term.Setbacks.Error().Err(err).Str("run", a.run.ID)
	if panicked, ok := errors.AsType[*engine.PanicError](err); ok {
		line = line.Bytes("stack", panicked.Stack)
	}
	line.Msg("cannot move a run")
}

// hand gives out a verdict. A fault in one taker must not keep the others from theirs.
func (a *actor) hand(m Mail, verdict engine.Verdict) {
	var err error
	defer func() {
		if err != nil {
			a.complain(err)
		}
	}()
	defer engine.Contain(&err)
	m.Done(verdict)
}
