package coordinator

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// attach opens the streams of a mesh that exists, without joining it.
func attach(ctx context.Context, nc *nats.Conn, namespace string) (c *Coordinator, err error) {
	c = &Coordinator{nc: nc}
	if c.ns, err = subjects.Parse(namespace); err != nil {
		return nil, err
	}
	if c.store, err = kvcontext.OpenExisting(ctx, nc, c.ns); err != nil {
		return nil, err
	}
	return c, nil
}

// Backup writes a copy of a live mesh, with every start and answer that was acknowledged before the call:
// runs with their histories, definitions, values and memory. It needs the rights of an operator.
func Backup(ctx context.Context, nc *nats.Conn, namespace string, to io.Writer) error {
	c, err := attach(ctx, nc, namespace)
	if err != nil {
		return err
	}
	defer c.store.Close()
	if err := c.awaitInbox(ctx); err != nil {
		return err
	}
	return c.store.Backup(ctx, to)
}

// awaitInbox waits until what is in the inbox now has been applied. A backup cannot carry it: records
// know a message by its place, and in another stream it would be applied a second time.
func (c *Coordinator) awaitInbox(ctx context.Context) error {
	const patience = 3 * leaderLease
	var last, first uint64
	for moved := time.Now(); ; {
		info, err := c.store.Info(ctx, c.ns.InboxStream())
		if err != nil {
			return err
		}
		if last == 0 {
			last = info.State.LastSeq
		}
		if info.State.Msgs == 0 || info.State.FirstSeq > last {
			return nil
		}
		if info.State.FirstSeq != first {
			first, moved = info.State.FirstSeq, time.Now()
		}
		if time.Since(moved) > patience {
			return fmt.Errorf("%d messages wait in the inbox, and no coordinator applies them: start one first", info.State.Msgs)
		}
		if err := kvcontext.Pause(ctx); err != nil {
			return err
		}
	}
}

// Restore loads a backup into a running mesh that has no runs. No coordinator leads meanwhile, so none
// acts on an old revision. If it is cut short, none leads until it is called again.
func Restore(ctx context.Context, nc *nats.Conn, namespace string, from io.ReadSeeker) error {
	if err := kvcontext.CheckBackup(from); err != nil {
		return err
	}
	if _, err := from.Seek(0, io.SeekStart); err != nil {
		return err
	}
	c, err := attach(ctx, nc, namespace)
	if err != nil {
		return err
	}
	defer c.store.Close()
	s, err := c.takeEmptyMesh(ctx)
	if err != nil {
		return err
	}
	if err := c.store.Restore(ctx, from); err != nil {
		return fmt.Errorf("%w (the mesh takes no work until a restore has finished)", err)
	}
	records, err := c.store.Info(ctx, c.ns.RunStream())
	if err != nil {
		return err
	}
	// The restored revisions have had their events.
	s.Holder, s.Restoring, s.Watched = "", false, schemas.Place{Stream: schemas.TimeOf(records.Created), Seq: records.State.LastSeq}
	return c.writeSeat(ctx, &s)
}

func (c *Coordinator) takeEmptyMesh(ctx context.Context) (s seat, err error) {
	for taken := false; !taken; {
		if s, err = c.readSeat(ctx); err != nil || s.Restoring {
			return s, err
		}
		if err := c.checkEmpty(ctx); err != nil {
			return s, err
		}
		s.Holder, s.Restoring = "restore", true
		if err = c.writeSeat(ctx, &s); err != nil && !kvcontext.IsConflict(err) {
			return s, err
		}
		taken = err == nil
	}
	// The leader finds out at its next renewal, or when its lease runs out.
	for since := time.Now(); time.Since(since) < leaderLease && kvcontext.Pause(ctx) == nil; {
		if _, err := c.nc.Request(c.ns.API(subjects.APIWait), nil, renewEvery); errors.Is(err, nats.ErrNoResponders) {
			break
		}
	}
	if err := c.checkEmpty(ctx); err != nil {
		s.Holder, s.Restoring = "", false
		return s, errors.Join(err, c.writeSeat(context.WithoutCancel(ctx), &s))
	}
	return s, nil
}

func (c *Coordinator) checkEmpty(ctx context.Context) error {
	records, err := c.store.Info(ctx, c.ns.RunStream())
	if err == nil && records.State.Msgs > 0 {
		err = fmt.Errorf("namespace %s has %d runs: restore into an empty mesh, or under another namespace", c.ns, records.State.NumSubjects)
	}
	return err
}
