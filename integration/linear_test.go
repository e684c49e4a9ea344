//go:build unix

package integration

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/subjects"
)

const (
	smallJob, largeJob = 10_000, 100_000
	mostGrowth         = 12
	mostRecordBytes    = 256 << 10
)

func BenchmarkLinearForEach(b *testing.B) {
	linear(b, `
fsm:
  name: job
  initialState: work
  context:
    items:  { type: list, input: true }
    stamps: { type: list }
  states:
    work: { forEach: context.items, call: stamp, into: stamps, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ size(context.stamps) }}" }`,
		func(n int) map[string]any {
			items := make([]string, n)
			for i := range items {
				items[i] = strconv.Itoa(i)
			}
			return map[string]any{"items": items}
		})
}

func BenchmarkLinearVisits(b *testing.B) {
	linear(b, `
fsm:
  name: job
  initialState: work
  policy: { maxVisits: 0 }
  context:
    count:  { type: int, input: true }
    stamps: { type: list }
  states:
    work:
      call: stamp
      input: "{{ size(context.stamps) }}"
      transitions:
        - { toState: work, guards: ["size(context.stamps) < context.count - 1"] }
        - { toState: done }
      onExit: [{ append: { stamps: "{{ output }}" } }]
    done: { terminal: true, output: "{{ size(context.stamps) }}" }`,
		func(n int) map[string]any { return map[string]any{"count": n} })
}

// cost is what one run took, on a mesh of its own that syncs every commit.
type cost struct {
	seconds       float64
	stored        uint64 // in all streams, with every revision
	largestRecord int
}

// linear compares a large job with a small one. That runs before and after, so that a machine whose load
// drifts favours neither.
func linear(b *testing.B, definition string, fields func(n int) map[string]any) {
	for b.Loop() {
		before := measure(b, definition, smallJob, fields(smallJob))
		large := measure(b, definition, largeJob, fields(largeJob))
		after := measure(b, definition, smallJob, fields(smallJob))
		b.Logf("%d: %+v and %+v; %d: %+v", smallJob, before, after, largeJob, large)

		slower, bigger := 2*large.seconds/(before.seconds+after.seconds), 2*float64(large.stored)/float64(before.stored+after.stored)
		record := max(before.largestRecord, large.largestRecord, after.largestRecord)
		b.ReportMetric(slower, "time-ratio")
		b.ReportMetric(bigger, "bytes-ratio")
		b.ReportMetric(float64(record), "record-bytes")
		if slower > mostGrowth || bigger > mostGrowth || record >= mostRecordBytes {
			b.Errorf("ten times the job took %.1f times the time and %.1f times the bytes, with a record of %d bytes", slower, bigger, record)
		}
	}
}

func measure(b *testing.B, definition string, n int, fields map[string]any) (c cost) {
	m := meshtest.New(b)
	defer m.Close()
	m.Apply(definition)
	m.Handle("stamp", stageworker.Text(func(_ context.Context, in string) (string, error) { return "stamped " + in, nil }))

	began := time.Now()
	run, err := m.Client().Run(b.Context(), client.Start{Machine: "job", Context: fields})
	c.seconds = time.Since(began).Seconds()
	noError(b, err)
	stamps, _ := run.Context["stamps"].([]any)
	if run.Status != schemas.StatusCompleted || len(stamps) != n {
		b.Fatalf("the run is %s with %d stamps of %d: %v", run.Status, len(stamps), n, run.Error)
	}
	for i, stamp := range stamps {
		if stamp != fmt.Sprint("stamped ", i) {
			b.Fatalf("stamp %d is %v", i, stamp)
		}
	}

	js, err := jetstream.New(m.Conn())
	noError(b, err)
	streams := js.ListStreams(b.Context())
	for stream := range streams.Info() {
		c.stored += stream.State.Bytes
	}
	noError(b, streams.Err())
	c.largestRecord = largestRecord(b, js)
	return c
}

// largestRecord goes through every revision of every run.
func largestRecord(b *testing.B, js jetstream.JetStream) (largest int) {
	consumer, err := js.OrderedConsumer(b.Context(), subjects.Default.RunStream(), jetstream.OrderedConsumerConfig{HeadersOnly: true})
	noError(b, err)
	revisions, err := consumer.Messages()
	noError(b, err)
	defer revisions.Stop()
	for {
		revision, err := revisions.Next()
		noError(b, err)
		size, err := strconv.Atoi(revision.Headers().Get(nats.MsgSize))
		noError(b, err)
		largest = max(largest, size)
		place, err := revision.Metadata()
		noError(b, err)
		if place.NumPending == 0 {
			return largest
		}
	}
}
