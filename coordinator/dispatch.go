package coordinator

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// dispatch carries out the effects of a run's newest record.
func (a *actor) dispatch(letters []letter, events []schemas.Event) {
	from, confirming := a.done, false
	for _, item := range letters {
		if item.resend {
			from, confirming = reducer.Progress{}, true
		} else if item.confirm {
			from.Attempts, confirming = min(from.Attempts, a.confirmed), true
		}
	}
	effects := reducer.EffectsOf(a.meter.on(a.env), a.record, from, events)
	if a.meter.stop(); a.ctx.Err() != nil {
		return // a label may have been cut short
	}
	var resent []jetstream.PubAckFuture
	sent := true
	for _, s := range effects.Summons {
		s.Resent = s.N <= a.done.Attempts
		future, err := a.summon(s.Summon)
		if future != nil {
			resent = append(resent, future)
		}
		sent = sent && err == nil
	}
	a.publishEvents(reducer.Address(a.record, events))
	for _, stop := range effects.Stops {
		a.withdraw(stop)
	}
	for _, p := range effects.Posts {
		a.forward(p)
	}
	for _, future := range resent {
		select {
		case <-future.Ok():
		case err := <-future.Err():
			sent = sent && kvcontext.IsConflict(err)
		case <-a.ctx.Done():
		}
	}
	if confirming && sent {
		a.confirmed = a.done.Attempts
	} else if confirming {
		a.confirmed = min(a.confirmed, from.Attempts)
	}
	a.done = reducer.ProgressOf(a.record)
	a.unconfirmed.set(a.id, slices.ContainsFunc(a.record.Calls, func(c schemas.Call) bool { return c.N > a.confirmed && !c.Child }))
}

// inlineInput is the most that a summon carries of an input held by reference, to save its worker a request.
const inlineInput = 64 << 10

// summon queues work. A first summon goes out unconfirmed, since most calls are over before a loss would
// matter. One that is resent is stored only if the first is gone, and has a future that says so.
func (a *actor) summon(s *schemas.Summon) (jetstream.PubAckFuture, error) {
	if ref := s.Input.Ref; ref != nil && ref.Format == schemas.FormatText && ref.Size <= inlineInput {
		if data, cached := a.store.Cached(a.record.Root(), *ref); cached {
			s.Input = schemas.Value{Inline: string(data)}
		}
	}
	limit, err := a.limitOf(s.Agent)
	s.Ask = limit.Interval > 0 || err != nil
	msg := &nats.Msg{Subject: a.ns.Summon(s.Agent, s.Run, s.Token), Data: schemas.Pack(s)}
	switch {
	case len(msg.Data) > schemas.MaxMessageBytes:
		a.post(a.id, letter{message: reducer.Write{Agent: s.Agent, Write: &schemas.Write{Token: s.Token, Error: &schemas.Error{
			Message: fmt.Sprintf("the summon for %s is larger than the limit of %d KiB: it has too many fields", s.Agent, schemas.MaxMessageBytes>>10),
			Final:   true,
		}}}})
		return nil, nil
	case s.Resent:
		return a.store.JetStream().PublishMsgAsync(msg, jetstream.WithExpectLastSequencePerSubject(0), jetstream.WithRetryAttempts(0))
	}
	return nil, a.nc.PublishMsg(msg)
}

// withdraw takes a cancelled call's summon out of the queue, and tells its worker. Neither needs to
// arrive: a worker asks before it starts an old summon, and hears "done" at its next sign of life.
func (a *actor) withdraw(stop schemas.Event) {
	purge, _ := json.Marshal(jetstream.StreamPurgeRequest{Subject: a.ns.Summon(stop.Agent, a.id, stop.Call)})
	_ = a.nc.Publish("$JS.API.STREAM.PURGE."+a.ns.SummonStream(), purge)
	_ = a.nc.Publish(a.ns.Cancel(stop.Agent, a.id, stop.Call), nil)
}

// forward hands a message to a parent or a child. If the term ends first, the parent's record still
// shows the call, and the next leader starts or cancels the child again, which then reports again.
func (l *leader) forward(p reducer.Post) {
	item := letter{message: p.Message}
	if _, isReport := p.Message.(reducer.Report); !isReport {
		item.done = func(child *actor, refusal error) {
			if receipt, ok := reducer.Receipt(p, child.record, refusal); ok && !errors.Is(refusal, kvcontext.ErrUnreadable) {
				l.forward(receipt)
			}
		}
	}
	l.post(p.Run, item)
}

// publishEvents sends events live, and hands those for other systems to the outbox. Live events are at
// most once; the history has them all.
func (a *actor) publishEvents(events []schemas.Event) {
	var kept []*nats.Msg
	for i := range events {
		a.publishEvent(&events[i])
		if announced(events[i]) {
			kept = append(kept, a.announcement(&events[i]))
		}
	}
	if kept != nil {
		a.outbox.offer(a.seq, kept)
	}
}

func (c *Coordinator) publishEvent(e *schemas.Event) {
	if subject := c.ns.Event(e.Machine, e.Run, e.Type); c.config.Heard == nil || c.config.Heard(subject) {
		_ = c.nc.Publish(subject, encodeJSON(e))
	}
}

// confirmAfter is how long a call may be open before the leader makes sure that its summon arrived.
const confirmAfter = 2 * time.Second

// unconfirmed holds the runs with a summon that may not have reached the queue, and since when.
type unconfirmed struct {
	mu   sync.Mutex
	runs map[string]time.Time
}

func (u *unconfirmed) set(run string, open bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if _, listed := u.runs[run]; !open {
		delete(u.runs, run)
	} else if !listed {
		if u.runs == nil {
			u.runs = map[string]time.Time{}
		}
		u.runs[run] = time.Now()
	}
}

func (l *leader) confirmSummons() {
	var runs []string
	l.unconfirmed.mu.Lock()
	for run, since := range l.unconfirmed.runs {
		if time.Since(since) > confirmAfter {
			runs = append(runs, run)
			delete(l.unconfirmed.runs, run)
		}
	}
	l.unconfirmed.mu.Unlock()
	if runs != nil {
		l.tasks.Go(func() {
			for _, run := range runs {
				l.postPaced(run, letter{message: reducer.Tick{}, confirm: true})
			}
		})
	}
}
