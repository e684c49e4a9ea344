//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/workflow"
)

func (s *stage) each(id, callee string, n int) float64 {
	start := client.Start{Machine: "each", ID: id, Context: map[string]any{"n": n, "callee": callee}}
	return float64(n) * 1000 / s.millis(func() error { return s.run(start, strconv.Itoa(n)) })
}

func BenchmarkFanOutAndItsHistory(b *testing.B) {
	sizes(b, 10_000, func(s *stage, n int) {
		s.b.ReportMetric(s.each("wide", "echo", n), "items/s")
		events := 0
		took := s.millis(func() error {
			for _, err := range s.History(s.ctx, "wide") {
				events++
				if err != nil {
					return err
				}
			}
			return nil
		})
		s.b.ReportMetric(float64(events)*1000/took, "client-events/s")
		s.b.ReportMetric(float64(events)*1000/s.millis(func() error { return s.cli("history", "wide") }), "cli-events/s")
	})
}

func BenchmarkChildren(b *testing.B) {
	sizes(b, 2000, func(s *stage, n int) { s.b.ReportMetric(s.each("", "one", n), "children/s") })
}

// BenchmarkGoWorkflow has four functions, as the pipeline that it is compared with has four stages.
func BenchmarkGoWorkflow(b *testing.B) {
	sizes(b, 2000, func(s *stage, n int) {
		w := workflow.New("built")
		count := workflow.NewVar[int](w, "count").Default(0)
		pass := func(_ context.Context, step *workflow.Step) (string, error) {
			count.Set(step, count.Get(step)+1)
			return step.Input(), nil
		}
		w.State("a").Do(pass).Then("b")
		w.State("b").Do(pass).Then("c")
		w.State("c").Do(pass).When(func(step *workflow.Step) bool { return count.Get(step) == 3 }, "done")
		w.End("done")
		s.check(w.Apply(s.ctx, s.Client, s.worker))
		<-s.worker.Ready()
		yaml := s.rate(n, inFlight, s.pipeline)
		built := s.rate(n, inFlight, func(int) error { return s.run(client.Start{Machine: "built", Input: payload}, payload) })
		s.b.ReportMetric(built, "runs/s")
		s.b.ReportMetric(built/yaml, "go/yaml")
	})
}

// BenchmarkTimers freezes the server until every timer is due, so the figure includes its taking the lead again.
func BenchmarkTimers(b *testing.B) {
	sizes(b, 10_000, func(s *stage, n int) {
		after := time.Duration(n)*time.Second/5000 + time.Second
		s.apply(fmt.Sprintf("fsm: { name: nap, initialState: a, states: { a: { transitions: [{ toState: b, after: %s }] }, b: { terminal: true } } }", after))
		s.rate(n, inFlight, func(int) error {
			_, err := s.Start(s.ctx, client.Start{Machine: "nap"})
			return err
		})
		if early := must(s.firstPage(client.Filter{Machine: "nap", Status: schemas.StatusCompleted}))(s.b); early > 0 {
			s.check(errors.New("timers fired before all were set"))
		}
		s.Servers[0].Signal(syscall.SIGSTOP)
		time.Sleep(after)
		s.Servers[0].Signal(syscall.SIGCONT)
		s.b.ReportMetric(float64(n)*1000/s.millis(func() error {
			for must(s.firstPage(client.Filter{Machine: "nap", Status: schemas.StatusWaiting}))(s.b) > 0 {
				time.Sleep(20 * time.Millisecond)
			}
			return nil
		}), "timers/s")
	})
}

// BenchmarkValues sends a value through one stage and back.
func BenchmarkValues(b *testing.B) {
	s := newStage(b)
	for _, size := range []int{1 << 10, 64 << 10, 1 << 20, 64 << 20} {
		input := strings.Repeat("x", size)
		b.ReportMetric(s.p50(min(max((64<<20)/size, 3), 101), func(int) error {
			return s.run(client.Start{Machine: "one", Input: input}, input)
		}), fmt.Sprint(size>>10, "KiB-ms"))
	}
}

// BenchmarkBlob uploads a blob, and has a worker copy it.
func BenchmarkBlob(b *testing.B) {
	for _, size := range []int64{100 << 20, 1 << 30} {
		b.Run(fmt.Sprint(size>>20, "MiB"), func(b *testing.B) {
			s, content := newStage(b), io.LimitReader(rand.NewChaCha8([32]byte{}), size)
			b.ReportMetric(float64(size>>20)*1000/s.millis(func() error {
				return s.run(client.Start{Machine: "copy", Files: map[string]io.Reader{"from": content}}, fmt.Sprint(size))
			}), "MiB/s")
			b.ReportMetric(s.memoryMB("VmHWM"), "server-peak-MB")
		})
	}
}

func BenchmarkManyAgents(b *testing.B) {
	sizes(b, 50, func(s *stage, agents int) {
		const runs = 10_000
		var text strings.Builder
		for i := 0; i < agents; i += 4 {
			fmt.Fprintf(&text, "\n  - { id: line%d, type: sequential, sub_agents: [a%d, a%d, a%d, a%d] }", i/4, i, i+1, i+2, i+3)
		}
		s.apply("agents:" + text.String())
		for i := range agents + 3 {
			s.worker.Handle(fmt.Sprint("a", i), echo)
		}
		<-s.worker.Ready()
		one := newStage(s.b) // which has no idle agents either
		var rates, ratios []float64
		for range 5 {
			few := one.rate(runs, inFlight, one.pipeline)
			many := s.rate(runs, inFlight, func(i int) error {
				input := noise()
				return s.run(client.Start{Machine: fmt.Sprint("line", i%((agents+3)/4)), Input: input}, input)
			})
			rates, ratios = append(rates, many), append(ratios, many/few)
		}
		s.b.Logf("%.2f", ratios)
		s.b.ReportMetric(median(rates), "runs/s")
		s.b.ReportMetric(median(ratios), "many/one-agent")
	})
}

func BenchmarkCluster(b *testing.B) {
	m := rig.Cluster(b)
	m.Coordinator()
	cluster, single := on(b, m), newStage(b)
	b.ReportMetric(cluster.p50(200, cluster.pipeline), "p50-ms")
	three, one := cluster.rateFor(5*time.Second, cluster.pipeline), single.rateFor(5*time.Second, single.pipeline)
	b.ReportMetric(three, "runs/s")
	b.ReportMetric(three/one, "cluster/embedded")
}
