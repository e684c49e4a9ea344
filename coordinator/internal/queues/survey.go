package queues

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Status reports, by name, on some agents and on every other that is served or summoned. Any coordinator can, but only
// the leader knows what is held back.
func Status(ctx context.Context, queue streams.Queue, roster *Roster, pauses *admission.Pauses, agents []string,
	held map[string]admission.Standing,
) ([]schemas.AgentStatus, error) {
	state, err := queue.State(ctx)
	if err != nil {
		return nil, err
	}
	var consumers map[string]streams.Consumer
	counts, left := map[string]int{}, int(state.Messages)
	if left > 0 {
		if consumers, _, err = queue.Consumers(ctx); err != nil {
			return nil, err
		}
	}
	for agent, c := range consumers {
		counts[agent], left = c.Queued+c.Taken, left-c.Queued-c.Taken
	}
	if left > 0 { // some are for an agent with no consumer to count them
		if counts, err = queue.Count(ctx); err != nil {
			return nil, err
		}
	}
	agents = slices.AppendSeq(slices.Concat(agents, roster.names()), maps.Keys(counts))
	agents = appendWaiting(agents, held)
	slices.Sort(agents)
	var all []schemas.AgentStatus
	for _, agent := range slices.Compact(agents) {
		status := schemas.AgentStatus{Agent: agent, Workers: roster.Workers(agent)}
		if len(status.Workers) > 0 { // the queue still counts a dead worker's summons as taken, until somebody pulls
			status.Running = min(consumers[agent].Taken, counts[agent])
		}
		status.Running -= min(held[agent].Claiming(counts[agent]-status.Running), status.Running)
		status.Queued = counts[agent] - status.Running + held[agent].Waiting
		status.Running += held[agent].Handed
		if pauses.Has(agent) {
			status.Delay = schemas.DelayPause
		} else if status.Queued > 0 {
			status.Delay = held[agent].Delay
		}
		all = append(all, status)
	}
	return all, nil
}

func appendWaiting(agents []string, held map[string]admission.Standing) []string {
	for agent, s := range held {
		if s.Waiting+s.Handed > 0 {
			agents = append(agents, agent)
		}
	}
	return agents
}

// Survey takes a few requests for each agent, however many summons there are.
func (q *Queues) Survey(ctx context.Context) (queues []observe.Queue, err error) {
	p := &q.parts
	consumers, _, err := p.Store.Queue.Consumers(ctx)
	if err != nil {
		return nil, err
	}
	agents := slices.AppendSeq(slices.Concat(p.Catalog.Agents(ctx), p.Roster.names()), maps.Keys(consumers))
	// One that only an older revision calls shows once its summon is the oldest.
	first, _, err := q.nextSummon(ctx, ">", 0)
	if err != nil {
		return nil, err
	}
	if first != nil && naming.CheckCallee("agent", first.Agent) == nil {
		agents = append(agents, first.Agent)
	}
	held := p.Calls.Standings(true)
	agents = appendWaiting(agents, held)
	slices.Sort(agents)
	agents = slices.Compact(agents)
	if first != nil {
		if consumers, err = q.openUnserved(ctx, agents, consumers); err != nil {
			return nil, err
		}
	}
	for _, agent := range agents {
		queue, err := q.survey(ctx, agent, consumers[agent], held[agent])
		if err != nil {
			return nil, err
		}
		queues = append(queues, queue)
	}
	return queues, nil
}

// openUnserved makes the consumer that an agent's first worker would, if the agent has summons. A consumer
// keeps its count; without one, the server goes through every summon to tell it.
func (q *Queues) openUnserved(ctx context.Context, agents []string, consumers map[string]streams.Consumer) (_ map[string]streams.Consumer, err error) {
	opened := false
	for _, agent := range agents {
		if _, has := consumers[agent]; has {
			continue
		}
		s, _, err := q.nextSummon(ctx, topology.Summon(q.parts.Namespace, agent, "*", "*"), 0)
		if s != nil {
			_, err = q.open(agent)
			opened = true
		}
		if err != nil {
			return nil, err
		}
	}
	if opened {
		consumers, _, err = q.parts.Store.Queue.Consumers(ctx)
	}
	return consumers, err
}

func (q *Queues) survey(ctx context.Context, agent string, c streams.Consumer, held admission.Standing) (observe.Queue, error) {
	queue, taken := observe.Queue{Agent: agent, Queued: c.Queued, Running: c.Taken}, c.Delivered
	for _, worker := range q.parts.Roster.Workers(agent) {
		queue.Workers, queue.Slots = queue.Workers+1, queue.Slots+worker.Slots
	}
	if queue.Workers == 0 { // as in Status
		queue.Queued, queue.Running, taken = c.Queued+c.Taken, 0, c.Acked
	}
	inQueue, claiming := queue.Queued, min(held.Claiming(queue.Queued), queue.Running)
	queue.Queued, queue.Running, queue.Delay = inQueue+claiming+held.Waiting, queue.Running-claiming+held.Handed, held.Delay
	first, err := held.Oldest, error(nil)
	if inQueue > 0 {
		var oldest *schemas.Summon
		if oldest, err = q.oldestSummon(ctx, agent, taken+1); oldest != nil {
			first = min(cmp.Or(first, oldest.Time), oldest.Time)
		}
	}
	if first != 0 {
		queue.Oldest = max(q.parts.Clock.Now().Sub(first), 0)
	}
	return queue, err
}

// gap is a stretch of the stream that has no summon of some agent's.
type gap struct{ from, to uint64 }

// oldestSummon returns an agent's first summon from a place in the stream on, or nil.
//
// A search by agent costs the server all of that agent's summons if it begins at the stream's start, and
// otherwise all that it passes over. So this looks at a few in order first, and passes over nothing twice.
func (q *Queues) oldestSummon(ctx context.Context, agent string, from uint64) (*schemas.Summon, error) {
	const inOrder = 8
	next := from
	if known, ok := q.gaps.Load(agent); ok && known.(gap).from <= from {
		next = max(from, known.(gap).to)
	}
	for read := 0; ; read++ {
		filter := ">"
		if read == inOrder {
			filter = topology.Summon(q.parts.Namespace, agent, "*", "*")
		}
		s, seq, err := q.nextSummon(ctx, filter, next)
		if s == nil {
			return nil, err
		}
		if s.Agent == agent || read == inOrder {
			q.gaps.Store(agent, gap{from, seq})
			return s, nil
		}
		next = seq + 1
	}
}

// nextSummon returns nil if nothing matches from a place on.
func (q *Queues) nextSummon(ctx context.Context, filter string, from uint64) (_ *schemas.Summon, seq uint64, err error) {
	m, err := q.parts.Store.Queue.Get(ctx, streams.Query{Seq: from, NextFor: filter})
	if err != nil || m.Seq == 0 {
		return nil, 0, err
	}
	s := new(schemas.Summon)
	if codec.Unpack(m.Data, s) != nil { // another program's, whose age nobody knows
		s = &schemas.Summon{Time: q.parts.Clock.Now()}
	}
	return s, m.Seq, nil
}
