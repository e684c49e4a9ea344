// Package metrics serves a coordinator's Prometheus metrics and its probes.
//
//	monitor := metrics.New()
//	m, err := mesh.Start(ctx, mesh.Config{Monitor: monitor})
//	…
//	mux.Handle("/metrics", monitor.Handler())
//	mux.HandleFunc("/readyz", monitor.Ready)
package metrics

import (
	"errors"
	"io"
	"net/http"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/stagebell/stagebell/internal/observe"
)

// Monitor goes into the config of one coordinator or mesh. Its handlers answer before that has started.
type Monitor struct {
	*counts
	registry *prometheus.Registry
}

// New returns a monitor with a registry of its own.
func New() *Monitor {
	m := &Monitor{registry: prometheus.NewRegistry()}
	m.counts = newCounts(m.registry)
	m.registry.MustRegister(gauges{&m.attachment}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Handler serves the metrics. They name machines, states and agents, so guard it as you would a list of those.
func (m *Monitor) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 16})
}

// Alive is a liveness probe, which always succeeds: a restart mends no outage of the server.
func (*Monitor) Alive(w http.ResponseWriter, _ *http.Request) { answer(w, nil) }

// Ready is a readiness probe. It succeeds while the coordinator is connected, and it or another leads.
func (m *Monitor) Ready(w http.ResponseWriter, _ *http.Request) {
	if c := m.coordinator.Load(); c != nil {
		answer(w, (*c).Ready())
	} else {
		answer(w, errors.New("starting"))
	}
}

func answer(w http.ResponseWriter, problem error) {
	w.Header().Set("Cache-Control", "no-store")
	if problem != nil {
		http.Error(w, problem.Error(), http.StatusServiceUnavailable)
	} else {
		_, _ = io.WriteString(w, "ok\n")
	}
}

type attachment struct {
	coordinator atomic.Pointer[observe.Coordinator]
}

func (a *attachment) Attach(c observe.Coordinator) { a.coordinator.Store(&c) }
