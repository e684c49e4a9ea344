package daemon

import (
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/doors/a2a"
	"github.com/stagebell/stagebell/internal/doors/mcp"
)

// showPage puts the web page, if there is one, and the doors for models on a connection.
func (s Service) showPage(nc *nats.Conn) error {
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
