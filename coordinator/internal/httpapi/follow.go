package httpapi

import (
	"net/http"

	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

// following is the door's state for those who follow runs.
type following struct{}

// followRoutes has /v1/runs/{id}/events.
func (d *Door) followRoutes() []route { return nil }

// Watch is the handler for /watch/.
func (d *Door) Watch() http.Handler { return http.HandlerFunc(web.NotFound) }

// watchPath is the signed path on which a run is followed. It is asked for only if there is a public port.
func (d *Door) watchPath(*http.Request, *schemas.Run) (string, error) { return "", nil }
