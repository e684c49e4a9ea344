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
	"github.com/stagebell/stagebell/internal/topology"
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

// linear runs small jobs one after another for as long as a large one runs, so that both sizes meet the same
// load and the same disk. The clocks stop before anything is inspected.
func linear(b *testing.B, definition string, fields func(n int) map[string]any) {
	for b.Loop() {
		large := newJob(b, definition, largeJob, fields(largeJob))
		ctx, largeEnded := context.WithCancel(b.Context())
		go func() {
			defer largeEnded()
			large.do(b.Context())
		}()
		var smalls []*job
		for len(smalls) == 0 || ctx.Err() == nil {
			small := newJob(b, definition, smallJob, fields(smallJob))
			small.do(b.Context())
			smalls = append(smalls, small)
		}

		largeBytes, record := large.inspect(b)
		var seconds, bytes float64 // the means of the small jobs
		var each []string
		for _, small := range smalls {
			stored, largest := small.inspect(b)
			seconds += small.took.Seconds() / float64(len(smalls))
			bytes += stored / float64(len(smalls))
			record, each = max(record, largest), append(each, small.took.Round(10*time.Millisecond).String())
		}
		b.Logf("%d: %s and %.0f bytes; %d: %s and %.0f bytes", smallJob, each, bytes, largeJob, large.took, largeBytes)
		slower, bigger := large.took.Seconds()/seconds, largeBytes/bytes
		b.ReportMetric(slower, "time-ratio")
		b.ReportMetric(bigger, "bytes-ratio")
		b.ReportMetric(float64(record), "record-bytes")
		if slower > mostGrowth || bigger > mostGrowth || record >= mostRecordBytes {
			b.Errorf("ten times the job took %.1f times the time and %.1f times the bytes, with a record of %d bytes", slower, bigger, record)
		}
	}
}

// job is one run of a size, on a mesh of its own that syncs every commit.
type job struct {
	mesh   *meshtest.Mesh
	size   int
	fields map[string]any

	took time.Duration
	run  *schemas.Run
	err  error
}

func newJob(b *testing.B, definition string, size int, fields map[string]any) *job {
	m := meshtest.New(b)
	m.Apply(definition)
	m.Handle("stamp", stageworker.Text(func(_ context.Context, in string) (string, error) { return "stamped " + in, nil }))
	return &job{mesh: m, size: size, fields: fields}
}

func (j *job) do(ctx context.Context) {
	began := time.Now()
	j.run, j.err = j.mesh.Client().Run(ctx, client.Start{Machine: "job", Context: j.fields})
	j.took = time.Since(began)
}

// inspect checks the result. It returns the bytes in all streams, and those of the largest revision.
func (j *job) inspect(b *testing.B) (stored float64, record int) {
	noError(b, j.err)
	stamps, _ := j.run.Context["stamps"].([]any)
	if j.run.Status != schemas.StatusCompleted || len(stamps) != j.size {
		b.Fatalf("the run is %s with %d stamps of %d: %v", j.run.Status, len(stamps), j.size, j.run.Error)
	}
	for i, stamp := range stamps {
		if stamp != fmt.Sprint("stamped ", i) {
			b.Fatalf("stamp %d is %v", i, stamp)
		}
	}

	js, err := jetstream.New(j.mesh.Conn())
	noError(b, err)
	streams := js.ListStreams(b.Context())
	for stream := range streams.Info() {
		stored += float64(stream.State.Bytes)
	}
	noError(b, streams.Err())
	return stored, largestRecord(b, js)
}

// largestRecord goes through every revision of every run.
func largestRecord(b *testing.B, js jetstream.JetStream) (largest int) {
	consumer, err := js.OrderedConsumer(b.Context(), topology.RunStream(subjects.Default), jetstream.OrderedConsumerConfig{HeadersOnly: true})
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
