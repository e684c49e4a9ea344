package kvcontext

import (
	"cmp"
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// queue is a [Queue] on a server.
type queue struct{ *stream }

func (q queue) Send(subject string, data []byte) error { return q.nc.Publish(subject, data) }

func (q queue) Withdraw(subject string) {
	_ = q.nc.Publish(q.api+"STREAM.PURGE."+q.config.Name, []byte(schemas.JSON(jetstream.StreamPurgeRequest{Subject: subject})))
}

func (q queue) Open(ctx context.Context, agent string, lease time.Duration, concurrency int) (schemas.Time, error) {
	config := jetstream.ConsumerConfig{
		Durable: naming.Escape(agent), FilterSubject: topology.Summon(q.ns, agent, "*", "*"), MemoryStorage: true,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: lease, MaxDeliver: -1, MaxAckPending: cmp.Or(concurrency, -1), MaxWaiting: 65_536,
	}
	consumer, err := q.js.CreateOrUpdateConsumer(ctx, q.config.Name, config)
	if hasCode(err, codeAckPending) {
		config.MaxAckPending = 0 // as many as the server allows, which is fewer
		consumer, err = q.js.CreateOrUpdateConsumer(ctx, q.config.Name, config)
	}
	if err != nil {
		return 0, q.explain(err)
	}
	return schemas.TimeOf(consumer.CachedInfo().Created), nil
}

func (q queue) Pause(ctx context.Context, agent string, pause bool) error {
	const century = 100 * 365 * 24 * time.Hour
	var until time.Time
	if pause {
		until = time.Now().Add(century)
	}
	_, err := q.js.PauseConsumer(ctx, q.config.Name, naming.Escape(agent), until)
	return q.explain(err)
}

func (q queue) Drop(agent string) {
	_ = q.nc.Publish(q.api+"CONSUMER.DELETE."+q.config.Name+"."+naming.Escape(agent), nil)
}

func (q queue) Consumers(ctx context.Context) (all map[string]streams.Consumer, silent []string, err error) {
	const patience = 10 * time.Second // the server waits 4 s for a consumer that is silent
	all = map[string]streams.Consumer{}
	for offset := 0; ; {
		var page struct {
			Total, Limit int
			Consumers    []jetstream.ConsumerInfo
			Missing      []string
		}
		listing, cancel := context.WithTimeout(ctx, patience)
		err := q.request(listing, "CONSUMER.LIST", map[string]int{"offset": offset}, &page)
		cancel()
		if err != nil {
			return nil, silent, err
		}
		for _, info := range page.Consumers {
			all[topology.Unescape(info.Name)] = streams.Consumer{
				Queued: int(info.NumPending), Taken: info.NumAckPending, Delivered: info.Delivered.Stream, Acked: info.AckFloor.Stream,
				Paused: info.Paused,
			}
		}
		for _, name := range page.Missing {
			silent = append(silent, topology.Unescape(name))
		}
		offset += page.Limit
		if page.Limit == 0 || offset >= page.Total {
			return all, silent, nil
		}
	}
}

func (q queue) Count(ctx context.Context) (map[string]int, error) {
	found, err := q.js.Stream(ctx, q.config.Name)
	if err != nil {
		return nil, q.explain(err)
	}
	info, err := found.Info(ctx, jetstream.WithSubjectFilter(topology.Summon(q.ns, "*", "*", "*")))
	if err != nil {
		return nil, q.explain(err)
	}
	counts := map[string]int{}
	for subject, n := range info.State.Subjects {
		counts[topology.Unescape(topology.Split(subject)[1])] += int(n)
	}
	return counts, nil
}
