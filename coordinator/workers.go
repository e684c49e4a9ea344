package coordinator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// roster holds the workers that have said hello within a lease. Every coordinator keeps one.
type roster struct {
	expiry time.Duration
	mu     sync.Mutex
	agents map[string]map[string]greeting // by agent, then worker
	swept  time.Time
}

type greeting struct {
	schemas.Hello
	at time.Time
}

func readHello(msg *nats.Msg) (agent string, hello schemas.Hello, ok bool) {
	const maxHello = 1 << 10
	agent = subjects.Name(subjects.Split(msg.Subject)[1])
	ok = len(msg.Data) <= maxHello && json.Unmarshal(msg.Data, &hello) == nil && schemas.CheckCallee("agent", agent) == nil
	return agent, hello, ok
}

func (c *Coordinator) hear(msg *nats.Msg) {
	if agent, hello, ok := readHello(msg); ok {
		c.roster.note(agent, hello)
	}
}

func (r *roster) note(agent string, hello schemas.Hello) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.agents == nil {
		r.agents = map[string]map[string]greeting{}
	}
	if r.agents[agent] == nil {
		r.agents[agent] = map[string]greeting{}
	}
	if r.agents[agent][hello.Worker] = (greeting{hello, time.Now()}); hello.Leaving {
		delete(r.agents[agent], hello.Worker)
	}
	if time.Since(r.swept) > r.expiry {
		r.swept = time.Now()
		maps.DeleteFunc(r.agents, func(_ string, workers map[string]greeting) bool {
			maps.DeleteFunc(workers, func(_ string, g greeting) bool { return time.Since(g.at) > r.expiry })
			return len(workers) == 0
		})
	}
}

func (r *roster) workers(agent string) []schemas.Hello {
	r.mu.Lock()
	defer r.mu.Unlock()
	workers := []schemas.Hello{}
	for _, g := range r.agents[agent] {
		if time.Since(g.at) <= r.expiry {
			workers = append(workers, g.Hello)
		}
	}
	slices.SortFunc(workers, func(a, b schemas.Hello) int { return cmp.Compare(a.Worker, b.Worker) })
	return workers
}

func (r *roster) names() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.agents))
}

// queues holds when the consumer of each agent that this term has seen to was made. The leader makes
// them, so that a worker needs no right to JetStream beyond pulling from its own.
type queues struct {
	mu     sync.Mutex
	since  map[string]schemas.Time
	limits map[string]int // the concurrency that each was made with
	lost   bool
	making singleflight.Group
}

// check forgets the consumers if some are gone.
func (q *queues) check(consumers int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if consumers < len(q.since) {
		q.since, q.lost = nil, true
	}
}

func (l *leader) welcome(msg *nats.Msg) {
	agent, hello, ok := readHello(msg)
	if ok {
		l.roster.note(agent, hello)
	}
	if !ok || hello.Leaving || !l.seated() || !l.admit(0) {
		return
	}
	l.tasks.Go(func() {
		defer l.release(0)
		since, err := l.queue(agent)
		if err != nil {
			if l.ctx.Err() == nil {
				l.setbacks.Warn().Err(err).Str("agent", agent).Msg("cannot make an agent's queue")
			}
			return
		}
		l.respond(msg, encodeJSON(&schemas.Welcome{
			V: schemas.Version, LeaseMS: int(l.config.Lease.Milliseconds()), Since: since, Now: l.clock.now(),
		}))
	})
}

func (l *leader) queue(agent string) (schemas.Time, error) {
	limit, err := l.limitOf(agent)
	if err != nil {
		return 0, err
	}
	q := &l.queues
	q.mu.Lock()
	since, known := q.since[agent]
	known = known && q.limits[agent] == limit.Concurrency
	q.mu.Unlock()
	if known {
		return since, nil
	}
	made, err, _ := q.making.Do(agent, func() (any, error) {
		return l.store.JetStream().CreateOrUpdateConsumer(l.ctx, l.ns.SummonStream(), l.ns.Queue(agent, l.config.Lease, limit.Concurrency))
	})
	if err != nil {
		return 0, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.since == nil {
		q.since, q.limits = map[string]schemas.Time{}, map[string]int{}
	}
	// Unless one has gone missing, no earlier consumer can have had a summon of this term.
	info := made.(jetstream.Consumer).CachedInfo()
	if since = schemas.TimeOf(info.Created); !q.lost {
		since = min(since, l.began)
	}
	q.since[agent], q.limits[agent] = since, max(info.Config.MaxAckPending, 0)
	return since, nil
}

// listWorkers reports on every agent that is defined, served or summoned.
func (c *Coordinator) listWorkers(ctx context.Context, request *schemas.PageRequest) (*schemas.Page[schemas.AgentStatus], error) {
	stream, err := c.store.JetStream().Stream(ctx, c.ns.SummonStream())
	if err = errors.Join(err, c.catalog.Refresh(ctx)); err != nil {
		return nil, err
	}
	summons, err := c.countSummons(ctx, stream)
	if err != nil {
		return nil, err
	}
	names := slices.AppendSeq(c.roster.names(), maps.Keys(summons))
	for _, applied := range c.catalog.List(c.catalog.Version()) {
		if !applied.Machine {
			names = append(names, applied.Name)
		}
	}
	slices.Sort(names)
	page := newPager[schemas.AgentStatus](request)
	for _, agent := range slices.Compact(names) {
		if agent < request.Cursor {
			continue
		}
		status := schemas.AgentStatus{Agent: agent, Workers: c.roster.workers(agent)}
		// The queue still counts a dead worker's summons as taken, until somebody pulls.
		if len(status.Workers) > 0 && summons[agent] > 0 {
			if consumer, err := stream.Consumer(ctx, subjects.Token(agent)); err == nil {
				status.Running = min(consumer.CachedInfo().NumAckPending, summons[agent])
			}
		}
		if status.Queued = summons[agent] - status.Running; !page.add(status, agent) {
			break
		}
	}
	return &page.Page, nil
}

// countSummons counts the queue by agent. Consumers know their counts. Only if some summons are for an
// agent that has none does it go through every subject.
func (c *Coordinator) countSummons(ctx context.Context, stream jetstream.Stream) (map[string]int, error) {
	counts, left := map[string]int{}, int(stream.CachedInfo().State.Msgs)
	if left == 0 {
		return counts, nil
	}
	consumers := stream.ListConsumers(ctx)
	for info := range consumers.Info() {
		n := int(info.NumPending) + info.NumAckPending
		counts[subjects.Name(info.Name)], left = n, left-n
	}
	if err := consumers.Err(); err != nil || left <= 0 {
		return counts, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(c.ns.Summon("*", "*", "*")))
	if err != nil {
		return nil, err
	}
	clear(counts)
	for subject, n := range info.State.Subjects {
		counts[subjects.Name(subjects.Split(subject)[1])] += int(n)
	}
	return counts, nil
}
