package inmemory

import (
	"time"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

// StreamConfig is a stream's subjects and limits. A limit of zero is none.
type StreamConfig struct {
	Name     string
	Subjects []string
	// Past PerSubject, MaxMessages or MaxAge, the oldest messages go. Past MaxBytes, new ones are refused.
	PerSubject, MaxMessages int
	MaxAge                  time.Duration
	MaxBytes                uint64
	// Batched has readers see writes before they are synced. It goes with no limit that removes messages.
	Batched bool
	// WorkQueue begins the sequences past those of any earlier stream of the name.
	WorkQueue bool
}

// Streams is [kvcontext.Open] in memory.
func (c *Conn) Streams(ns subjects.Namespace) *streams.Streams {
	return &streams.Streams{
		Runs:    c.Stream(StreamConfig{Name: topology.RunStream(ns), Subjects: []string{topology.Record(ns, ">")}, Batched: true}),
		Memory:  c.Stream(StreamConfig{Name: topology.MemoryStream(ns), Subjects: []string{topology.Memory(ns, ">")}, PerSubject: 1}),
		Meta:    c.Stream(StreamConfig{Name: topology.MetaStream(ns), Subjects: []string{topology.Meta(ns, ">")}, PerSubject: 1}),
		Values:  c.Stream(StreamConfig{Name: topology.ValueStream(ns), Subjects: []string{topology.Value(ns, ">")}}),
		Archive: c.Stream(StreamConfig{Name: topology.ArchiveStream(ns), Subjects: []string{topology.Archive(ns)}}),
		Catalog: c.Stream(StreamConfig{Name: topology.CatalogStream(ns), Subjects: []string{topology.Catalog(ns)}}),
		Outbox:  c.Stream(StreamConfig{Name: topology.OutboxStream(ns), Subjects: []string{ns.Outbox("*", "*")}, MaxAge: 7 * 24 * time.Hour}),
		Refused: c.Stream(StreamConfig{Name: topology.RefusedStream(ns), Subjects: []string{ns.Refused()}, MaxMessages: 100_000}),
		Inbox:   c.Stream(StreamConfig{Name: topology.InboxStream(ns), Subjects: []string{ns.Input(">", ""), ns.Start(">"), ns.Answer(">", "")}}),
		Queue:   queue{stream{c, &StreamConfig{Name: topology.SummonStream(ns), Subjects: []string{topology.Summon(ns, "*", "*", "*")}, WorkQueue: true}}, ns},

		Triggers: c.Stream(StreamConfig{Name: topology.TriggerStream(ns), Subjects: []string{topology.Arrived(ns, "*")}, Batched: true}),
		Early:    c.Stream(StreamConfig{Name: topology.EarlyStream(ns), Subjects: []string{topology.Early(ns, "*")}}),
		Choices:  c.Stream(StreamConfig{Name: topology.ChoiceStream(ns), Subjects: []string{topology.Chosen(ns, "*")}}),
		Receipts: c.Stream(StreamConfig{Name: topology.ReceiptStream(ns), Subjects: []string{topology.Receipts(ns)}, MaxAge: stored.ReceiptAge}),
		App:      app{c},
	}
}

// Stream returns the connection's way to any stream, which need not exist yet.
func (c *Conn) Stream(config StreamConfig) streams.Stream { return stream{c, &config} }
