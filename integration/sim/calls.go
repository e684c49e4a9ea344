package sim

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/schemas"
)

// call is one thing that a run asks for, over all its attempts.
type call struct {
	name   string // says where it is in its tree
	callee string
	index  int    // among a state's calls; -1 for a turn, a function or a compensation
	input  string // if the ledger knows it
	undoes string
	last   *attempt

	// unfinished counts the times that work began and did not end in a failure that the run took.
	unfinished int
	// doubted means that a summon came twice, so the run cannot know that nobody had the first.
	doubted bool
}

type attempt struct {
	call    *call
	child   string
	open    bool
	left    bool // it was open in a committed record
	stopped schemas.Time
	guarded bool // it was stopped in a saga step
	jobs    []*job
}

func (s *state) summons(agent string) bool {
	return slices.ContainsFunc(s.needs, func(n need) bool { return n.from == agent })
}

func (l *ledger) attempt(s *schemas.Summon) *attempt {
	t := l.accounts[s.Run].attempts[s.Token]
	must(t != nil && t.call.callee == s.Agent, once, "a summon is out for a call that was never made")
	return t
}

func (l *ledger) begun(j *job) {
	t := l.attempt(j.Summon)
	t.jobs = append(t.jobs, j)
	t.call.unfinished++
}

func (l *ledger) checkTaken(j *job) {
	must(!j.settled || j.troubled || l.clockMoved, slow, "%s has lost its call, though it never missed a sign of life", j.holder)
}

func (l *ledger) checkSummon(s *schemas.Summon) {
	t := l.attempt(s)
	must(t.open, once, "a closed call is summoned")
	if input, inline := s.Input.Inline.(string); inline && t.call.input != "" && input != t.call.input {
		must(false, sameKey, "%s is given %q for %q", s.Agent, input, t.call.input)
	}
	if name := t.call.name; t.call.index >= 0 {
		must(cmp.Or(l.keys[name], s.Key) == s.Key && cmp.Or(l.keys[s.Key], name) == name, sameKey, "%s has another key, or another's", name)
		l.keys[name], l.keys[s.Key] = s.Key, name
	}
}

func (r revision) findCall(e *schemas.Event) *call {
	for _, c := range r.calls {
		if e.Index != nil && c.index == *e.Index || e.Index == nil && c.index < 0 && c.callee == e.Agent && c.undoes == e.Undoes {
			return c
		}
	}
	return nil
}

func (r revision) delegate(e *schemas.Event) {
	c := r.findCall(e)
	switch {
	case c != nil && c.last.open: // only a child that cannot be resumed gives way to another
		old := r.accounts[c.last.child]
		must(old != nil && old.ended, once, "%s is called again while it is still out", e.Agent)
		must(!old.resumable(), noRedo, "%s is started anew, though %s could go on", e.Agent, short(old.id))
		r.reach("child started anew")
		c.last.open = false
	case c != nil && e.Attempt > 1:
		r.reach("call retried")
		must(e.Undoes != "" || e.Attempt <= r.state.attempts || r.migrated, once, "%s has more attempts than its state allows", e.Agent)
	default:
		if c != nil {
			must(c.index < 0, once, "a call begins again at its first attempt")
			r.close(c)
		}
		c = r.newCall(e)
		r.calls = append(r.calls, c)
	}
	if c.index >= 0 && slices.ContainsFunc(r.children, func(old *account) bool { return old.name == c.name && !old.ended }) {
		must(false, reverse, "%s is called while the child that it replaces may still undo its work", e.Agent)
	}
	if r.attempts == nil {
		r.attempts = map[string]*attempt{}
	}
	must(r.attempts[e.Call] == nil, once, "a token is used twice")
	c.last = &attempt{call: c, child: e.ChildRun, open: true}
	r.attempts[e.Call] = c.last
}

func (r revision) newCall(e *schemas.Event) *call {
	s, c := r.state, &call{callee: e.Agent, index: -1, undoes: e.Undoes}
	branch := e.Agent
	switch {
	case e.Undoes != "":
		r.undo(c, e)
		return c
	case e.Index != nil:
		c.index, c.input, branch = *e.Index, cmp.Or(r.input, s.input(*e.Index)), strconv.Itoa(*e.Index)
		must(c.index < s.total && s.callees != nil && s.callee(c.index) == e.Agent, declared, "%s makes no such call", s.name)
		_, finished := r.finished[c.index]
		must(!finished, noRedo, "call %d of %s has a result already", c.index, s.name)
		if old := r.halted[c.index]; old != nil && old.id != e.ChildRun {
			must(!old.resumable(), noRedo, "%s is started anew, though %s could go on", e.Agent, short(old.id))
		}
		r.outDoubted = r.outDoubted || s.into
	case slices.Contains(s.hooks, e.Agent):
		r.reach("hook")
		must(!slices.Contains(r.hooked, e.Agent) || r.migrated || r.remapped && e.Agent == inputHook, noRedo, "the %s hook has run already", e.Agent)
	default:
		must(e.Agent == condition || s.summons(e.Agent), declared, "%s does not summon %s", s.name, e.Agent)
	}
	c.name = r.name + "/" + s.name + "." + strconv.Itoa(r.visits[s.name]) + "." + branch
	return c
}

// resumable reports whether a retry could keep what an ended child has done.
func (a *account) resumable() bool {
	return a.outcome != nil && a.outcome.Type == schemas.EventCompleted ||
		a.state != nil && a.undone == 0 && !a.state.fails && !a.overBudget()
}

func (r revision) close(c *call) {
	c.last.open = false
	r.calls = slices.DeleteFunc(r.calls, func(other *call) bool { return other == c })
}

// result returns the worker's result that the run has taken for an attempt, if there is one.
func (r revision) result(token string) *schemas.Write {
	for i, item := range r.letters {
		if w, isWrite := item.message.(reducer.Write); isWrite && r.refusals[i] == nil && w.Op == schemas.OpResult && w.Token == token {
			must(w.Agent == r.attempts[token].call.callee, owners, "%s has answered another agent's call", w.Agent)
			return w.Write
		}
	}
	return nil
}

// returned follows an attempt that has ended with an output.
func (r revision) returned(e *schemas.Event) {
	t := r.attempts[e.Call]
	must(t != nil && t.open, once, "a result is taken for a closed call to %s", e.Agent)
	c, s := t.call, r.state
	r.close(c)
	output, set := "of "+t.child, map[string]schemas.Value(nil)
	if t.child == "" {
		w := r.result(e.Call)
		must(w != nil && w.Error == nil, once, "a call to %s succeeds, and no worker has said so", e.Agent)
		output, set = w.Output.Inline.(string), w.Set
	} else {
		child := r.accounts[t.child]
		must(child != nil && child.ended && child.outcome.Type == schemas.EventCompleted, once, "a call succeeds whose child has not")
	}
	switch {
	case e.Type == schemas.EventRefused, c.undoes != "":
		return
	case e.Type == schemas.EventDecided:
		r.reach("condition")
		r.decided = output
		return
	case c.index >= 0:
		r.succeeded(c, output)
	case t.child != "":
		r.reach("machine as an agent")
		r.note = output
	case !s.summons(c.callee):
		r.hooked = slices.Compact(append(r.hooked, c.callee))
		if c.callee == inputHook {
			r.halted = nil // children that were started with another input
			r.input = output
		}
	}
	r.decided = ""
	for field, v := range set {
		must(s.asks(c.callee, field) || field == "log" && !s.summons(c.callee), owners, "%s writes a field that is not its own in %s", c.callee, s.name)
		r.write(field, v.Inline.(string))
	}
}

func (r revision) succeeded(c *call, output string) {
	r.finish(c.index, true)
	delete(r.halted, c.index)
	if s := r.state; s.into && (c.index == 0 || s.kind == loop) {
		r.out, r.outDoubted = output, false
	}
	r.remember(c, output, true)
}

func (p *position) finish(index int, succeeded bool) {
	if p.finished == nil {
		p.finished = map[int]bool{}
	}
	p.finished[index] = succeeded
}

func (r revision) attemptFailed(e *schemas.Event) {
	t := r.attempts[e.Call]
	must(t != nil && (t.open || t.stopped != 0), once, "a closed call to %s fails", e.Agent)
	c := t.call
	if w := r.result(e.Call); w != nil && w.Error != nil && w.Error.Kind == schemas.KindFailed && w.Error.Message != cutOff {
		c.unfinished--
	}
	t.open = false
	if e.Type == schemas.EventRetrying {
		delete(r.halted, c.index)
		return
	}
	r.close(c)
	switch {
	case c.undoes != "":
		r.reach("compensation failed")
		r.stuck = append(r.stuck, c.undoes)
	case c.index >= 0:
		if r.halt(t); r.state.need == 0 {
			r.finish(c.index, false)
		}
		r.remember(c, c.input, false)
	}
}

func (r revision) stopped(e *schemas.Event) {
	t := r.attempts[e.Call]
	must(t != nil && t.open, once, "a closed call to %s is stopped", e.Agent)
	t.open, t.stopped, t.guarded = false, e.Time, t.call.index >= 0 && r.state.undo != ""
	if t.left {
		r.reach("call cut off")
		t.call.unfinished++
		r.halt(t)
	}
}

func (r revision) halt(t *attempt) {
	if child := r.accounts[t.child]; child != nil && t.call.index >= 0 {
		if r.halted == nil {
			r.halted = map[int]*account{}
		}
		r.halted[t.call.index] = child
	}
}

// cut closes the calls of a visit whose work is over. None may still be out.
func (r revision) cut() {
	for _, c := range r.calls {
		must(!c.last.open, once, "the call to %s is left open", c.callee)
		if c.index >= 0 {
			r.remember(c, c.input, false)
		}
	}
	r.calls = nil
}
