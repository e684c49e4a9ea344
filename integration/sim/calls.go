package sim

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/schemas"
)

// call is one thing that a run asks for, over all its attempts.
type call struct {
	name   string // says where it is in its tree
	callee string
	index  int    // among a state's calls; -1 for a turn, a function or a compensation
	input  string // if the ledger knows it
	undoes string
	step   step // that it undoes
	last   *attempt
	// suspension is its last, and neededBy the suspended call that it is for.
	suspension *suspension
	neededBy   *call

	// unfinished counts the times that work began and did not end in a failure that the run took.
	unfinished int
	// unsure means that a summon came twice, so the run cannot know that nobody had the first.
	unsure bool
}

type attempt struct {
	call           *call
	after          *suspension // the last of its call when it went out
	child          string
	open           bool
	left           bool // it was open in a committed record
	summoned       bool // its summon has been sent
	stopped        schemas.Time
	guarded        bool // it was stopped in a saga step
	rests          bool // it has failed, and the next is to come
	timed          bool // it is a child's, with a timeout
	opener, closer *inmemory.Conn
	closed         time.Time
	// openedAt and closedAt are places in the bucket.
	openedAt, closedAt uint64

	jobs    []*job
	holders []*holder
	results []*protocol.Write // that have reached a coordinator
	// claimant is the last to have claimed it, granted the one that alone may finish it, and taken the one that has.
	claimant, granted *holder
	taken             string
}

func (s *state) summons(agent string) bool {
	return slices.ContainsFunc(s.needs, func(n need) bool { return n.from == agent })
}

// find returns an attempt of any life of a run, or nil.
func (l *ledger) find(run, token string) (*account, *attempt) {
	for _, a := range l.lives[run] {
		if t := a.attempts[token]; t != nil {
			return a, t
		}
	}
	return nil, nil
}

func (l *ledger) attempt(s *schemas.Summon) *attempt {
	l.mesh.trace.about = s.Run
	_, t := l.find(s.Run, s.Token)
	must(t != nil && t.left && t.call.callee == s.Agent, durable, "a summon is out for a call that was never made")
	return t
}

func (l *ledger) hired(j *job) {
	t := l.attempt(j.Summon)
	t.jobs = append(t.jobs, j)
	t.call.unfinished++
}

func (l *ledger) checkInput(j *job, input string) {
	if j.Input.Ref != nil {
		l.reach("input read by reference")
	}
	want := l.attempt(j.Summon).call.input
	must(want == "" || input == want, sameKey, "%s is given %.40q for %.40q", j.Agent, input, want)
}

// checkSummon allows for a commit of which the sender may not have heard: a rival's, or one of its last term.
func (l *ledger) checkSummon(s *schemas.Summon, sender *inmemory.Conn) {
	t := l.attempt(s)
	must(t.open || t.closer != sender || s.Resent && time.Since(t.closed) < seatLease, once, "a closed call is summoned")
	t.summoned = true
	name := t.call.name
	if t.call.index >= 0 {
		must(cmp.Or(l.keys[name], s.Key) == s.Key && cmp.Or(l.keys[s.Key], name) == name, sameKey, "%s has another key, or another's", name)
		l.keys[name], l.keys[s.Key] = s.Key, name
	}
}

func (r revision) findCall(e *schemas.Event) *call {
	for _, c := range r.calls {
		if c.neededBy != nil {
			continue
		}
		if e.Index != nil && c.index == *e.Index-r.state.stage || e.Index == nil && c.index < 0 && c.callee == e.Agent && c.undoes == e.Undoes {
			return c
		}
	}
	return nil
}

func (r revision) delegate(e *schemas.Event) {
	c, needed := r.findCall(e), e.Index == nil && e.Child != ""
	if needed {
		c = r.neededCall(e)
	}
	switch {
	case e.Resumed:
		r.resume(c, e)
	case needed && c.last == nil:
	case c != nil && c.last.open: // only a child that cannot be resumed gives way to another
		old := r.accounts[c.last.child]
		must(old != nil && old.ended, once, "%s is called again while it is still out", e.Agent)
		must(!old.resumable(), noRedo, "%s is started anew, though %s could go on", e.Agent, short(old.id))
		r.reach("child started anew")
		r.shut(c.last)
	case c != nil && e.Attempt > 1:
		r.reach("call retried")
		must(e.Undoes != "" || e.Attempt <= r.state.attempts || r.migrated, once, "%s has more attempts than its state allows", e.Agent)
		must(!c.step.told || e.Attempt <= toldAttempts || r.migrated, once, "%s has more attempts than its compensate allows", e.Agent)
	default:
		if c != nil {
			must(c.index < 0, once, "a call begins again at its first attempt")
			r.close(c)
		}
		c = r.newCall(e)
		r.calls = append(r.calls, c)
	}
	replaced := func(old *account) bool {
		return old.name == c.name && (!old.ended || old.held && old.id != e.ChildRun && !r.migrated)
	}
	if (c.index >= 0 || needed) && slices.ContainsFunc(r.children, replaced) {
		must(false, reverse, "%s is called while the child that it replaces may still undo its work", e.Agent)
	}
	_, old := r.find(r.id, e.Call)
	must(old == nil, once, "a token is used twice")
	c.last = &attempt{call: c, after: c.suspension, child: e.ChildRun, open: true, opener: r.writer, openedAt: r.place, timed: e.ChildRun != "" && e.Undoes == "" && !needed && r.state.timeout > 0}
	r.attempts[e.Call] = c.last
}

func (r revision) newCall(e *schemas.Event) *call {
	if e.Index != nil {
		r.relist()
	}
	s, c := r.state, &call{callee: e.Agent, index: -1, undoes: e.Undoes}
	branch := e.Agent
	switch {
	case e.Undoes != "":
		r.undo(c, e)
		return c
	case e.Index != nil:
		c.index = *e.Index - s.stage
		must(c.index < s.total && s.callees != nil && s.callee(c.index) == e.Agent, declared, "%s makes no such call", s.name)
		c.input, branch, r.begun = r.inputOf(c.index), r.branch(c.index), max(r.begun, c.index+1)
		_, finished := r.finished[c.index]
		must(!finished, noRedo, "call %d of %s has a result already", c.index, s.name)
		if old := r.halted[c.index]; old != nil && old.id != e.ChildRun {
			must(!old.resumable(), noRedo, "%s is started anew, though %s could go on", e.Agent, short(old.id))
		}
		r.outUnsure = r.outUnsure || s.into
	case slices.Contains(s.hooks, e.Agent):
		r.reach("hook")
		if again := slices.Contains(r.hooked, e.Agent); r.remapped && (e.Agent == inputHook || e.Agent == enterHook && again) {
			r.rehook(e.Agent)
		}
		must(!slices.Contains(r.hooked, e.Agent) || r.migrated, noRedo, "the %s hook has run already", e.Agent)
	default:
		must(e.Agent == condition || s.summons(e.Agent), declared, "%s does not summon %s", s.name, e.Agent)
	}
	c.name = r.name + "/" + cmp.Or(r.keyed, s.name) + "." + strconv.Itoa(r.visits[s.name]) + "." + branch
	return c
}

func (p *position) inputOf(index int) string {
	if p.chart.preset {
		return cmp.Or(p.output, p.runInput)
	}
	return cmp.Or(p.input, p.state.input(index))
}

// branch sets a call apart from those that a retry has made in its place.
func (p *position) branch(index int) string {
	name, items := strconv.Itoa(index)+strings.Repeat(" again", p.again[index]), p.state.items
	if p.firstItems == nil {
		p.firstItems = items
	}
	if items != nil && (index >= len(p.firstItems) || items[index] != p.firstItems[index]) {
		name += " " + items[index]
	}
	return name
}

func (r revision) shut(t *attempt) {
	t.open, t.closer, t.closed, t.closedAt = false, r.writer, time.Now(), cmp.Or(t.closedAt, r.place)
}

// resumable reports whether a retry could keep what an ended child has done.
func (a *account) resumable() bool {
	return a.outcome != nil && a.outcome.Type == schemas.EventCompleted ||
		a.state != nil && a.undone == 0 && !a.left && !a.dropped && !a.state.fails && !a.overBudget()
}

func (r revision) close(c *call) {
	r.shut(c.last)
	r.calls = slices.DeleteFunc(r.calls, func(other *call) bool { return other == c })
}

// result returns the worker's result that an event tells of, if one has come. Each has its job's id as its trace.
func (t *attempt) result(e *schemas.Event) (*protocol.Write, *job) {
	for _, w := range t.results {
		if e.Trace != nil && w.Trace != nil && w.Trace.Version == e.Trace.Version {
			must(t.granted == nil || t.granted.name == w.Holder, once, "a former holder's result is taken")
			must(w.Usage.IsZero() || e.Usage != nil && e.Usage.Tokens() >= w.Usage.Tokens(), budgets, "a result's usage is not counted")
			t.taken = w.Holder
			return w, t.jobs[slices.IndexFunc(t.jobs, func(j *job) bool { return j.id == w.Trace.Version })]
		}
	}
	return nil, nil
}

// checkFailure holds that an agent's attempt fails only for a reason.
func (t *attempt) checkFailure(e *schemas.Event) {
	switch w, _ := t.result(e); {
	case e.Error.Kind == schemas.KindWorkerLost:
		lost := 0
		for _, h := range t.holders {
			if h.again {
				lost++
			}
		}
		must(lost > 1, apart, "a call fails for lost workers that has had no other")
	case w == nil:
		timedOut := func(w *protocol.Write) bool { return w.Error != nil && w.Error.Kind == e.Error.Kind }
		must(slices.ContainsFunc(t.results, timedOut) && e.Error.Kind == schemas.KindTimeout, once, "a call to %s fails, and no worker has said so", e.Agent)
	case w.Error != nil && w.Error.Message == refusal:
		t.call.unfinished--
	}
}

// returned follows an attempt that has ended with an output.
func (r revision) returned(e *schemas.Event) {
	t := r.attempts[e.Call]
	must(t != nil && t.open, once, "a result is taken for a closed call to %s", e.Agent)
	c, s := t.call, r.state
	r.close(c)
	var output string
	w, j := t.result(e)
	if t.child == "" {
		must(w != nil && w.Error == nil && w.Needs == nil, once, "a call to %s succeeds, and no worker has said so", e.Agent)
		output = w.Output.Inline.(string)
	} else {
		child := r.accounts[t.child]
		must(child != nil && child.ended && child.outcome.Type == schemas.EventCompleted, once, "a call succeeds whose child has not")
		output, w = child.result(), new(protocol.Write)
	}
	switch {
	case c.neededBy != nil:
		c.meet(&schemas.Outcome{Value: schemas.Value{Inline: output}})
		return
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
		r.relistAfterHooks()
		if c.callee == inputHook {
			r.reask(output)
		}
	}
	r.decided = ""
	for field, v := range w.Set {
		must(s.asks(c.callee, field) || field == "log" && !s.summons(c.callee), owners, "%s writes a field that is not its own in %s", c.callee, s.name)
		r.write(field, v.Inline.(string), c.callee)
	}
	if pings, assigns := w.Assign["pings"]; assigns {
		r.assign(j, pings.Inline.([]any))
	}
}

func (r revision) succeeded(c *call, output string) {
	r.finish(c.index, true)
	r.output = output
	delete(r.halted, c.index)
	if s := r.state; s.into && (c.index == 0 || s.kind == loop) {
		r.out, r.outUnsure = output, s.kind == loop && standOf(r.record) != stored.Holds // the next round may wait for the key, with no event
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
	if t.child == "" {
		t.checkFailure(e)
	}
	r.shut(t)
	t.rests = e.Type == schemas.EventRetrying
	if t.rests {
		delete(r.halted, c.index)
		return
	}
	r.close(c)
	switch {
	case c.neededBy != nil:
		r.reach("needed call failed")
		c.meet(&schemas.Outcome{Error: e.Error})
	case c.undoes != "":
		r.reach("compensation failed")
		must(!c.step.told || e.Error.Final || e.Attempt >= toldAttempts || r.migrated, reverse, "a compensation is given up before its attempts are spent")
		r.stuck = append(r.stuck, c.step)
	case c.index >= 0:
		r.halt(t)
		if r.state.need == 0 {
			r.finish(c.index, false)
		}
		r.remember(c, "", false)
	}
}

func (r revision) stopped(e *schemas.Event) {
	t := r.attempts[e.Call]
	must(t != nil && t.open, once, "a closed call to %s is stopped", e.Agent)
	r.shut(t)
	t.stopped, t.guarded = e.Time, t.call.index >= 0 && r.state.undo != ""
	if t.left && (t.summoned || t.child != "") {
		r.reach("call cut off")
		t.call.unfinished++
	} else if t.left { // it may still have been waiting for its turn
		t.call.unsure = true
	}
	if joined := r.state.need > 0 && r.successes() >= r.state.need; t.left && !joined {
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
		if c.suspension != nil {
			r.cutSuspended(c)
		}
		if c.index >= 0 {
			r.remember(c, "", false)
		} else if c.step.undo != "" {
			r.reach("compensation cut off")
			r.saga = append(r.saga, c.step)
		}
	}
	r.calls = nil
}
