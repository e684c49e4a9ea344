package subjects

import (
	"cmp"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/schemas"
)

// RunBucket is the KV bucket with one key for each run.
func (n Namespace) RunBucket() string { return string(n) + "_runs" }

// MetaBucket is the KV bucket with the store's format and the leader's lease.
func (n Namespace) MetaBucket() string { return string(n) + "_meta" }

// RunStream is the stream behind [Namespace.RunBucket].
func (n Namespace) RunStream() string { return "KV_" + n.RunBucket() }

// MemoryBucket is the KV bucket with what agents remember.
func (n Namespace) MemoryBucket() string { return string(n) + "_memory" }

// MemoryStream is the stream behind [Namespace.MemoryBucket].
func (n Namespace) MemoryStream() string { return "KV_" + n.MemoryBucket() }

// ValueStream holds values by reference.
func (n Namespace) ValueStream() string { return string(n) + "_VALUES" }

// CatalogStream holds the applied definitions.
func (n Namespace) CatalogStream() string { return string(n) + "_CATALOG" }

// InboxStream holds input, starts and answers until they are applied.
func (n Namespace) InboxStream() string { return string(n) + "_INBOX" }

// OutboxStream holds endings and emitted events.
func (n Namespace) OutboxStream() string { return string(n) + "_OUTBOX" }

// RefusedStream holds inbox messages that could not be applied.
func (n Namespace) RefusedStream() string { return string(n) + "_REFUSED" }

// SummonStream is the work queue.
func (n Namespace) SummonStream() string { return string(n) + "_SUMMONS" }

const (
	outboxAge    = 7 * 24 * time.Hour
	refusedCount = 100_000
	maxAgents    = 100_000
)

// Streams returns the settings of the streams whose every write must be synced.
func (n Namespace) Streams(replicas int) []jetstream.StreamConfig {
	streams := []jetstream.StreamConfig{
		{
			// Made as a stream, since the KV API allows neither batches nor more than 64 revisions.
			// A client binds a bucket with a limit of MaxInt32, but not one with no limit.
			Name: n.RunStream(), Subjects: []string{n.Record(">")}, MaxMsgsPerSubject: math.MaxInt32,
			AllowAtomicPublish: true, AllowDirect: true, AllowRollup: true, DenyDelete: true,
			Discard: jetstream.DiscardNew, RePublish: &jetstream.RePublish{Source: n.Record(">"), Destination: n.Revision(">"), HeadersOnly: true},
		},
		{Name: n.ValueStream(), Subjects: []string{string(n) + ".value.>"}, AllowAtomicPublish: true, AllowDirect: true},
		{
			Name: n.MemoryStream(), Subjects: []string{n.Memory(">")}, MaxMsgsPerSubject: 1,
			AllowDirect: true, Discard: jetstream.DiscardNew,
		},
		{Name: n.CatalogStream(), Subjects: []string{n.Catalog()}},
		{Name: n.InboxStream(), Subjects: []string{
			string(n) + "." + KindInput + ".>", string(n) + "." + KindStart + ".>", string(n) + "." + KindAnswer + ".>",
		}},
		{Name: n.OutboxStream(), Subjects: []string{n.Outbox("*", "*")}, AllowAtomicPublish: true, MaxAge: outboxAge},
		{Name: n.RefusedStream(), Subjects: []string{n.Refused()}, MaxMsgs: refusedCount},
	}
	for i := range streams {
		streams[i].Replicas = replicas
	}
	return streams
}

// Summons returns the settings of the work queue. Records can rebuild it, so it need not be synced.
// Its sequence starts from the time, so that a worker's late ack to a lost queue matches nothing in the next.
func (n Namespace) Summons(replicas int, now schemas.Time) jetstream.StreamConfig {
	config := jetstream.StreamConfig{
		Name: n.SummonStream(), Subjects: []string{n.Summon("*", "*", "*")}, Replicas: replicas,
		Retention: jetstream.WorkQueuePolicy, MaxConsumers: maxAgents, FirstSeq: uint64(now),
	}
	if replicas == 1 {
		config.PersistMode = jetstream.AsyncPersistMode
	}
	return config
}

// Queue returns the settings of the consumer that an agent's workers share. A concurrency of 0 is no limit.
func (n Namespace) Queue(agent string, lease time.Duration, concurrency int) jetstream.ConsumerConfig {
	return jetstream.ConsumerConfig{
		Durable: Token(agent), FilterSubject: n.Summon(agent, "*", "*"), MemoryStorage: true,
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: lease, MaxDeliver: -1, MaxAckPending: cmp.Or(concurrency, -1), MaxWaiting: 65_536,
	}
}
