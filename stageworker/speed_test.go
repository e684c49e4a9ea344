package stageworker_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/stageworker"
)

// benchmarkQueue times one worker on a full queue. Its coordinator says done to everything at once.
func benchmarkQueue(b *testing.B, slots int, h stageworker.Handler) {
	r := newRig(b, longLease)
	must(r.work.Open(b.Context(), agent, longLease, 0))
	for i := range b.N {
		s := r.newSummon()
		s.Time = s.Time.Add(time.Hour) // no claim, however long it is queued
		check(b, r.nc.Publish(topology.Summon(ns, agent, s.Run, s.Token), codec.Pack(s)))
		if i%1000 == 999 || i == b.N-1 {
			eventually(b, "all are queued", func() bool { return must(r.stream.Info(b.Context())).State.Msgs > uint64(i) })
		}
	}
	check(b, r.writing.Unsubscribe())
	done, left, finished := codec.Pack(protocol.Reply{Verdict: protocol.VerdictDone}), b.N, make(chan struct{})
	must(r.nc.Subscribe(topology.Write(ns, agent, "*"), func(m *nats.Msg) {
		_ = m.Respond(done)
		left--
		if left == 0 {
			close(finished)
		}
	}))
	check(b, r.nc.Flush())
	nc := natstest.Connect(b, r.nc.ConnectedUrl())
	b.ReportAllocs() // the server's too
	b.ResetTimer()
	start(b, nc, slots, agent, h)
	<-finished
	b.StopTimer()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "calls/s")
}

func BenchmarkNoOp(b *testing.B) { benchmarkQueue(b, stageworker.DefaultConcurrency, noop) }

// The ceiling is 160 calls/s.
func BenchmarkEightSlotsOf50ms(b *testing.B) {
	benchmarkQueue(b, 8, func(context.Context, *call) (result, error) {
		time.Sleep(50 * time.Millisecond)
		return result{}, nil
	})
}
