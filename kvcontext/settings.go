package kvcontext

import (
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

const (
	outboxAge    = 7 * 24 * time.Hour
	refusedCount = 100_000
	maxAgents    = 100_000
)

// row is one stream. Its weight is its part of [Options.MaxBytes], against the sum of all weights.
type row struct {
	config func(subjects.Namespace) jetstream.StreamConfig
	weight int64
	place  func(*streams.Streams, *stream)
}

// table has the streams that every mesh has.
var table = []row{
	{metaConfig, 1, func(all *streams.Streams, s *stream) { all.Meta, s.urgent = s, true }},
	{runsConfig, 20, func(all *streams.Streams, s *stream) { all.Runs = s }},
	{archiveConfig, 28, func(all *streams.Streams, s *stream) { all.Archive = s }},
	{valuesConfig, 28, func(all *streams.Streams, s *stream) { all.Values = s }},
	{memoryConfig, 5, func(all *streams.Streams, s *stream) { all.Memory = s }},
	{catalogConfig, 1, func(all *streams.Streams, s *stream) { all.Catalog = s }},
	{inboxConfig, 4, func(all *streams.Streams, s *stream) { all.Inbox = s }},
	{outboxConfig, 8, func(all *streams.Streams, s *stream) { all.Outbox = s }},
	{refusedConfig, 1, func(all *streams.Streams, s *stream) { all.Refused = s }},
	{queueConfig, 4, func(all *streams.Streams, s *stream) { all.Queue = queue{s} }},
}

// optional is the same for the streams that only triggers need. A mesh has them, and they a share, once one is ensured.
var optional = []row{
	{triggersConfig, 3, func(all *streams.Streams, s *stream) { all.Triggers = s }},
	{earlyConfig, 2, func(all *streams.Streams, s *stream) { all.Early = s }},
	{choicesConfig, 1, func(all *streams.Streams, s *stream) { all.Choices = s }},
	{receiptsConfig, 3, func(all *streams.Streams, s *stream) { all.Receipts = s }},
}

// runsConfig makes the bucket as a stream, since the KV API allows neither batches nor more than 64 revisions.
// A client binds a bucket with a limit of MaxInt32, but not one with no limit.
func runsConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: topology.RunStream(ns), Subjects: []string{topology.Record(ns, ">")}, MaxMsgsPerSubject: math.MaxInt32,
		AllowAtomicPublish: true, AllowDirect: true, AllowRollup: true, DenyDelete: true, Discard: jetstream.DiscardNew,
		RePublish: &jetstream.RePublish{Source: topology.Record(ns, ">"), Destination: topology.Revision(ns, ">"), HeadersOnly: true},
	}
}

func archiveConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: topology.ArchiveStream(ns), Subjects: []string{topology.Archive(ns)}, AllowDirect: true}
}

func valuesConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: topology.ValueStream(ns), Subjects: []string{topology.Value(ns, ">")}, AllowAtomicPublish: true, AllowDirect: true}
}

func memoryConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: topology.MemoryStream(ns), Subjects: []string{topology.Memory(ns, ">")}, MaxMsgsPerSubject: 1, AllowDirect: true, Discard: jetstream.DiscardNew,
	}
}

func metaConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: topology.MetaStream(ns), Subjects: []string{topology.Meta(ns, ">")}, MaxMsgsPerSubject: 1,
		AllowDirect: true, AllowRollup: true, DenyDelete: true, Discard: jetstream.DiscardNew,
	}
}

func catalogConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: topology.CatalogStream(ns), Subjects: []string{topology.Catalog(ns)}}
}

func inboxConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: topology.InboxStream(ns), Subjects: []string{ns.Input(">", ""), ns.Start(">"), ns.Answer(">", "")}}
}

// outboxConfig has no compression, nor may any stream. A server that has been killed can be left with a
// compressed block that it cannot read, and from its next start it then cannot open the stream.
func outboxConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: topology.OutboxStream(ns), Subjects: []string{ns.Outbox("*", "*")}, AllowAtomicPublish: true, MaxAge: outboxAge,
	}
}

func refusedConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: topology.RefusedStream(ns), Subjects: []string{ns.Refused()}, MaxMsgs: refusedCount}
}

// queueConfig is not synced where that can be helped, since records can rebuild the queue.
func queueConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: topology.SummonStream(ns), Subjects: []string{topology.Summon(ns, "*", "*", "*")}, Retention: jetstream.WorkQueuePolicy,
		MaxConsumers: maxAgents, PersistMode: jetstream.AsyncPersistMode,
	}
}

func triggersConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: topology.TriggerStream(ns), Subjects: []string{topology.Arrived(ns, "*")}, AllowAtomicPublish: true, AllowDirect: true,
	}
}

func earlyConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: topology.EarlyStream(ns), Subjects: []string{topology.Early(ns, "*")}, AllowAtomicPublish: true, AllowDirect: true}
}

func choicesConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{Name: topology.ChoiceStream(ns), Subjects: []string{topology.Chosen(ns, "*")}, AllowAtomicPublish: true, AllowDirect: true}
}

func receiptsConfig(ns subjects.Namespace) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: topology.ReceiptStream(ns), Subjects: []string{topology.Receipts(ns)}, AllowAtomicPublish: true, AllowDirect: true, MaxAge: stored.ReceiptAge,
	}
}
