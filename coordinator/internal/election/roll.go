package election

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Standing is how far a coordinator's index has come.
type Standing struct {
	// Behind is set while the index has much of the archive yet to read.
	Behind bool `json:"behind,omitempty"`
	// Scrubbed is the segment by which its files held nothing that had been purged.
	Scrubbed uint64 `json:"scrubbed"`
}

const (
	everyone = "all" // no id is so short
	// rollTime is how long a coordinator that is running may take to answer.
	rollTime = 200 * time.Millisecond
)

func (e *Election) answerRolls() error {
	return bus.Serve(e.tasks, e.conn, topology.Coordinator(e.ns, everyone), func(msg *nats.Msg) {
		if string(msg.Data) != e.id {
			bus.Reply(e.conn, msg.Reply, nil, []byte(schemas.JSON(e.standing())))
		}
	})
}

// Roll returns how the other coordinators stand.
func (e *Election) Roll(ctx context.Context) ([]Standing, error) {
	var mu sync.Mutex
	var all []Standing
	inbox := e.conn.NewInbox()
	stop, err := e.conn.Listen(inbox, func(msg *nats.Msg) {
		mu.Lock()
		defer mu.Unlock()
		if standing := (Standing{}); json.Unmarshal(msg.Data, &standing) == nil {
			all = append(all, standing)
		}
	})
	if err != nil {
		return nil, err
	}
	defer stop()
	if err = e.conn.PublishRequest(topology.Coordinator(e.ns, everyone), inbox, []byte(e.id)); err == nil {
		err = task.Sleep(ctx, rollTime)
	}
	mu.Lock()
	defer mu.Unlock()
	return slices.Clone(all), err
}
