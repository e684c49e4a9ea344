package queues

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// inlineInput is the most that a summon carries of an input held by reference, to save its worker a request.
const inlineInput = 64 << 10

// CarryOut does what a run's step asks of the queues, but for [Queues.Resend]. New summons go to admission. A first
// summon goes out unconfirmed, since most calls are over before a loss would matter. Recalled attempts were never sent.
func (q *Queues) CarryOut(run string, ready *engine.Ready, recalled []int) {
	var fresh []*admission.Summon
	for _, s := range ready.Summons {
		fresh = append(fresh, q.pack(ready.Record, s))
	}
	slices.SortFunc(fresh, func(a, b *admission.Summon) int { return cmp.Compare(a.N, b.N) })
	for i := 0; ready.Record != nil && i < len(ready.Record.Calls); i++ {
		if c := &ready.Record.Calls[i]; !c.Child && !c.Suspended() && c.N <= ready.Repeated {
			q.Bounds(c.Callee)
		}
	}
	q.parts.Calls.Follow(run, ready.Record, fresh)
	slices.Sort(recalled)
	for _, stop := range ready.Stops {
		if _, found := slices.BinarySearch(recalled, reducer.AttemptOf(stop.Call)); !found {
			q.withdraw(stop.Agent, run, stop.Call)
		}
	}
}

// pack returns a summon with no data if it cannot be sent, and has its attempt failed.
func (q *Queues) pack(record *stored.Record, s reducer.Summon) *admission.Summon {
	p := &q.parts
	if text, cached := p.Store.CachedText(stored.TreeOf(record), s.Input, inlineInput); cached {
		s.Input = schemas.Value{Inline: text}
	}
	limited := q.Bounds(s.Agent).Asks()
	s.Ask = s.Ask || limited
	packed := &admission.Summon{N: s.N, Agent: s.Agent, Run: s.Run, Token: s.Token, Data: codec.Pack(s.Summon), Asks: limited}
	if len(packed.Data) > schemas.MaxMessageBytes {
		message := fmt.Sprintf("the summon for %s is larger than the limit of %d KiB: it has too many fields", s.Agent, schemas.MaxMessageBytes>>10)
		failure := &protocol.Write{Token: s.Token, Error: &schemas.Error{Message: message, Final: true}}
		p.Fail(s.Run, engine.Input{Message: reducer.Write{Agent: s.Agent, Write: failure}})
		packed.Data = nil
	}
	return packed
}

func (q *Queues) subject(s *admission.Summon) string {
	return topology.Summon(q.parts.Namespace, s.Agent, s.Run, s.Token)
}

// Resend queues the summons that admission has asked a step for. One that may be there already is stored only if it is not.
func (q *Queues) Resend(run string, ready *engine.Ready) {
	p := &q.parts
	var writes []streams.Write
	var attempts []int
	for _, s := range ready.Wanted {
		if !s.Resent {
			s.Time = p.Clock.Now() // the call is known to be open, so its worker need not ask
		}
		if packed := q.pack(ready.Record, s); !s.Resent {
			p.Calls.Rebuilt(run, packed)
		} else if packed.Data != nil {
			writes, attempts = append(writes, streams.Write{Subject: q.subject(packed), Data: packed.Data, Compare: true}), append(attempts, s.N)
		}
	}
	if writes == nil {
		return
	}
	for i, ack := range p.Store.Queue.Append(p.Tasks, writes) { // a step has fewer inputs than one takes
		if ack.Err == nil || errors.Is(ack.Err, streams.ErrConflict) {
			p.Calls.Confirmed(run, attempts[i])
		} else {
			p.Tasks.Setback(ack.Err, "queueing a summon")
		}
	}
}

// withdraw takes a cancelled call's summon out of the queue, and tells its worker. Neither needs to
// arrive: a worker asks before it starts an old summon, and hears "done" at its next sign of life.
func (q *Queues) withdraw(agent, run, token string) {
	p := &q.parts
	p.Store.Queue.Withdraw(topology.Summon(p.Namespace, agent, run, token))
	_ = p.Conn.PublishMsg(&nats.Msg{Subject: topology.Cancel(p.Namespace, agent, run, token)})
}
