package sim

import (
	"errors"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// fate is what the ledger knows of the end of a run's steps.
type fate struct {
	held, left bool
	// dropped means that a migration may have taken a step from it, which no retry can build on.
	dropped bool
	// moved means that it has ever been migrated, and undoesAgain that it has been asked to undo once more.
	moved, undoesAgain bool
	// leftAt is when a cancel with no undo was acknowledged.
	leftAt schemas.Time
	// leftIn is the revision in which it stopped its work and left its steps, both at once.
	leftIn uint64
	// undoAsked counts the retries of its undos that operators have sent, less those that it has taken.
	undoAsked int
}

// fates has operators deal with runs that are held, that are undoing, and that have ended with steps left.
var fates = feature{
	reaches: []string{
		"run held", "child held", "sibling held", "event taken while held", "held run retried", "held run cancelled", "held child resumed",
		"held child undone", "held run migrated", "step made again, and undone once", "steps left", "steps left in a child", "compensation cut off",
		"undone again", "child undone again", "compensation with an input", "migration while undoing", "state renamed",
	},
	begin: func(m *mesh) {
		m.onJob(func(j *job) { // failures come more often where children have work to keep
			a, _ := m.ledger.find(j.Run, j.Token)
			needs := j.Resumed > 0 && slices.Contains(callers, j.Agent) || slices.ContainsFunc(a.calls, func(c *call) bool { return c.neededBy != nil })
			holds := a.parent != nil && a.root().chart.onFailure == "hold"
			if !a.root().revived && (needs && m.chance(25) || holds && m.chance(m.storm.failure)) {
				j.failure = stageworker.Final(errors.New(refusal))
			}
		})
		m.onEvent(func(r revision, e *schemas.Event) {
			a := r.account
			switch {
			case e.By != "" && r.held:
				m.reach("event taken while held")
			case e.Held && r.parent == nil:
				m.tendHeld(a)
			case e.Type == schemas.EventDelegate && e.Undoes != "" && m.meddles(m.storm.operator):
				m.after(m.soon()/4, func() { m.tendUndoing(a) })
			case e.Type.Ending() && r.parent == nil && a.hasStepsLeft() && m.meddles(70):
				m.after(m.soon(), func() { m.undoAgain(a) })
			}
		})
		m.onArchived(func(a *account) {
			if a.parent == nil && a.hasStepsLeft() && m.meddles(50) {
				m.undoAgain(a)
			}
		})
	},
}

func (m *mesh) tendHeld(a *account) {
	if a.chart.hears() {
		m.answer(a.id, "pings", 0)
	}
	if m.revised && m.chance(40) {
		m.migrate(a)
	}
	if m.meddles(30) {
		m.after(m.soon(), func() { m.cancelWith(a, m.chance(30)) })
	}
}

func (m *mesh) tendUndoing(a *account) {
	if m.revised && m.chance(60) {
		m.migrate(a)
	} else {
		m.cancelWith(pick(m.dice, a, a.root()), true)
	}
}

// hasStepsLeft reports whether a run or a descendant has surely ended for good without undoing a step.
func (a *account) hasStepsLeft() bool {
	certain := func(s step) bool { return s.certain }
	own := len(a.stuck) > 0 || a.left && slices.ContainsFunc(a.saga, certain)
	return a.ended && !a.held && (own || slices.ContainsFunc(a.children, (*account).hasStepsLeft))
}

func (m *mesh) undoAgain(a *account) {
	due, seq := a.hasStepsLeft(), a.seq
	a.undoAsked++
	m.ask(a.id, topology.APIRetry, &protocol.RetryRequest{Run: a.id, Failed: a.record.Updated, Undo: true}, func(err error) {
		if m.ledger.changed(a) || m.ledger.clockWentBack {
			return
		}
		must(err != nil || a.undoesAgain, durable, "a retry of undos is acknowledged that is not stored")
		must(err == nil || !due || a.seq != seq, reverse, "%s has steps left, and will not undo them: %v", short(a.id), err)
	})
}

// mustHold reports whether a run's failure must hold it, as far as the charts tell.
func (a *account) mustHold() bool {
	if a.chart.onFailure != "" || a.parent == nil {
		return a.chart.onFailure == "hold"
	}
	return !a.undoes && !a.parent.moved && a.parent.mustHold()
}

// mayLeave reports whether an operator has wanted the steps of a run, or of an ancestor, left.
func (l *ledger) mayLeave(a *account) bool {
	return l.cancelAsked[a.id] || a.parent != nil && l.mayLeave(a.parent)
}

// compensating follows a run that begins to undo its steps.
func (r revision) compensating(e *schemas.Event) {
	r.dropDoubles()
	if r.undoesAgain {
		return
	}
	if r.record.Ending == schemas.StatusFailed && r.mustHold() {
		must(r.state.fails || r.parent != nil && r.chart.budget > 0 && r.record.Usage.Tokens() > r.chart.budget, spared, "%s fails, and undoes its steps", short(r.id))
	}
	must(r.leftAt == 0, unwanted, "%s begins to undo after it was told not to", short(r.id))
	if p := r.parent; p != nil && p.leftAt != 0 && e.Time > p.leftAt && !r.doomed && !r.clockWentBack {
		stoppedThen := func(t *attempt) bool { return t.child == r.id && t.stopped != 0 && t.closedAt == p.leftIn }
		for _, t := range p.attempts {
			must(!stoppedThen(t), unwanted, "%s begins to undo after its parent was told not to", short(r.id))
		}
	}
}

// sealFate follows a run's end.
func (r revision) sealFate(e *schemas.Event) {
	r.held, r.left = e.Held, r.record.Fate == stored.FateLeave
	holdsChild := slices.ContainsFunc(r.children, func(child *account) bool { return child.held })
	must(r.held || !holdsChild, spared, "a run ends for good, and its child stays held")
	must(!r.left || r.mayLeave(r.account), unwanted, "a run leaves its steps, and nobody has asked it to")
	if r.left && len(r.saga) > 0 {
		r.reach(map[bool]string{true: "steps left", false: "steps left in a child"}[r.cancelAsked[r.id]])
	}
	if !r.held {
		must(r.parent != nil || e.Type != schemas.EventFailed || !r.mustHold() || r.state.fails || r.left || r.undoesAgain || r.moved, spared, "a run fails, and is not held")
		return
	}
	must(r.undone == 0 && e.Type != schemas.EventCompleted, spared, "a run is held that has completed, or has undone a step")
	must(r.chart.onFailure != "undo" || r.moved, spared, "a run is held whose machine says to undo")
	switch {
	case r.parent == nil:
		must(e.Type == schemas.EventFailed, spared, "a root is held that has not failed")
		must(r.mustHold() || holdsChild || r.moved || r.revived, spared, "a root is held that has no reason to be")
		r.reach("run held")
	case e.Type == schemas.EventFailed:
		r.reach("child held")
	default:
		r.reach("sibling held")
	}
}

// checkFate holds for every revision.
func (r revision) checkFate() {
	must(r.record.Held == r.held, spared, "the record is held, and its events are not, or the other way round")
	if r.record.Fate == stored.FateLeave && r.leftIn == 0 {
		r.leftIn = r.place
	}
}

// goOn follows a repair that takes up a run which has ended for its steps' sake, and reports whether it is one.
func (r revision) goOn(e *schemas.Event) bool {
	switch {
	case strings.HasPrefix(e.Reason, "cancelled"):
		_, asked := r.cancelAsked[r.id]
		must(r.held && (asked || r.parent != nil || r.chart.keys.busy == "replace"), spared, "a held run is cancelled that nobody has cancelled")
		r.reach(map[bool]string{true: "held run cancelled", false: "held child undone"}[r.parent == nil])
	case strings.HasPrefix(e.Reason, "undoing"):
		must(r.ended && !r.held, reverse, "a run undoes again that has not ended for good")
		if r.parent == nil {
			r.undoAsked--
			must(r.undoAsked >= 0, once, "a run undoes again that no operator has asked to, or twice")
		}
		r.reach(map[bool]string{true: "undone again", false: "child undone again"}[r.parent == nil])
		for _, s := range slices.Backward(r.stuck) {
			r.saga = append(r.saga, s)
		}
		r.undoesAgain, r.stuck, r.left, r.leftAt = true, nil, false, 0
	default:
		return false
	}
	r.ended, r.held, r.revived = false, false, true
	return true
}

// moveSteps follows a migration: the steps are undone as the new chart says.
func (r revision) moveSteps(to *chart, undoing bool) {
	// move reports whether a step stays.
	move := func(s *step) bool {
		s.state = to.nameOf(s.state)
		if now := to.state(s.state); now.undo != "" {
			s.undo, s.told = now.undo, now.told
			return true
		}
		return !undoing
	}
	if len(r.calls) > 0 && r.calls[0].undoes != "" {
		c := r.calls[0]
		if moved := c.step; move(&moved) && moved.undo == c.step.undo && moved.told == c.step.told {
			c.step, c.undoes = moved, moved.state
		} else {
			r.cut()
		}
	}
	for _, steps := range []*[]step{&r.saga, &r.stuck} {
		var kept []step
		for _, s := range *steps {
			if move(&s) {
				kept = append(kept, s)
			} else {
				r.dropped = true
			}
		}
		*steps = kept
	}
}
