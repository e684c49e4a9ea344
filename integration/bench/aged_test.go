//go:build linux

package bench

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

var (
	ended = flag.Int("ended", 2_000_000, "runs that BenchmarkAged completes first")
	load  = flag.Duration("load", 10*time.Minute, "how long BenchmarkRetention loads its mesh")
)

// fourStages is the pipeline as a machine, with a name and more keys.
const fourStages = `
fsm:
  name: %s
  %s
  initialState: a
  states:
    a: { call: echo, transitions: [{ toState: b }] }
    b: { call: echo, transitions: [{ toState: c }] }
    c: { call: echo, transitions: [{ toState: d }] }
    d: { call: echo, transitions: [{ toState: done }] }
    done: { terminal: true }
`

// peers carries out n runs of the workload in integration/peers: each stage changes the text a little.
func (s *stage) peers(n int) {
	stages := []string{"research", "design", "implement", "review"}
	s.apply("agents: [{ id: peers, type: sequential, sub_agents: [" + strings.Join(stages, ", ") + "] }]")
	for _, name := range stages {
		s.worker.Handle(name, stageworker.Text(func(_ context.Context, in string) (string, error) { return in[2:] + name[1:3], nil }))
	}
	const atOnce = 768 // as there
	s.rate(n, atOnce, func(int) error {
		input := noise()
		return s.run(client.Start{Machine: "peers", Input: input}, input[8:]+"esesmpev")
	})
}

const customers = 20

// orders carries out n runs that have an indexed field.
func (s *stage) orders(n int) {
	s.apply(fmt.Sprintf(fourStages, "order", "context: { customer: { type: string, input: true, index: true } }"))
	s.rate(n, inFlight, func(i int) error {
		input := noise()
		return s.run(client.Start{Machine: "order", Input: input, Context: map[string]any{"customer": fmt.Sprint("c", i%customers)}}, input)
	})
}

// BenchmarkAged fills a mesh with ended runs, half of them with an indexed field, and compares it with fresh ones.
func BenchmarkAged(b *testing.B) {
	aged, young := newStage(b), newStage(b)
	aged.check(aged.run(client.Start{Machine: "pipeline", ID: "first", Input: payload}, payload))
	aged.check(aged.park("p")(0))
	aged.check(aged.park("p")(1))
	aged.peers(*ended / 2)
	b.ReportMetric(aged.storedBytes(aged.dir)/float64(*ended/2), "stored-B/run")
	aged.orders(*ended / 2)
	b.ReportMetric(aged.storedBytes(aged.dir)/float64(*ended), "stored-B/run-at-last")

	young.peers(1000)
	young.orders(1000)
	aged.against(young, 200, "where", func(s *stage, i int) error {
		return s.fullPage(client.Filter{Where: map[string]string{"customer": fmt.Sprint("c", i%customers)}})
	})
	aged.against(young, 200, "since", func(s *stage, _ int) error { return s.fullPage(client.Filter{Since: time.Now().Add(-24 * time.Hour)}) })
	young.Servers[0].Kill()

	aged.againstFresh()
	aged.takeovers()
}

// takeovers moves an embedded mesh's store to a NATS server, and kills its leader twice: beside a standby that has
// the index, and beside one that has only just begun to build it.
func (s *stage) takeovers() {
	b := s.b
	s.Servers[0].Stop()
	index, copied := filepath.Join(s.dir, "index"), b.TempDir()
	s.check(os.CopyFS(copied, os.DirFS(index)))
	m := rig.Server(b, fmt.Sprintf("jetstream { store_dir: %q, sync_interval: always }", s.dir))
	leader := m.Coordinator("--index", index).Expect(rig.Leading)
	s = on(b, m)
	for i, standby := range []struct{ name, index string }{{"takeover", copied}, {"no-index", b.TempDir()}} {
		next, parked := m.Coordinator("--index", standby.index), "p"+strconv.Itoa(i)
		leader.Kill()
		began := time.Now()
		s.check(s.Answer(s.ctx, client.Answer{Run: parked, Text: map[string]string{"reply": "yes"}}))
		b.ReportMetric(time.Since(began).Seconds(), standby.name+"-answer-s")
		var first *schemas.Run
		var err error
		for first == nil && s.ctx.Err() == nil { // a rebuild may outlast the client's patience
			if first, err = s.Run(s.ctx, client.Start{Machine: "pipeline", ID: "first", Input: payload}); schemas.CodeOf(err) != schemas.CodeUnavailable {
				s.check(err)
			}
		}
		if first.Started.Std().After(began) {
			b.Fatal("a kept id has been started again")
		}
		s.check(s.pipeline(0))
		s.check(s.fullPage(client.Filter{}))
		b.ReportMetric(time.Since(began).Seconds(), standby.name+"-list-s")
		leader = next
	}
}

// BenchmarkRetention compares the most that a mesh holds in the last third of a long load with that in the one before.
// The outbox is counted apart, since it keeps each ending for seven days.
func BenchmarkRetention(b *testing.B) {
	const samples = 60
	s := newStage(b)
	s.apply(fmt.Sprintf(fourStages, "brief", "policy: { retention: 30s }"))
	outbox := filepath.Join(s.dir, "jetstream", "$G", "streams", "stagebell_OUTBOX")
	var disk, memory []float64
	rates := make(chan float64)
	go func() {
		defer close(rates)
		rates <- s.rateFor(*load, func(int) error {
			input := noise()
			return s.run(client.Start{Machine: "brief", Input: input}, input)
		})
	}()
	for tick := time.Tick(*load / samples); len(disk) < samples; {
		<-tick
		disk, memory = append(disk, (s.storedBytes(s.dir)-s.storedBytes(outbox))/(1<<20)), append(memory, s.memoryMB("VmRSS"))
	}
	b.ReportMetric(s.storedBytes(outbox)/(1<<20), "outbox-MB")
	b.ReportMetric(<-rates, "runs/s")
	b.Logf("MB on disk: %.0f\nMB of memory: %.0f", disk, memory)
	for name, of := range map[string][]float64{"disk": disk, "memory": memory} {
		middle, last := slices.Max(of[samples/3:2*samples/3]), slices.Max(of[2*samples/3:])
		b.ReportMetric(last, name+"-MB")
		b.ReportMetric(last/middle, name+"-last/middle")
	}
}
