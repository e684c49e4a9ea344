package sim

import (
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// step is a call that a failure must undo or, if it is not certain, may.
type step struct {
	name, state, undo string
	input, output     string
	finished          bool
	told              bool // as in its state
	// order is odd for calls with no result. Those that end between the same two successes go in any order.
	order   int
	certain bool
}

// sent is what its compensation is to be given.
func (s step) sent() string {
	switch {
	case s.told:
		return fmt.Sprintf(`{"done":%t,"texts":[%q,%q]}`, s.finished, s.input, s.output)
	case s.finished:
		return s.output
	}
	return s.input
}

func (r revision) remember(c *call, output string, succeeded bool) {
	s := step{
		name: c.name, state: r.state.name, undo: r.state.undo, told: r.state.told, input: c.input, output: output, finished: succeeded,
		order: r.clock + 1, certain: succeeded || c.unfinished > 0,
	}
	if succeeded {
		r.clock += 2
		s.order = r.clock
	}
	if s.undo != "" && (s.certain || c.unsure) {
		r.saga = append(r.saga, s)
	}
}

// undo follows the first attempt at a compensation.
func (r revision) undo(c *call, e *schemas.Event) {
	must(len(r.calls) == 0 && !slices.ContainsFunc(r.children, atWork), reverse, "a compensation begins while another call is out")
	for _, t := range r.attempts {
		if t.guarded && len(t.jobs) == 1 && t.jobs[0].working && !crashed(t.jobs[0].worker.conn) && !t.reassigned() {
			must(e.Time >= t.stopped.Add(r.mesh.lease), reverse, "a compensation overtakes a call that has not stopped")
		}
	}
	open := reducer.OpenCall(r.record, e.Call)
	if open == nil && r.record.Fate == stored.FateLeave { // a cancel has come in the same revision
		return
	}
	must(open != nil && open.Input != nil, reverse, "a compensation is dropped before it has left")
	c.input, _ = r.load(*open.Input).(string)

	fits := func(s step) bool { return s.state == e.Undoes && s.undo == e.Agent && s.sent() == c.input }
	i := len(r.saga) - 1
	for i >= 0 && !fits(r.saga[i]) {
		i--
	}
	must(i >= 0, reverse, "%s is undone with %.40q, which is no step's that is left", e.Undoes, c.input)
	s := r.saga[i]
	c.name, c.step = s.name+"/undo", s
	c.step.certain = true
	if s.told {
		r.reach("compensation with an input")
	}
	if twin := slices.IndexFunc(r.saga[:i], func(old step) bool { return old.certain && fits(old) }); twin >= 0 && !s.certain {
		r.saga[twin].certain = false // this may be the one that is meant
	}
	r.saga = slices.DeleteFunc(slices.Delete(r.saga, i, i+1), func(newer step) bool {
		must(!newer.certain || newer.order <= s.order, reverse, "%s is undone before a newer step in %s", s.state, newer.state)
		return newer.order > s.order
	})
	r.undone++
	if r.undone > 1 {
		r.reach("several steps undone")
	}
	if s.order%2 == 1 {
		r.reach("unknown outcome undone")
	}
}

// reassigned reports whether a worker may have been given the attempt in another's place. Only that one is waited for.
func (t *attempt) reassigned() bool {
	return slices.ContainsFunc(t.holders, func(h *holder) bool { return h.again && h.claims > h.denials })
}

// dropDoubles follows a run that begins to undo. A call that was cut off, and that a retry has made again, is undone once.
func (r revision) dropDoubles() {
	for i := len(r.saga) - 1; i >= 0 && r.record.Revived; i-- {
		old := r.saga[i]
		later := func(s step) bool { return s.name == old.name && s.undo == old.undo && !old.finished }
		if slices.ContainsFunc(r.saga[i+1:], func(s step) bool { return later(s) && s.certain }) {
			r.reach("step made again, and undone once")
			r.saga = slices.Delete(r.saga, i, i+1)
		} else if slices.ContainsFunc(r.saga[i+1:], later) {
			r.saga[i].certain = false
		}
	}
}

// checkUnwound holds that a run ends with each step undone or listed, unless it is held.
func (r revision) checkUnwound(e *schemas.Event) {
	var listed []string
	if e.Error != nil {
		listed = e.Error.Uncompensated
	}
	for _, s := range r.stuck {
		must(slices.Contains(listed, s.state), reverse, "the error does not list the compensation of %s, which has failed", s.state)
	}
	for _, s := range r.saga {
		must(!s.certain || r.held || r.left && slices.Contains(listed, s.state), reverse, "the run ends without undoing %.40q of %s", s.sent(), s.state)
	}
	for _, state := range listed {
		of := func(s step) bool { return s.state == state }
		must(slices.ContainsFunc(r.stuck, of) || r.left && slices.ContainsFunc(r.saga, of), reverse, "the error lists %s, which has nothing to undo", state)
	}
	if !r.held && !r.left {
		r.saga = nil
	}
}
