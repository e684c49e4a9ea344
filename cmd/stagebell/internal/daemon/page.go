package daemon

import (
	"net/http"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/doors/a2a"
	"github.com/stagebell/stagebell/internal/doors/mcp"
	"github.com/stagebell/stagebell/internal/observe"
	"github.com/stagebell/stagebell/telemetry/metrics"
)

// attachPage gives the web page, if there is one, and the doors for models their connection to the mesh.
func (s Service) attachPage(nc *nats.Conn) error {
	c, err := client.New(nc, client.Config{Namespace: s.Namespace})
	if err == nil && s.Page != nil {
		mesh := doors.NewMesh(nc, s.Namespace, s.Doors)
		s.Ports.MCP, s.Ports.A2A = mcp.Handler(mesh, s.Ports), a2a.Handler(mesh, s.Ports)
		s.Page.Attach(c, hasCredentials(nc) || s.Ports.Tokens != nil)
	}
	return err
}

// hasCredentials reports whether a connection may have rights that a stranger's would not.
func hasCredentials(nc *nats.Conn) bool {
	o := &nc.Opts
	inURL := slices.ContainsFunc(o.Servers, func(url string) bool { return strings.Contains(url, "@") })
	certificate := o.TLSCertCB != nil || o.TLSConfig != nil && len(o.TLSConfig.Certificates) > 0
	return nc.AuthRequired() || o.User+o.Token+o.Nkey != "" || o.UserJWT != nil || inURL || certificate
}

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
