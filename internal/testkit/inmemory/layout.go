package inmemory

import (
	"time"

	"github.com/stagebell/stagebell/kvcontext"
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
func (c *Conn) Streams(ns subjects.Namespace) *kvcontext.Streams {
	return &kvcontext.Streams{
		Runs:    c.Stream(StreamConfig{Name: ns.RunStream(), Subjects: []string{ns.Record(">")}, Batched: true}),
		Memory:  c.Stream(StreamConfig{Name: ns.MemoryStream(), Subjects: []string{ns.Memory(">")}, PerSubject: 1}),
		Meta:    c.Stream(StreamConfig{Name: ns.MetaStream(), Subjects: []string{ns.Meta(">")}, PerSubject: 1}),
		Values:  c.Stream(StreamConfig{Name: ns.ValueStream(), Subjects: []string{ns.Value(">")}}),
		Archive: c.Stream(StreamConfig{Name: ns.ArchiveStream(), Subjects: []string{ns.Archive()}}),
		Catalog: c.Stream(StreamConfig{Name: ns.CatalogStream(), Subjects: []string{ns.Catalog()}}),
		Outbox:  c.Stream(StreamConfig{Name: ns.OutboxStream(), Subjects: []string{ns.Outbox("*", "*")}, MaxAge: 7 * 24 * time.Hour}),
		Refused: c.Stream(StreamConfig{Name: ns.RefusedStream(), Subjects: []string{ns.Refused()}, MaxMessages: 100_000}),
		Inbox:   c.Stream(StreamConfig{Name: ns.InboxStream(), Subjects: []string{ns.Input(">", ""), ns.Start(">"), ns.Answer(">", "")}}),
		Queue:   queue{stream{c, &StreamConfig{Name: ns.SummonStream(), Subjects: []string{ns.Summon("*", "*", "*")}, WorkQueue: true}}, ns},
	}
}

// Stream returns the connection's way to any stream, which need not exist yet.
func (c *Conn) Stream(config StreamConfig) kvcontext.Stream { return stream{c, &config} }
