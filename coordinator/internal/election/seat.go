package election

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

const seatKey = "leader"

// seat is the value of the leader's key.
type seat struct {
	V      int    `json:"v"`
	Holder string `json:"holder"` // empty once it has resigned
	// Watched is the revision up to which the watch has been dealt with. The next leader goes on from it.
	Watched stored.Place `json:"watched"`
	// Restoring keeps every coordinator from leading, for however long. Checked says that the restore has found
	// no run in its way, and may have changed the store.
	Restoring bool `json:"restoring,omitempty"`
	Checked   bool `json:"checked,omitempty"`
	revision  uint64
}

func (e *Election) read(ctx context.Context) (s seat, err error) {
	ctx, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	value, revision, err := e.store.GetMeta(ctx, seatKey)
	if json.Unmarshal(value, &s) != nil || naming.Check("holder", s.Holder) != nil {
		s.Holder = "" // a seat that nobody can be asked about is free
	}
	s.revision = revision
	return s, err
}

func (e *Election) write(ctx context.Context, s *seat) error {
	ctx, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	s.V = schemas.Version
	revision, err := e.store.PutMeta(ctx, seatKey, []byte(schemas.JSON(s)), s.revision)
	if err == nil {
		s.revision = revision
	}
	return err
}

// Led reports whether some coordinator may be leading.
func (e *Election) Led(ctx context.Context) bool {
	_, err := bus.Request(ctx, e.conn, topology.API(e.ns, topology.APIWait), nil, renewEvery)
	return !errors.Is(err, nats.ErrNoResponders)
}
