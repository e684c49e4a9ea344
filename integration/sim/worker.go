package sim

import (
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// job is one delivery of a summon, with a worker that follows docs/protocol.md.
type job struct {
	*mesh
	*queued
	holder  string
	asking  *schemas.Write // is sent again until it has a verdict
	usage   schemas.Usage
	working bool
	over    bool
	thaws   time.Duration
	// settled means that a leader has told it to go on, and troubled that it has since been hard to hear.
	settled, troubled bool
}

// cutOff is the error with which a worker confirms that it has stopped.
const cutOff = "stopped"

func (m *mesh) hire(q *queued) {
	j := &job{mesh: m, queued: q, holder: "h" + strconv.Itoa(len(m.jobs))}
	m.jobs = append(m.jobs, j)
	j.later(leaseLength/3, j.beat)
	again := q.deliveries > 1 || q.Resent
	if again {
		m.ledger.attempt(q.Summon).call.doubted = true
	}
	if again || m.clock().Sub(q.Time) > 2*time.Second {
		j.ask(schemas.Write{Op: schemas.OpClaim, Again: again, Redelivered: q.deliveries > 1})
	} else {
		j.begin()
	}
}

// later does something once the worker runs again, unless it has gone by then.
func (j *job) later(d time.Duration, do func()) {
	j.after(d, func() {
		if j.now < j.thaws {
			j.later(j.thaws-j.now, do)
		} else if !j.over {
			do()
		}
	})
}

func (j *job) quit() { j.over, j.working = true, false }

func (j *job) beat() {
	j.offer(j.queued, leaseLength)
	if j.working {
		j.spend()
		j.ask(schemas.Write{Op: schemas.OpAlive})
	}
	j.later(leaseLength/3, j.beat)
}

func (j *job) spend() {
	tokens := j.Int64N(12)
	j.usage.OutputTokens += tokens
	j.ledger.spend(j.Run, tokens)
}

func (j *job) ask(w schemas.Write) {
	w.V, w.Token, w.Holder, w.Usage = schemas.Version, j.Token, j.holder, j.usage
	j.asking = &w
	j.repeat(&w)
}

func (j *job) repeat(w *schemas.Write) {
	if j.asking != w {
		return
	}
	punctual := j.send(func() {
		if j.leader != nil {
			j.leader.takeWrite(j.Run, j.Agent, w, func(verdict schemas.Verdict) {
				j.send(func() { j.later(0, func() { j.hear(w, verdict) }) })
			})
		}
	})
	j.troubled = j.troubled || !punctual
	j.later(time.Second, func() { j.repeat(w) })
}

func (j *job) hear(w *schemas.Write, verdict schemas.Verdict) {
	if j.asking != w || verdict == schemas.VerdictLater {
		return
	}
	j.asking = nil
	switch {
	case w.Op == schemas.OpRelease:
		j.offer(j.queued, j.within(time.Second))
		j.quit()
	case verdict == schemas.VerdictTaken:
		j.ledger.checkTaken(j)
		j.quit()
	case w.Op == schemas.OpAlive && verdict == schemas.VerdictDone:
		j.stop()
	case verdict == schemas.VerdictDone:
		j.ack(j.queued)
		j.quit()
	case w.Op == schemas.OpClaim:
		j.begin()
	default:
		j.settled = true
	}
}

func (j *job) begin() {
	if j.trace != nil {
		j.logf("%s begins %s #%s of %s", j.holder, j.Agent, number(j.Token), short(j.Run))
	}
	j.working = true
	j.ledger.begun(j)
	takes := j.within(pick(j.dice, 50*time.Millisecond, 50*time.Millisecond, time.Second, time.Second, 3*time.Second, 15*time.Second))
	limit := time.Duration(j.TimeoutMS) * time.Millisecond
	if limit > 0 && takes > limit {
		j.later(limit, func() { j.finish(schemas.Write{Error: &schemas.Error{Kind: schemas.KindTimeout}}) })
	} else {
		j.later(takes, func() { j.finish(j.result()) })
	}
	if j.Budgeted && j.chance(50) {
		j.spend()
		j.ask(schemas.Write{Op: schemas.OpAlive})
	}
	// A call that has killed two workers goes on killing them.
	if j.chance(j.storm.worker) || j.deliveries > 2 && j.chance(3*j.storm.worker) {
		j.later(j.within(takes), j.mishap)
	}
	if j.fault(j.storm.stray/2, "impostor") {
		j.impersonate()
	}
}

func (j *job) mishap() {
	switch j.troubled = true; {
	case j.fault(50, "worker crashed"):
		j.quit()
	case j.working && j.fault(30, "worker drained"):
		j.working = false
		j.ask(schemas.Write{Op: schemas.OpRelease})
	case j.fault(100, "worker frozen"):
		j.thaws = j.now + j.within(3*leaseLength)
	}
}

func (j *job) finish(w schemas.Write) {
	if j.working {
		j.working = false
		j.spend()
		j.ask(w)
	}
}

// stop takes a moment, and ends in the word that a compensation waits for.
func (j *job) stop() {
	j.later(j.within(500*time.Millisecond), func() {
		j.finish(schemas.Write{Error: &schemas.Error{Kind: schemas.KindFailed, Message: cutOff, Final: true}})
	})
}

// result has texts that no other has, so that the ledger can tell where each one lands.
func (j *job) result() schemas.Write {
	if j.chance(j.storm.failure) {
		return schemas.Write{Error: &schemas.Error{Kind: schemas.KindFailed, Message: "no", Final: j.chance(15)}}
	}
	output := j.holder
	if j.Agent == condition {
		output = pick(j.dice, "true", "false")
	} else if j.chance(2) {
		output += strings.Repeat(".", 3000)
	}
	w := schemas.Write{Output: &schemas.Value{Inline: output}, Set: map[string]schemas.Value{}, Structured: true}
	if j.Scope != nil && j.Agent != condition {
		w.Set["log"] = schemas.Value{Inline: j.holder}
	}
	for _, q := range j.Requires {
		switch {
		case j.chance(j.storm.failure):
		case q.Type == schemas.TypeEnum:
			w.Set[q.Name] = schemas.Value{Inline: pick(j.dice, "a", "b")}
		default:
			w.Set[q.Name] = schemas.Value{Inline: j.holder}
		}
	}
	if j.Scope == nil && j.fault(j.storm.stray, "write to any field") {
		w.Set[pick(j.dice, "ok", "verdict", "note")] = schemas.Value{Inline: "a"}
	}
	return w
}

// impersonate answers the call as another agent, or with the token of an earlier run of the same id.
func (j *job) impersonate() {
	w, agent := j.result(), "stranger"
	if w.V, w.Token = schemas.Version, j.Token; j.chance(50) {
		agent, w.Token = j.Agent, "0-"+number(j.Token)
	}
	j.send(func() {
		if j.leader != nil {
			j.leader.takeWrite(j.Run, agent, &w, func(schemas.Verdict) {})
		}
	})
}
