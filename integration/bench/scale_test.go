//go:build linux

package bench

import (
	"flag"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

var parked = flag.Int("parked", 1_000_000, "runs that BenchmarkParked parks, and BenchmarkQueued queues")

// BenchmarkParked compares a full mesh with one that has only the runs that it asks about.
func BenchmarkParked(b *testing.B) {
	const samples = 200
	full, empty := newStage(b), newStage(b)
	b.ReportMetric(full.rate(*parked, inFlight, full.park("p")), "parked/s")
	empty.rate(samples, 1, empty.park("p"))
	b.ReportMetric(full.memoryMB("VmHWM"), "peak-MB")

	const idle = 10 * time.Second
	time.Sleep(settling)
	before := full.cpuSeconds()
	time.Sleep(idle)
	b.ReportMetric(100*(full.cpuSeconds()-before)/idle.Seconds(), "idle-cpu-%")
	b.ReportMetric(full.memoryMB("VmRSS"), "idle-MB")

	compare := func(what string, job func(s *stage, id string) error) {
		spread := map[*stage]int{full: *parked / samples, empty: 1} // runs from all over the store
		full.against(empty, samples, what, func(s *stage, i int) error { return job(s, "p"+strconv.Itoa(i*spread[s])) })
	}
	compare("list", func(s *stage, _ string) error {
		return s.fullPage(client.Filter{Machine: "gate", Status: schemas.StatusWaiting})
	})
	compare("show", func(s *stage, id string) error {
		_, err := s.Show(s.ctx, id)
		return err
	})
	time.Sleep(2 * time.Minute) // until the server has forgotten which keys each of its files has
	compare("answer", func(s *stage, id string) error {
		return s.Answer(s.ctx, client.Answer{Run: id, Text: map[string]string{"reply": "yes"}})
	})

	full.againstFresh()

	full.Servers[0].Kill()
	answered := full.millis(func() error {
		full.Servers[0].Restart()
		return full.Answer(full.ctx, client.Answer{Run: "p1", Text: map[string]string{"reply": "yes"}})
	})
	b.ReportMetric(answered, "restart-to-answer-ms")
	b.ReportMetric(answered+full.millis(func() error {
		return full.fullPage(client.Filter{})
	}), "restart-to-list-ms")
	b.ReportMetric(full.memoryMB("VmHWM"), "restart-peak-MB")
}

func BenchmarkWorkerProcesses(b *testing.B) {
	s, sleeper := newStage(b), rig.Build(b, "github.com/stagebell/stagebell/integration/bench/sleeper")
	var alone float64
	for workers := 1; workers <= 16; workers++ {
		rig.Command{Path: sleeper, Args: []string{s.URL}}.Start(b, fmt.Sprint("sleeper ", workers)).Expect("ready")
		if workers&(workers-1) != 0 {
			continue
		}
		rate := s.rate(480*workers, 32*workers, func(int) error { return s.run(client.Start{Machine: "sleeper", Input: payload}, payload) })
		if workers == 1 {
			alone = rate
		}
		b.ReportMetric(rate, fmt.Sprint(workers, "-workers-runs/s"))
		b.ReportMetric(rate/alone/float64(workers), "of-linear")
	}
}
