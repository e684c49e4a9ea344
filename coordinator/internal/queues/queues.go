// Package queues gets summons to agents' workers, when admission gives them their turns. The queue may lose any,
// so this also finds what is lost, and has it sent again from the records.
package queues

import (
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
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
	Calls     *admission.Calls
	Pauses    *admission.Pauses
	Lease     time.Duration
	// Fail ends an attempt whose summon cannot be sent.
	Fail func(run string, in engine.Input)
}

// Queues is one term's. It is safe for concurrent use.
type Queues struct {
	parts Parts
	began schemas.Time
	// bounces begins the reply subject of each summon that goes straight to a worker.
	bounces string

	mu        sync.Mutex
	consumers map[string]consumer // that this term has seen to
	lost      bool                // some have gone missing
	making    singleflight.Group

	bounding sync.Mutex
	bounds   sync.Map // of an agent to its [admission.Bounds]

	gaps   sync.Map      // of an agent to the gap before its oldest summon
	quiet  streams.State // at the last check
	looked time.Time     // for stray pauses
}

type consumer struct {
	since       schemas.Time
	concurrency int
	paused      bool
}

// New returns the queues of a term that begins now.
func New(parts Parts) *Queues {
	return &Queues{parts: parts, began: parts.Clock.Now(), bounces: parts.Conn.NewInbox() + ".", consumers: map[string]consumer{}}
}

// Welcome makes an agent's consumer, so that a worker needs no right to JetStream beyond pulling from its own.
func (q *Queues) Welcome(agent string) (*protocol.Welcome, error) {
	since, err := q.open(agent)
	p := &q.parts
	return &protocol.Welcome{V: schemas.Version, LeaseMS: int(p.Lease.Milliseconds()), Since: since, Now: p.Clock.Now(), Domain: p.Store.Domain, Direct: true}, err
}

// FollowLimits makes changed limits, pauses and slots hold at once. Failing that, they do from the next check.
func (q *Queues) FollowLimits() {
	q.bounds.Range(func(agent, _ any) bool {
		_ = q.Follow(agent.(string))
		return true
	})
}

// Follow is [Queues.FollowLimits] for one agent.
func (q *Queues) Follow(agent string) (err error) {
	q.mu.Lock()
	_, opened := q.consumers[agent]
	q.mu.Unlock()
	if opened || q.parts.Roster.Serves(agent) {
		_, err = q.open(agent)
	} else {
		_, err = q.bound(agent)
	}
	return err
}

// bound tells admission what an agent is held to now.
func (q *Queues) bound(agent string) (admission.Bounds, error) {
	p := &q.parts
	limit, err := p.Catalog.Limits(p.Tasks, agent)
	q.bounding.Lock()
	defer q.bounding.Unlock()
	bounds := admission.Bounds{
		Concurrency: limit.Concurrency, Interval: limit.Interval, Tokens: limit.Tokens, TokenPeriod: limit.TokenPeriod,
		Paused: err != nil || p.Pauses.Has(agent), // nothing goes out until its limits are known
	}
	for _, worker := range p.Roster.Workers(agent) {
		bounds.Slots = max(bounds.Slots+min(max(worker.Slots, 0), maxSlots), 1)
	}
	if old, known := q.bounds.Swap(agent, bounds); !known || old != bounds {
		p.Calls.Bound(agent, bounds)
	}
	return bounds, err
}

// maxSlots is the most that one worker's hello counts for.
const maxSlots = 1 << 20

// Bounds returns what an agent is held to, and sees to it that admission knows.
func (q *Queues) Bounds(agent string) admission.Bounds {
	if known, ok := q.bounds.Load(agent); ok {
		return known.(admission.Bounds)
	}
	bounds, _ := q.bound(agent) // the next check tries again
	return bounds
}

func (q *Queues) open(agent string) (since schemas.Time, err error) {
	p := &q.parts
	bounds, err := q.bound(agent)
	if err != nil {
		return 0, err
	}
	q.mu.Lock()
	known, ok := q.consumers[agent]
	q.mu.Unlock()
	if ok && known.concurrency == bounds.Concurrency && known.paused == bounds.Paused {
		return known.since, nil
	}
	made, err, _ := q.making.Do(agent, func() (any, error) {
		created, err := p.Store.Queue.Open(p.Tasks, agent, p.Lease, bounds.Concurrency)
		if err == nil {
			err = p.Store.Queue.Pause(p.Tasks, agent, bounds.Paused)
		}
		return consumer{created, bounds.Concurrency, bounds.Paused}, err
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
