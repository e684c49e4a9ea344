package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/subjects"
)

// opener returns a namespace's streams.
type opener = func(context.Context, subjects.Namespace) (*streams.Streams, error)

// existing opens the streams on a real server with the settings that they have.
func existing(nc *nats.Conn, config Config) opener {
	return func(ctx context.Context, ns subjects.Namespace) (*streams.Streams, error) {
		return kvcontext.Open(ctx, nc, ns, kvcontext.Options{Domain: config.Domain})
	}
}

// attach opens the store of a mesh that exists, without joining it. The store works until the tasks end.
func attach(tasks *task.Group, config Config, open opener) (*store.Store, subjects.Namespace, error) {
	ns, err := subjects.Parse(config.Namespace)
	if err != nil {
		return nil, "", err
	}
	opened, err := open(tasks, ns)
	if err != nil {
		return nil, "", err
	}
	// A restore that was cut short may have left no bucket.
	if _, err := opened.Meta.State(tasks); errors.Is(err, streams.ErrNoStream) {
		return nil, "", fmt.Errorf("this server has no mesh in namespace %s: run `stagebell serve` there first or, behind a leaf node, give --js-domain", ns)
	}
	s := store.New(tasks, opened, ns)
	return s, ns, s.CheckFormat(tasks)
}

// Backup writes a copy of a live mesh, with every start and answer that was acknowledged before the call:
// runs with their histories, definitions, values and memory. It needs the rights of an operator.
// Of the config, it and [Restore] read only Namespace and Domain.
func Backup(ctx context.Context, nc *nats.Conn, config Config, to io.Writer) error {
	return BackupOn(ctx, bus.NATS(nc), config, existing(nc, config), to)
}

// BackupOn is to [Backup] what [StartOn] is to [Start].
func BackupOn(ctx context.Context, conn bus.Conn, config Config, open opener, to io.Writer) error {
	tasks := task.NewGroup(ctx, zerolog.Nop())
	defer tasks.End(nil)
	s, ns, err := attach(tasks, config, open)
	if err == nil {
		err = awaitInbox(ctx, s.Inbox)
	}
	if err != nil {
		return err
	}
	return s.Backup(tasks, election.New(tasks, conn, ns, s), to)
}

// awaitInbox waits until what is in the inbox now has been applied. A backup cannot carry it: records
// know a message by its place, and in another stream it would be applied a second time.
func awaitInbox(ctx context.Context, inbox streams.Inbox) error {
	const patience = 3 * election.Lease
	var last, first uint64
	for moved := time.Now(); ; {
		state, err := inbox.State(ctx)
		if err != nil {
			return err
		}
		last = cmp.Or(last, state.Last)
		if state.Messages == 0 || state.First > last {
			return nil
		}
		if state.First != first {
			first, moved = state.First, time.Now()
		}
		if time.Since(moved) > patience {
			return fmt.Errorf("%d messages wait in the inbox, and no coordinator applies them: start one first", state.Messages)
		}
		if err := task.Pause(ctx); err != nil {
			return err
		}
	}
}
