//go:build unix

package telemetry

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/telemetry"
	"github.com/stagebell/stagebell/telemetry/metrics"
)

const relayStages = 10

func relay(b *testing.B, config mesh.Config) *mesh.Mesh {
	yaml := fmt.Sprintf("fsm:\n  name: relay\n  initialState: s0\n  states:\n    s%d: { terminal: true }\n", relayStages)
	for i := range relayStages {
		yaml += fmt.Sprintf("    s%d: { call: runner, transitions: [{ toState: s%d }] }\n", i, i+1)
	}
	set, findings := machine.Parse(machine.File{Name: "relay.yaml", Data: []byte(yaml)})
	config.Sources = must(set, findings.Err())(b).Sources
	m := must(mesh.Start(b.Context(), config))(b)
	b.Cleanup(func() { m.Close() })
	return m
}

func startRuns(b *testing.B, m *mesh.Mesh, n int, wait bool) {
	var runs errgroup.Group
	runs.SetLimit(256)
	for range n {
		runs.Go(func() error {
			id, err := m.Client().Start(b.Context(), client.Start{Machine: "relay"})
			if err == nil && wait {
				_, err = m.Client().Wait(b.Context(), id)
			}
			return err
		})
	}
	must(0, runs.Wait())(b)
}

// BenchmarkSteps has server, coordinator and worker in one process. An op is a step.
func BenchmarkSteps(b *testing.B) {
	for _, mode := range []string{"off", "metrics", "traces"} {
		b.Run(mode, func(b *testing.B) {
			var config mesh.Config
			switch mode {
			case "metrics":
				config.Monitor = metrics.New()
			case "traces":
				sink := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }))
				defer sink.Close()
				b.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", sink.URL)
				defer must(telemetry.Start(b.Context(), telemetry.Config{}))(b)()
			}
			m := relay(b, config)
			w := stageworker.New(m.Conn(), stageworker.Config{Concurrency: 256})
			w.Handle("runner", stageworker.Text(func(_ context.Context, in string) (string, error) { return in, nil }))
			go func() { _ = w.Run(b.Context()) }()
			defer w.Abort()
			<-w.Ready()
			b.ReportAllocs()
			b.ResetTimer()
			startRuns(b, m, max(b.N/relayStages, 1), true)
			b.StopTimer()
		})
	}
}

// BenchmarkScrape has every run queued for an agent that nobody serves.
func BenchmarkScrape(b *testing.B) {
	for _, runs := range []int{1000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(runs), func(b *testing.B) {
			monitor := metrics.New()
			server := httptest.NewServer(monitor.Handler())
			defer server.Close()
			address := server.Listener.Addr().String()
			startRuns(b, relay(b, mesh.Config{Monitor: monitor}), runs, false)
			await(b, address, samples{`agent_queued_calls{agent="runner"}`: float64(runs)})
			for b.Loop() {
				get(b, address, "/metrics", "", "")
			}
		})
	}
}
