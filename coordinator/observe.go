package coordinator

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/coordinator/internal/index"
	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// apply takes a message into a revision, and notes what a worker has spent with it.
func (a *actor) apply(revision *reducer.Revision, now schemas.Time, m reducer.Message) error {
	if answer, isAnswer := m.(reducer.Answer); isAnswer {
		return a.answer(revision, now, answer)
	}
	write, isWrite := m.(reducer.Write)
	if a.config.Monitor == nil || !isWrite {
		return revision.Apply(now, m)
	}
	before := revision.Usage
	refusal := revision.Apply(now, m)
	if revision.Usage != before {
		a.change.Spent = append(a.change.Spent, observe.Spending{Agent: write.Agent, Usage: revision.Usage.Beyond(before)})
	}
	return refusal
}

// report tells of a revision once it is on disk, so that one which lost a conflict counts for nothing.
func (a *actor) report(events []schemas.Event) {
	a.change.Record, a.change.Events = a.record, events
	if monitor := a.config.Monitor; monitor != nil {
		monitor.Committed(&a.change)
	}
	if tracer := observe.Tracing(); tracer != nil {
		tracer.Committed(string(a.ns), &a.change)
	}
	a.change = observe.Change{}
}

// monitored is a coordinator as its monitor sees it.
type monitored struct{ *Coordinator }

func (c monitored) leader() *leader {
	if l := c.serving.Load(); l != nil && l.seated() {
		return l
	}
	return nil
}

func (c monitored) Ready() error {
	switch renewed := c.rivalRenewed.Load(); {
	case c.ctx.Err() != nil:
		return errors.New("stopping")
	case !c.nc.IsConnected():
		return errors.New("not connected to NATS")
	case c.leader() == nil && (renewed == nil || time.Since(*renewed) > leaderLease):
		return errors.New("no coordinator leads")
	}
	return nil
}

// noteSeat hears of each change to the seat while this coordinator stands by.
func (c *Coordinator) noteSeat(s seat) {
	if s.Holder == "" || s.Holder == c.id || s.Restoring {
		c.rivalRenewed.Store(nil)
	} else {
		c.rivalRenewed.Store(new(time.Now()))
	}
}

// Survey takes a few requests for each agent, however many runs and summons there are.
func (c monitored) Survey(ctx context.Context) (_ *observe.Survey, err error) {
	l := c.leader()
	if l == nil {
		return nil, nil
	}
	survey := new(observe.Survey)
	select {
	case <-l.index.Complete():
		survey.Runs = slices.Concat(l.index.Census(index.Place{Status: schemas.StatusRunning}), l.index.Census(index.Place{Status: schemas.StatusWaiting}))
	default:
	}
	if survey.Queues, err = l.surveyQueues(ctx); err != nil {
		c.setbacks.Warn().Err(err).Msg("cannot read the queues for the metrics")
	}
	return survey, err
}

func (l *leader) surveyQueues(ctx context.Context) (queues []observe.Queue, err error) {
	stream, err := l.store.JetStream().Stream(ctx, l.ns.SummonStream())
	if err != nil {
		return nil, err
	}
	consumers, listing := map[string]*jetstream.ConsumerInfo{}, stream.ListConsumers(ctx)
	for info := range listing.Info() {
		consumers[subjects.Name(info.Name)] = info
	}
	if err := listing.Err(); err != nil {
		return nil, err
	}
	agents := slices.AppendSeq(slices.Concat(l.definedAgents(ctx), l.roster.names()), maps.Keys(consumers))
	// One that only an older revision calls shows once its summon is the oldest.
	first, _, err := l.nextSummon(ctx, ">", 0)
	if err != nil {
		return nil, err
	} else if first != nil && schemas.CheckCallee("agent", first.Agent) == nil {
		agents = append(agents, first.Agent)
	}
	slices.Sort(agents)
	for _, agent := range slices.Compact(agents) {
		info := consumers[agent]
		if info == nil && first != nil {
			if info, err = l.queueUnserved(ctx, stream, agent); err != nil {
				return nil, err
			}
		}
		q, err := l.surveyQueue(ctx, agent, info)
		if err != nil {
			return nil, err
		}
		queues = append(queues, q)
	}
	return queues, nil
}

// definedAgents names the agents that have an entry, or that a machine may call.
func (l *leader) definedAgents(ctx context.Context) (agents []string) {
	version := l.catalog.Version()
	for _, applied := range l.catalog.List(version) {
		if !applied.Machine {
			agents = append(agents, applied.Name)
		} else if callee, err := l.catalog.Compile(ctx, l.catalog.Find(applied.Name, version)); err == nil { // or else it calls nobody
			agents = append(agents, callee.Machine.Callees()...)
		}
	}
	return slices.DeleteFunc(agents, func(name string) bool {
		definition := l.catalog.Find(name, version)
		return definition != nil && definition.Machine
	})
}

// queueUnserved makes the consumer that an agent's first worker would, if the agent has summons. A consumer
// keeps its count; without one, the server goes through every summon to tell it.
func (l *leader) queueUnserved(ctx context.Context, stream jetstream.Stream, agent string) (*jetstream.ConsumerInfo, error) {
	if s, _, err := l.nextSummon(ctx, l.ns.Summon(agent, "*", "*"), 0); s == nil {
		return nil, err
	}
	if _, err := l.queue(agent); err != nil {
		return nil, err
	}
	consumer, err := stream.Consumer(ctx, subjects.Token(agent))
	if err != nil {
		return nil, err
	}
	return consumer.CachedInfo(), nil
}

func (l *leader) surveyQueue(ctx context.Context, agent string, info *jetstream.ConsumerInfo) (observe.Queue, error) {
	q := observe.Queue{Agent: agent}
	for _, worker := range l.roster.workers(agent) {
		q.Workers, q.Slots = q.Workers+1, q.Slots+worker.Slots
	}
	if info == nil {
		return q, nil
	}
	taken := info.Delivered.Stream
	if q.Queued, q.Running = int(info.NumPending), info.NumAckPending; q.Workers == 0 {
		// The queue still counts a dead worker's summons as taken, until somebody pulls.
		q.Queued, q.Running, taken = q.Queued+q.Running, 0, info.AckFloor.Stream
	}
	if q.Queued == 0 {
		return q, nil
	}
	oldest, err := l.oldestSummon(ctx, agent, taken+1)
	if oldest != nil {
		q.Oldest = max(l.clock.now().Sub(oldest.Time), 0)
	}
	return q, err
}

// gap is a stretch of the stream that has no summon of some agent's.
type gap struct{ from, to uint64 }

// oldestSummon returns an agent's first summon from a place in the stream on, or nil.
//
// A search by agent costs the server all of that agent's summons if it begins at the stream's start, and
// otherwise all that it passes over. So this looks at a few in order first, and passes over nothing twice.
func (l *leader) oldestSummon(ctx context.Context, agent string, from uint64) (*schemas.Summon, error) {
	const inOrder = 8
	next := from
	if known, ok := l.gaps.Load(agent); ok && known.(gap).from <= from {
		next = max(from, known.(gap).to)
	}
	for read := 0; ; read++ {
		filter := ">"
		if read == inOrder {
			filter = l.ns.Summon(agent, "*", "*")
		}
		s, seq, err := l.nextSummon(ctx, filter, next)
		if s == nil {
			return nil, err
		}
		if s.Agent == agent || read == inOrder {
			l.gaps.Store(agent, gap{from, seq})
			return s, nil
		}
		next = seq + 1
	}
}

// nextSummon returns nil if nothing matches from a place on.
func (l *leader) nextSummon(ctx context.Context, filter string, from uint64) (_ *schemas.Summon, seq uint64, err error) {
	stored, err := l.store.Read(ctx, l.ns.SummonStream(), kvcontext.Query{Seq: from, NextFor: filter})
	if err != nil || stored.Seq == 0 {
		return nil, 0, err
	}
	s := new(schemas.Summon)
	if schemas.Unpack(stored.Data, s) != nil { // another program's, whose age nobody knows
		s = &schemas.Summon{Time: l.clock.now()}
	}
	return s, stored.Seq, nil
}
