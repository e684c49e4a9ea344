package coordinator

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Restore loads a backup into a running mesh that has no runs. No coordinator leads meanwhile, so none
// acts on an old revision. If it is cut short, none leads until it is called again.
func Restore(ctx context.Context, nc *nats.Conn, config Config, from io.ReadSeeker) error {
	return RestoreOn(ctx, bus.NATS(nc), config, existing(nc, config), from)
}

// RestoreOn is to [Restore] what [StartOn] is to [Start].
func RestoreOn(ctx context.Context, conn bus.Conn, config Config, open opener, from io.ReadSeeker) error {
	backup, err := store.OpenBackup(from)
	if err != nil {
		return err
	}
	tasks := task.NewGroup(ctx, zerolog.Nop())
	defer tasks.End(nil)
	s, ns, err := attach(tasks, config, open)
	if err != nil {
		return err
	}
	target := target{conn: conn, ns: ns, store: s}
	held, err := election.New(tasks, conn, ns, s).Suspend(target.checkEmpty, target.checkUnmoved)
	if err != nil {
		return err
	}
	defer held.Close()
	if err = s.Prepare(held); err == nil {
		err = backup.Restore(held, s, held.Confirm)
	}
	if err != nil {
		return fmt.Errorf("%w (the mesh takes no work until a restore has finished)", cmp.Or(context.Cause(held), err))
	}
	bucket, err := s.Runs.State(held)
	if err != nil {
		return err
	}
	return held.Resume(stored.Place{Stream: bucket.Created, Seq: bucket.Last}) // the restored revisions have had their events
}

// target is a mesh that is to be restored into.
type target struct {
	conn  bus.Conn
	ns    subjects.Namespace
	store *store.Store
	last  uint64 // of the bucket, when it was found to have no runs
}

// checkEmpty asks the leader, since only an index knows what is left of all that has been written.
func (t *target) checkEmpty(ctx context.Context) error {
	bucket, err := t.store.Runs.State(ctx)
	t.last = bucket.Last
	if err != nil || bucket.Last == 0 {
		return err
	}
	var runs schemas.Page[schemas.Summary]
	if err := t.ask(ctx, topology.APIList, protocol.ListRequest{Filter: schemas.Filter{Roots: true}, PageRequest: schemas.PageRequest{Limit: 5}}, &runs); err != nil {
		return err
	}
	if len(runs.Items) > 0 {
		return t.inTheWay(ctx, &runs)
	}
	return t.ask(ctx, topology.APIPurge, protocol.PurgeRequest{Wait: true}, new(struct{})) // for its marks are about to go
}

func (t *target) checkUnmoved(ctx context.Context) error {
	bucket, err := t.store.Runs.State(ctx)
	if err == nil && bucket.Last != t.last {
		return fmt.Errorf("a run has just begun in namespace %s: stop what starts it, such as a schedule, purge it, and restore again", t.ns)
	}
	return err
}

func (t *target) inTheWay(ctx context.Context, runs *schemas.Page[schemas.Summary]) error {
	var ids, scheduled []string
	for _, run := range runs.Items {
		ids = append(ids, run.ID)
		var found schemas.Page[schemas.Applied]
		if t.ask(ctx, topology.APIDefinitions, protocol.DefinitionsRequest{Name: run.Machine}, &found) == nil && found.Items[0].Scheduled {
			scheduled = append(scheduled, run.Machine)
		}
	}
	if runs.Next != "" {
		ids = append(ids, "and more")
	}
	advice := "purge them, or restore into an empty mesh or under another namespace"
	if scheduled != nil {
		advice = "the schedule of " + scheduled[0] + " starts such runs, so restore into a new mesh whose serve has been given no files"
	}
	return fmt.Errorf("namespace %s has runs (%s): %s", t.ns, strings.Join(ids, ", "), advice)
}

// ask waits for a leader for as long as an election takes.
func (t *target) ask(ctx context.Context, endpoint topology.Endpoint, request, reply any) error {
	for began := time.Now(); ; {
		msg, err := bus.Request(ctx, t.conn, topology.API(t.ns, endpoint), []byte(schemas.JSON(request)), time.Minute)
		if err == nil && msg.Header.Get(protocol.CodeHeader) == "" {
			return json.Unmarshal(msg.Data, reply)
		} else if err == nil {
			failure := new(schemas.APIError)
			err = cmp.Or(json.Unmarshal(msg.Data, failure), error(failure))
		}
		if task.Lasting(err) || time.Since(began) > 2*election.Lease || task.Pause(ctx) != nil {
			return fmt.Errorf("namespace %s has been used, and no coordinator says whether it still has runs: start serve there (%w)", t.ns, err)
		}
	}
}
