package inmemory

import (
	"context"
	"errors"
	"time"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// queue is a [streams.Queue] over one connection.
type queue struct {
	stream
	ns subjects.Namespace
}

func (q queue) Send(subject string, data []byte) error { return q.conn.Publish(subject, data) }

// tell is a request whose reply nobody waits for.
func (q queue) tell(subject string, do func(*log)) {
	n := q.conn.net
	n.mu.Lock()
	defer n.mu.Unlock()
	q.conn.post(subject, nil, func() {
		if l := n.logs[q.config.Name]; l != nil {
			do(l)
		}
	})
}

func (q queue) Withdraw(subject string) { q.tell(subject, func(l *log) { l.purge(subject, 0) }) }

func (q queue) Drop(agent string) {
	q.tell(topology.Pull(q.ns, agent), func(l *log) { l.dropConsumer(naming.Escape(agent)) })
}

func (q queue) Open(ctx context.Context, agent string, lease time.Duration, concurrency int) (schemas.Time, error) {
	return ask(ctx, q.stream, "open "+agent, func(l *log) schemas.Time {
		name := naming.Escape(agent)
		c := l.consumers[name]
		if c == nil {
			c = &consumer{log: l, name: name, filter: topology.Summon(q.ns, agent, "*", "*"), created: l.net.stamp(), out: map[uint64]*handout{}}
			l.consumers[name] = c
		}
		c.lease, c.concurrency = lease, concurrency
		c.serve()
		return c.created
	})
}

func (q queue) Pause(ctx context.Context, agent string, pause bool) error {
	found, err := ask(ctx, q.stream, "pause "+agent, func(l *log) bool {
		c := l.consumers[naming.Escape(agent)]
		if c != nil {
			c.paused = pause
			c.serve()
		}
		return c != nil
	})
	if err == nil && !found {
		err = errors.New("consumer not found")
	}
	return err
}

func (q queue) Consumers(ctx context.Context) (all map[string]streams.Consumer, silent []string, err error) {
	all, err = ask(ctx, q.stream, "consumers", func(l *log) map[string]streams.Consumer {
		all := map[string]streams.Consumer{}
		for name, c := range l.consumers {
			all[topology.Unescape(name)] = c.state()
		}
		return all
	})
	return all, nil, err
}

func (q queue) Count(ctx context.Context) (map[string]int, error) {
	return ask(ctx, q.stream, "count", func(l *log) map[string]int {
		counts := map[string]int{}
		for i := range l.messages {
			counts[topology.Unescape(topology.Split(l.messages[i].Subject)[1])]++
		}
		return counts
	})
}
