package daemon

import (
	"net/http"

	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/telemetry/metrics"
)

// monitor mounts the metrics and the probes beside the page. With no page, nothing is counted.
func (s Service) monitor() observe.Monitor {
	if s.Page == nil {
		return nil
	}
	m := metrics.New()
	s.Page.Handle("GET /metrics", m.Handler())
	s.Page.HandleOpen("GET /healthz", http.HandlerFunc(m.Alive))
	s.Page.HandleOpen("GET /readyz", http.HandlerFunc(m.Ready))
	return m
}
