package coordinator

import (
	"net/http"

	"github.com/stagebell/stagebell/internal/web"
)

// hooks is the handler for /hooks/, on both ports.
func (c *Coordinator) hooks() http.Handler { return http.HandlerFunc(web.NotFound) }
