package sim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// helper is an agent that only suspended calls need.
const helper = "n0"

// callers are the agents whose entries let them call.
var callers = []string{"w0", "clerk", "undo"}

// suspension is one wait of a call.
type suspension struct {
	job     *job
	needs   []*want
	attempt int
	count   int
	// took is the most that the job can have used of its timeout.
	took    time.Duration
	resumed bool
	catalog uint64
}

// want is a need, and what its call must be told of it.
type want struct {
	schemas.Need
	field string
	call  *call
	// outcome is nil until it is met. Of an error, it has the kind.
	outcome *schemas.Outcome
}

// suspensions has calls wait for approvals, answers and other calls, whatever else befalls their runs meanwhile.
var suspensions = feature{
	reaches: []string{
		"call resumed", "call suspended again", "tool approved", "tool rejected", "arguments edited", "question answered", "bad edit sent",
		"needed agent", "needed machine", "needed call failed", "needed child taken on", "compensation suspended", "turn suspended", "function suspended",
		"suspended call cancelled", "suspended call cut off by an edge", "suspended call timed out with its run", "suspended call migrated",
		"fork of a suspended run", "outcomes kept for the next attempt", "timeout stood still", "key lent by a suspended call", "question answered after a restore",
	},
	begin: func(m *mesh) {
		left, chance, first := 12, pick(m.dice, 0, 10, 35), map[string][]schemas.Need{}
		m.onJob(func(j *job) {
			m.checkResumed(j)
			switch {
			case j.failure != nil || j.Machine == ticker:
			case j.Retried && j.Resumed == 0 && first[j.Key] != nil: // as one that has a checkpoint would
				j.result.Needs, j.result.Data = first[j.Key], j.id
			case left > 0 && m.chance(chance):
				left--
				j.result.Needs, j.result.Data = m.needs(j), j.id
				if j.Resumed == 0 {
					first[j.Key] = j.result.Needs
				}
			}
		})
		m.onRevision(func(r revision) {
			// No event tells of a suspended call that a join has closed.
			asks := slices.ContainsFunc(r.calls, (*call).asks) && slices.ContainsFunc(r.record.Calls, func(c stored.Call) bool { return c.Suspended() })
			idle := r.record.Status == schemas.StatusWaiting && len(reducer.Children(r.record)) == 0 && len(r.record.Stopping) == 0
			if asks && idle && r.root().record.Turn.Lends {
				r.reach("key lent by a suspended call")
				must(standOf(r.record) == stored.Lent, inTurn, "%s keeps its key while it waits for a person", short(r.id))
			}
			switch {
			case !asks || r.background():
			case len(r.parks) > 0 && m.meddles(m.storm.operator/2):
				m.reach("fork of a suspended run")
				m.fork(r.account)
			case m.revised && r.record.Catalog == 1 && m.meddles(30):
				m.migrate(r.account)
			}
		})
	},
}

// needs names the same piece of work by the same id, so that a retry finds the child that it had.
func (m *mesh) needs(j *job) (needs []schemas.Need) {
	for i := range pick(m.dice, 1, 1, 2, 3) {
		need := schemas.Need{ID: fmt.Sprint("need", j.Resumed, "-", i)}
		switch {
		case slices.Contains(callers, j.Agent) && m.chance(55):
			need.Call, need.Input.Inline = []string{machines[2], helper, machines[2]}[i], need.ID
		case m.chance(70):
			need.Tool, need.Arguments.Inline = "pay", map[string]any{"to": j.id}
			need.Schema = `{"properties": {"to": {"type": "string"}}}`
		default:
			need.Ask = j.id + strings.Repeat("?", pick(m.dice, 1, 3000))
		}
		needs = append(needs, need)
	}
	return needs
}

// reply is the body of an answer, with its text in it. Some edits are such that they must be refused.
func (m *mesh) reply(a *answer) string {
	if !strings.HasPrefix(a.field, spec.ApprovalPrefix) {
		return a.text
	}
	a.verdict = map[string]any{"verdict": pick(m.dice, "approve", "approve", "reject"), "reason": a.text}
	if a.verdict["verdict"] == "approve" && m.chance(40) {
		a.verdict["arguments"] = map[string]any{"to": a.text}
		if a.unfit = m.chance(25); a.unfit {
			m.reach("bad edit sent")
			a.verdict["arguments"] = map[string]any{"to": 5}
		}
	}
	return schemas.JSON(a.verdict)
}

func (c *call) suspended() bool { return c.suspension != nil && !c.suspension.resumed }

func (c *call) asks() bool {
	return c.suspended() && slices.ContainsFunc(c.suspension.needs, func(w *want) bool { return w.field != "" && w.outcome == nil })
}

// forUndo reports whether a call is a compensation, or is needed by one.
func (c *call) forUndo() bool { return c.undoes != "" || c.neededBy != nil && c.neededBy.undoes != "" }

// suspend follows an attempt that has ended with needs.
func (r revision) suspend(e *schemas.Event) {
	t := r.attempts[e.Call]
	must(t != nil && t.open, once, "a closed call to %s is suspended", e.Agent)
	w, j := t.result(e)
	must(w != nil && w.Error == nil && w.Needs != nil, once, "a call to %s is suspended, and no worker has said so", e.Agent)
	r.shut(t)
	c, s, fields := t.call, &suspension{job: j, attempt: e.Attempt, count: 1, took: time.Since(j.began), catalog: r.record.Catalog}, e.Fields
	for _, need := range w.Needs {
		s.needs = append(s.needs, &want{Need: need})
		if need.Call == "" {
			must(len(fields) > 0 && !r.questions[fields[0]], asking, "a question has no field, or one that another has had")
			s.needs[len(s.needs)-1].field, r.questions[fields[0]], fields = fields[0], true, fields[1:]
		}
	}
	if c.suspension != nil {
		r.reach("call suspended again")
		s.count += c.suspension.count
	}
	c.suspension = s
	c.unfinished-- // it is certain to be undone only if it is cut off
	switch {
	case c.undoes != "":
		r.reach("compensation suspended")
	case j.Scope != nil:
		r.reach("function suspended")
	case j.Turn > 0:
		r.reach("turn suspended")
	}
}

// resume follows a call that goes on with its attempt.
func (r revision) resume(c *call, e *schemas.Event) {
	must(c != nil && c.suspended(), once, "a call to %s is resumed that is not suspended", e.Agent)
	s := c.suspension
	must(e.Attempt == s.attempt, once, "a call is resumed as another attempt")
	for _, w := range s.needs {
		must(w.outcome != nil, asking, "%s is resumed before its need %s is met", e.Agent, w.ID)
	}
	s.resumed = true
	r.reach("call resumed")
	if s.catalog != r.record.Catalog {
		r.reach("suspended call migrated")
	}
}

// neededCall returns the call that an event sends for a suspended one.
func (r revision) neededCall(e *schemas.Event) *call {
	all := slices.Concat(r.record.Calls, r.record.Stopping)
	i := slices.IndexFunc(all, func(c stored.Call) bool { return r.record.Token(&c) == e.Call })
	if i < 0 { // it was stopped before it left
		c := &call{callee: e.Agent, index: -1, neededBy: new(call), name: e.Call}
		r.calls = append(r.calls, c)
		return c
	}
	use := all[i].For
	t := r.attempts[r.record.Token(&stored.Call{N: use.N})]
	must(t != nil && t.call.suspended(), declared, "%s is called, and no call needs it", e.Agent)
	needs := t.call.suspension.needs
	j := slices.IndexFunc(needs, func(w *want) bool { return w.ID == use.ID && w.Call == e.Agent && w.outcome == nil })
	must(j >= 0, declared, "%s is called, and its caller does not need it", e.Agent)
	if w := needs[j]; w.call == nil {
		w.call = &call{callee: e.Agent, index: -1, neededBy: t.call, input: w.ID, name: t.call.name + "/" + w.ID}
		r.calls = append(r.calls, w.call)
		r.reach(map[bool]string{true: "needed machine", false: "needed agent"}[isMachine(e.Agent)])
		if r.accounts[e.ChildRun] != nil {
			r.reach("needed child taken on")
		}
	}
	return needs[j].call
}

// meet notes what has come of a needed call.
func (c *call) meet(outcome *schemas.Outcome) {
	needs := c.neededBy.suspension.needs
	needs[slices.IndexFunc(needs, func(w *want) bool { return w.call == c })].outcome = outcome
}

// replied follows an answer to a call's question.
func (r revision) replied(a *answer) {
	var w *want
	for _, c := range r.calls {
		for i := 0; c.suspended() && i < len(c.suspension.needs); i++ {
			if open := c.suspension.needs[i]; open.field == a.field && open.outcome == nil {
				w = open
			}
		}
	}
	must(w != nil, asking, "answer %s lands, and no call waits for it", a.text)
	must(!a.unfit, asking, "arguments are approved that do not fit the tool")
	edited, isEdit := a.verdict["arguments"]
	switch {
	case a.verdict == nil:
		r.reach("question answered")
		w.outcome = &schemas.Outcome{Value: schemas.Value{Inline: a.text}}
	case a.verdict["verdict"] == "reject":
		r.reach("tool rejected")
		w.outcome = &schemas.Outcome{Reason: a.text}
	case isEdit:
		r.reach("arguments edited")
		w.outcome = &schemas.Outcome{Approved: true, Edited: true, Reason: a.text, Value: schemas.Value{Inline: edited}}
	default:
		r.reach("tool approved")
		w.outcome = &schemas.Outcome{Approved: true, Reason: a.text, Value: w.Arguments}
	}
}

// cutSuspended follows a call that is closed after it has been suspended. It has worked, so it is to be undone.
func (r revision) cutSuspended(c *call) {
	c.unfinished++
	switch {
	case !c.suspended():
	case r.record.Ending == schemas.StatusCancelled:
		r.reach("suspended call cancelled")
	case r.record.Error != nil && r.record.Error.Kind == schemas.KindTimeout && r.record.Ending != "":
		r.reach("suspended call timed out with its run")
	case r.record.Ending == "":
		r.reach("suspended call cut off by an edge")
	}
}

// checkResumed holds that a job is told exactly what has come of the needs that its call had last.
func (m *mesh) checkResumed(j *job) {
	a, t := m.ledger.find(j.Run, j.Token)
	s := t.after
	if s == nil {
		must(j.Resumed == 0 && j.Outcomes == nil && j.Saved == nil, asking, "%s is given outcomes that it has not asked for", j.Agent)
		return
	}
	load := func(v schemas.Value) string { return schemas.JSON(revision{ledger: &m.ledger, account: a}.load(v)) }
	must(j.Key == s.job.Key, sameKey, "%s is resumed with another key", j.Agent)
	must(j.Resumed == s.count && len(j.Outcomes) == len(s.needs), asking, "%s is given the outcomes of another suspension", j.Agent)
	if a.root().purged {
		return
	}
	must(j.Saved != nil && load(*j.Saved) == strconv.Quote(s.job.id), durable, "%s is not given what it has saved", j.Agent)
	for _, w := range s.needs {
		got, want := j.Outcomes[w.ID], w.outcome
		same := got.Approved == want.Approved && got.Edited == want.Edited && got.Reason == want.Reason && load(got.Value) == load(want.Value)
		must(same && (got.Error == nil) == (want.Error == nil), asking, "%s is told %.200s of %s, and not %.200s", j.Agent, schemas.JSON(got), w.ID, schemas.JSON(want))
	}
	if j.Attempt > s.attempt {
		m.reach("outcomes kept for the next attempt")
	} else if before := s.job.TimeoutMS; before > 0 && !a.moved {
		m.reach("timeout stood still")
		must(j.TimeoutMS <= before && j.TimeoutMS >= max(before-s.took.Milliseconds()-1, 1), punctual, "%s had %d ms, used %s, and now has %d", j.Agent, before, s.took, j.TimeoutMS)
	}
}

// answerQuestions holds that what was asked before a backup can be answered in the mesh that is made from it.
func (h *heir) answerQuestions() {
	for _, id := range slices.Sorted(maps.Keys(h.records)) {
		for _, c := range h.records[id].Calls {
			for i := 0; c.Suspended() && i < len(c.Suspension.Needs); i++ {
				if field := c.Suspension.Needs[i].Field; field != "" {
					h.answerQuestion(id, field)
				}
			}
		}
	}
}

func (h *heir) answerQuestion(id, field string) {
	request := protocol.AnswerRequest{Run: id, Request: field, Given: protocol.Given{Text: map[string]string{field: "approve"}}}
	h.ask(id, topology.APIAnswer, &request, func(err error) {
		open := slices.ContainsFunc(h.records[id].Calls, func(c stored.Call) bool {
			return slices.ContainsFunc(cmp.Or(c.Suspension, new(stored.Suspension)).Needs, func(n stored.Need) bool { return n.Field == field })
		})
		must(!open, restorable, "%s cannot be answered after a restore: %v", field, err)
		if err == nil {
			h.reach("question answered after a restore")
		}
	})
}
