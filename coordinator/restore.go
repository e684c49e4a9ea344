package coordinator

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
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
	var s *store.Store
	var held *election.Suspension
	err = outlast(tasks, func() (err error) {
		target := target{conn: conn}
		if s, target.ns, err = attach(tasks, config, open); err == nil {
			target.store = s
			held, err = election.New(tasks, conn, target.ns, s).Suspend(target.checkEmpty, target.checkUnmoved)
		}
		return err
	})
	if err != nil {
		return err
	}
	defer held.Close()
	var bucket streams.State
	err = outlast(held, func() error {
		if err := s.Prepare(held); err != nil {
			return err
		}
		return backup.Restore(held, s, held.Confirm)
	})
	if err == nil {
		err = outlast(held, func() (err error) {
			bucket, err = s.Runs.State(held)
			return err
		})
	}
	if err == nil { // the restored revisions have had their events
		err = outlast(tasks, func() error { return held.Resume(stored.Place{Stream: bucket.Created, Seq: bucket.Last}) })
	}
	if err != nil {
		return fmt.Errorf("%w (the mesh takes no work until a restore has finished)", cmp.Or(context.Cause(held), err))
	}
	return nil
}

// outlast tries again what fails as it would while a cluster elects its leaders, for as long as a few elections take.
func outlast(ctx context.Context, try func() error) error {
	const patience = 30 * time.Second
	err := try()
	for began := time.Now(); leaderless(err) && time.Since(began) < patience && task.Sleep(ctx, time.Second) == nil; {
		err = try()
	}
	return err
}

func leaderless(err error) bool {
	const codeNoLeader = 10008
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode == codeNoLeader
	}
	return !task.Lasting(err) && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) ||
		errors.Is(err, nats.ErrDisconnected) || errors.Is(err, streams.ErrNoStream))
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
			return task.Final(fmt.Errorf("namespace %s has been used, and no coordinator says whether it still has runs: start serve there (%w)", t.ns, err))
		}
	}
}
