package sim

import (
	"strconv"
	"time"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/schemas"
)

// submit stores a start or an answer in the inbox.
func (m *mesh) submit(item letter) {
	if m.inbox = append(m.inbox, item); m.leader != nil {
		m.leader.followInbox()
	}
}

// followInbox takes the inbox in order, at times far behind. What has been applied is trimmed only now
// and then, so the next leader takes some of it again.
func (l *leader) followInbox() {
	lag := l.within(5 * time.Millisecond)
	if l.fault(2*l.storm.delay, "inbox behind") {
		lag = l.within(8 * time.Second)
	}
	l.later(lag, func() {
		for ; l.posted < len(l.inbox); l.posted++ {
			seq, item := l.posted, l.inbox[l.posted]
			if item.done != nil {
				l.tally["inbox replayed"]++
			}
			l.inbox[seq].done = func(engine.Verdict) {
				if l.trimmed == seq && l.chance(50) {
					l.trimmed++
				}
			}
			item = l.inbox[seq]
			if answer, isAnswer := item.message.(reducer.Answer); isAnswer {
				// The id is only for the ledger. It differs each time, so that the run has just the place to go by.
				answer.Request += "." + strconv.Itoa(l.serial)
				item.message = answer
			}
			l.post(item)
		}
		for _, tick := range l.held {
			l.post(tick)
		}
		l.held = nil
	})
}

// takeWrite posts a worker's request to its run. The reply follows the commit.
func (l *leader) takeWrite(run, agent string, w *schemas.Write, reply func(schemas.Verdict)) {
	send := func(run string, in engine.Input, done func(engine.Verdict)) {
		l.post(letter{run: run, message: in.Message, in: &in, done: done})
	}
	engine.Deliver(send, run, engine.Input{Message: reducer.Write{Agent: agent, Write: w}}, func(verdict engine.Verdict) {
		claim := w.Op == schemas.OpClaim
		switch verdict.Outcome {
		case reducer.Foreign:
			l.tally["foreign write refused"]++
			reply(schemas.VerdictInvalid)
		case reducer.Held:
			l.tally[map[bool]string{true: "claim held back for a live worker", false: "former holder refused"}[claim]]++
			reply(schemas.VerdictTaken)
		case reducer.Later:
			l.tally[map[bool]string{true: "claim held back by a new leader", false: "worker stopped by an ancestor"}[claim]]++
			reply(schemas.VerdictLater)
		case reducer.Closed:
			l.tally["late write refused"]++
			reply(schemas.VerdictDone)
		default:
			sound(verdict.Reason)
			reply(map[bool]schemas.Verdict{true: schemas.VerdictDone, false: schemas.VerdictGo}[w.Op == schemas.OpResult])
		}
	})
}
