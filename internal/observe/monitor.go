package observe

import (
	"context"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// Monitor hears from one coordinator. No method blocks.
type Monitor interface {
	// Attach is called once the coordinator is set up.
	Attach(Coordinator)
	Committed(*Change)
	// RefusedMessage hears of a refusal that is in no run's history, and so in no change.
	RefusedMessage()
	RefusedRequest(schemas.Code)
}

// Coordinator is what a [Monitor] may ask.
type Coordinator interface {
	// Ready returns why the coordinator is of no use now, or nil. It asks nobody.
	Ready() error
	// Survey returns nil unless the coordinator leads. With an error, it still returns what it has.
	Survey(ctx context.Context) (*Survey, error)
}

// Survey is how a mesh stands.
type Survey struct {
	Queues []Queue
	Runs   []schemas.Count
	// Ages has that of the oldest live run in each state, by machine and state.
	Ages map[[2]string]time.Duration
}

// Queue is one agent's work.
type Queue struct {
	Agent                           string
	Queued, Running, Workers, Slots int
	Oldest                          time.Duration // how long the first of those queued has waited
	Delay                           schemas.Delay // what holds those back
}
