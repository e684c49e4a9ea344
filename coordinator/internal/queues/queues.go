// Package queues gets summons to agents' workers. The queue may lose any, so this also finds what is lost,
// and has it sent again from the records.
package queues

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/singleflight"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Parts is what the queues are kept with.
type Parts struct {
	Tasks     *task.Group
	Conn      bus.Conn
	Namespace subjects.Namespace
	Clock     *clock.Clock
	Store     *store.Store
	Catalog   *catalog.Catalog
	Roster    *Roster
	Table     *live.Table
	Admission *admission.Admission
	Lease     time.Duration
	// Fail ends an attempt whose summon cannot be sent.
	Fail func(run string, in engine.Input)
}

// Queues is one term's. It is safe for concurrent use.
type Queues struct {
	parts Parts
	began schemas.Time

	mu        sync.Mutex
	consumers map[string]consumer // that this term has seen to
	lost      bool                // some have gone missing
	making    singleflight.Group

	confirming  sync.Mutex
	unconfirmed map[string]time.Time // runs with a summon that may not have arrived, and since when

	gaps  sync.Map      // of an agent to the gap before its oldest summon
	quiet streams.State // at the last check
}

type consumer struct {
	since       schemas.Time
	concurrency int
}

// New returns the queues of a term that begins now.
func New(parts Parts) *Queues {
	return &Queues{parts: parts, began: parts.Clock.Now(), consumers: map[string]consumer{}, unconfirmed: map[string]time.Time{}}
}

// Welcome makes an agent's consumer, so that a worker needs no right to JetStream beyond pulling from its own.
func (q *Queues) Welcome(agent string) (*protocol.Welcome, error) {
	since, err := q.open(agent)
	p := &q.parts
	return &protocol.Welcome{V: schemas.Version, LeaseMS: int(p.Lease.Milliseconds()), Since: since, Now: p.Clock.Now(), Domain: p.Store.Domain}, err
}

// FollowLimits makes changed limits hold at once. Failing that, they do from the next hello.
func (q *Queues) FollowLimits() {
	for _, agent := range q.parts.Roster.names() {
		_, _ = q.open(agent)
	}
}

func (q *Queues) open(agent string) (since schemas.Time, err error) {
	p := &q.parts
	limit, err := p.Catalog.Limits(p.Tasks, agent)
	if err != nil {
		return 0, err
	}
	q.mu.Lock()
	known, ok := q.consumers[agent]
	q.mu.Unlock()
	if ok && known.concurrency == limit.Concurrency {
		return known.since, nil
	}
	made, err, _ := q.making.Do(agent, func() (any, error) {
		created, err := p.Store.Queue.Open(p.Tasks, agent, p.Lease, limit.Concurrency)
		return consumer{created, limit.Concurrency}, err
	})
	if err != nil {
		return 0, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	known = made.(consumer)
	if !q.lost { // so no earlier consumer can have had a summon of this term
		known.since = min(known.since, q.began)
	}
	q.consumers[agent] = known
	return known.since, nil
}

// inlineInput is the most that a summon carries of an input held by reference, to save its worker a request.
const inlineInput = 64 << 10

// Send queues a tree's new summons, and returns the others for [Queues.Resend]. A first summon goes out
// unconfirmed, since most calls are over before a loss would matter.
func (q *Queues) Send(tree stored.Tree, summons []reducer.Summon) (resent []streams.Write) {
	p := &q.parts
	for _, s := range summons {
		if ref := s.Input.Ref; ref != nil && ref.Format == schemas.FormatText && ref.Size <= inlineInput {
			if data, cached := p.Store.Cached(tree, *ref); cached {
				s.Input = schemas.Value{Inline: string(data)}
			}
		}
		limit, err := p.Catalog.Limits(p.Tasks, s.Agent)
		s.Ask = limit.Interval > 0 || err != nil
		subject, data := topology.Summon(p.Namespace, s.Agent, s.Run, s.Token), codec.Pack(s.Summon)
		switch {
		case len(data) > schemas.MaxMessageBytes:
			message := fmt.Sprintf("the summon for %s is larger than the limit of %d KiB: it has too many fields", s.Agent, schemas.MaxMessageBytes>>10)
			failure := &protocol.Write{Token: s.Token, Error: &schemas.Error{Message: message, Final: true}}
			p.Fail(s.Run, engine.Input{Message: reducer.Write{Agent: s.Agent, Write: failure}})
		case s.Resent: // it is stored only if the first is gone
			resent = append(resent, streams.Write{Subject: subject, Data: data, Compare: true})
		default:
			_ = p.Store.Queue.Send(subject, data) // it is confirmed later
		}
	}
	return resent
}

// Resend reports whether the queue has all of some summons.
func (q *Queues) Resend(summons []streams.Write) (sent bool) {
	sent = true
	for chunk := range slices.Chunk(summons, streams.MaxWrites) {
		for _, ack := range q.parts.Store.Queue.Append(q.parts.Tasks, chunk) {
			if ack.Err != nil && !errors.Is(ack.Err, streams.ErrConflict) {
				q.parts.Tasks.Setback(ack.Err, "queueing a summon")
				sent = false
			}
		}
	}
	return sent
}

// Withdraw takes a cancelled call's summon out of the queue, and tells its worker. Neither needs to
// arrive: a worker asks before it starts an old summon, and hears "done" at its next sign of life.
func (q *Queues) Withdraw(agent, run, token string) {
	p := &q.parts
	p.Store.Queue.Withdraw(topology.Summon(p.Namespace, agent, run, token))
	_ = p.Conn.PublishMsg(&nats.Msg{Subject: topology.Cancel(p.Namespace, agent, run, token)})
}
