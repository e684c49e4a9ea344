// Package front is who is calling on /v1, and the way to the service, which is in this
// process while it leads and in another while it stands by.
package front

import (
	"net/http"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Front is one coordinator's.
type Front struct {
	// Tasks end when the coordinator closes.
	Tasks     *task.Group
	Conn      bus.Conn
	Namespace subjects.Namespace
	Service   *service.Service
	Ports     *web.Ports
	// Refused hears the code of each request that is not carried out here.
	Refused func(schemas.Code)

	queries queries
}

// Who is [web.Ports.Who].
func (f *Front) Who(r *http.Request) (service.Principal, error) {
	who, err := f.Ports.Who(r)
	return service.Principal(who), err
}

// Allow refuses an operation that the principal's role lacks. [Ask] does so too; a door calls it before it reads a body.
func Allow(who service.Principal, e topology.Endpoint) error {
	if who.May(e) {
		return nil
	}
	return web.Errorf(http.StatusForbidden, "the role %s has no permission for %s", who.Role, e.Verb())
}
