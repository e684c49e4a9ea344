package coordinator

import (
	"context"

	"github.com/stagebell/stagebell/coordinator/internal/front"
	"github.com/stagebell/stagebell/coordinator/internal/httpapi"
	"github.com/stagebell/stagebell/internal/web"
)

// openPorts puts the doors on the process's HTTP ports, if it has any, until the coordinator closes.
func (c *Coordinator) openPorts() {
	ports := c.config.Ports
	if ports == nil {
		return
	}
	api := &httpapi.Door{Front: &front.Front{
		Tasks: c.tasks, Conn: c.conn, Namespace: c.ns, Service: c.service, Ports: ports, Refused: c.refusedRequest,
	}}
	ports.Open(&web.Doors{API: api.API(), Watch: api.Watch(), Hooks: c.hooks(), Follow: api.Follow})
	context.AfterFunc(c.tasks, func() { ports.Open(nil) })
}
