package coordinator

import (
	"net/http"
	"os"

	"github.com/stagebell/stagebell/coordinator/internal/hooks"
)

// hooks is the handler for /hooks/, on both ports.
func (c *Coordinator) hooks() http.Handler {
	return hooks.New(hooks.Parts{Tasks: c.tasks, Catalog: c.catalog, Tray: c.tray, Getenv: os.Getenv})
}
