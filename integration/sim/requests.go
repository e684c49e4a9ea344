package sim

import (
	"errors"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/internal/lease"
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
			l.inbox[seq].done = func(*schemas.Record, error) {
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

// deferral answers a write without the reducer.
type deferral schemas.Verdict

func (d deferral) Error() string { return string(d) }

// takeWrite posts a worker's request to its run. The reply follows the commit.
func (l *leader) takeWrite(run, agent string, w *schemas.Write, reply func(schemas.Verdict)) {
	item := letter{run: run, message: reducer.Write{Agent: agent, Write: w}}
	if w.Op == schemas.OpClaim || w.Op == schemas.OpRelease {
		item.gate = func(record *schemas.Record) error { return l.mayTake(record, w) }
	}
	item.done = func(record *schemas.Record, refusal error) {
		deferred, isDeferred := errors.AsType[deferral](refusal)
		switch {
		case isDeferred:
			reply(schemas.Verdict(deferred))
		case errors.Is(refusal, reducer.ErrForeign):
			l.tally["foreign write refused"]++
			reply(schemas.VerdictInvalid)
		case errors.Is(refusal, reducer.ErrTaken):
			l.tally["former holder refused"]++
			reply(schemas.VerdictTaken)
		case errors.Is(refusal, reducer.ErrClosed):
			l.tally["late write refused"]++
			reply(schemas.VerdictDone)
		case refusal != nil:
			sound(refusal)
		case w.Op == schemas.OpResult:
			reply(schemas.VerdictDone)
		case w.Op == schemas.OpRelease:
			l.leases.Drop(run, w)
			reply(schemas.VerdictGo)
		case !l.leases.Renew(run, w, reducer.OpenCall(record, w.Token), l.monotonic(), leaseLength):
			reply(schemas.VerdictTaken)
		default:
			l.askAncestors(record, reply)
		}
	}
	l.post(item)
}

func (l *leader) mayTake(record *schemas.Record, w *schemas.Write) error {
	call := reducer.OpenCall(record, w.Token)
	if call == nil && w.Op == schemas.OpClaim {
		return nil
	}
	l.leases.Sweep(l.monotonic(), leaseLength)
	switch known, others := l.leases.Heard(record.ID, w, l.monotonic(), leaseLength); {
	case others:
		l.tally["claim held back for a live worker"]++
		return deferral(schemas.VerdictTaken)
	case w.Op == schemas.OpClaim && !known && lease.Grace(call, l.began, l.clock(), leaseLength) > 0:
		l.tally["claim held back by a new leader"]++
		return deferral(schemas.VerdictLater)
	}
	return nil
}

// askAncestors passes a run's usage up as far as anyone has a budget.
func (l *leader) askAncestors(record *schemas.Record, reply func(schemas.Verdict)) {
	if record.Parent == nil || !record.Parent.Budgeted || record.Ending != "" {
		reply(schemas.VerdictGo)
		return
	}
	l.post(letter{run: record.Parent.Run, message: reducer.ReportOf(record), done: func(above *schemas.Record, refusal error) {
		if refusal != nil {
			l.tally["worker stopped by an ancestor"]++
			reply(schemas.VerdictLater) // until the cancel has come down, the worker's word would count as a failure
		} else {
			l.askAncestors(above, reply)
		}
	}})
}
