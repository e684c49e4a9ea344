package election

import (
	"context"
	"errors"
	"time"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

// Suspension is a restore's hold on the seat. No coordinator leads until it is resumed, even if the restore dies.
// It is renewed as a leader's is, so that only one restore runs. Its group ends if another has taken over.
type Suspension struct {
	*task.Group
	election *Election
	resuming bool // Resume has been tried, and may have been stored even if it failed
}

var (
	errAnotherRestore = errors.New("another restore is under way")
	errTakenOver      = task.Final(errors.New("this restore stood still for so long that another has taken over"))
)

// Suspend takes the seat for a restore, if a check passes before and another after the leader has stopped.
// One that follows a restore which was cut short needs neither, if that had passed them. It must be closed.
func (e *Election) Suspend(before, after func(context.Context) error) (*Suspension, error) {
	ctx := e.tasks
	found, err := e.read(ctx)
	if err == nil && !found.Restoring {
		err = before(ctx)
	} else if err == nil && found.Holder != "" {
		err = task.Sleep(ctx, Lease)
	}
	var taken seat
	if err == nil {
		taken, err = e.seize(found)
	}
	if err != nil {
		return nil, err
	}
	s := &Suspension{Group: task.NewGroup(ctx, e.tasks.Log), election: e}
	s.Every(renewEvery, func() { _ = s.Confirm() }) // which ends the group if it matters
	if found.Restoring && taken.Checked {
		return s, nil
	}
	if found.Restoring { // the first check needs a leader
		err := s.Resume(taken.Watched)
		s.Close()
		if err != nil {
			return nil, err
		}
		return e.Suspend(before, after)
	}
	// The leader finds out at its next renewal, or when its lease runs out.
	for since := time.Now(); time.Since(since) < Lease && task.Pause(ctx) == nil; {
		if !e.Led(ctx) {
			break
		}
	}
	if err = after(ctx); err == nil {
		err = s.change(func(s *seat) { s.Checked = true })
	}
	if err != nil {
		defer s.Close()
		return nil, errors.Join(err, s.Resume(taken.Watched))
	}
	return s, nil
}

func (e *Election) seize(found seat) (s seat, err error) {
	for {
		if s, err = e.read(e.tasks); err != nil {
			return s, err
		}
		if s.revision != found.revision && (found.Restoring || s.Restoring) {
			return s, errAnotherRestore
		}
		s.Holder, s.Restoring = e.id, true
		if err = e.write(e.tasks, &s); !errors.Is(err, streams.ErrConflict) {
			return s, err
		}
	}
}

// change writes the seat, if it is still this restore's.
func (s *Suspension) change(edit func(*seat)) error {
	e, ctx := s.election, context.WithoutCancel(s)
	for {
		now, err := e.read(ctx)
		if err != nil {
			return err
		}
		if now.Holder != e.id {
			s.End(errTakenOver)
			return errTakenOver
		}
		edit(&now)
		if err := e.write(ctx, &now); !errors.Is(err, streams.ErrConflict) {
			return err
		}
	}
}

// Confirm renews the seat.
func (s *Suspension) Confirm() error {
	return s.Persist(s, "renewing the seat", func() error { return s.change(func(*seat) {}) })
}

// Resume lets a coordinator lead, with a watch that goes on from some place. It may be tried again.
func (s *Suspension) Resume(watched stored.Place) error {
	if s.resuming {
		if now, err := s.election.read(s.election.tasks); err != nil || !now.Restoring {
			return err
		}
	}
	s.resuming = true
	return s.change(func(s *seat) { s.Holder, s.Restoring, s.Checked, s.Watched = "", false, false, watched })
}

// Close lets another restore begin at once, if this one has not resumed.
func (s *Suspension) Close() {
	s.End(nil)
	s.Wait()
	_ = s.change(func(s *seat) { s.Holder = "" }) // else the next one waits for a lease
}

// Whole fails if a restore has begun, and has not ended.
func (e *Election) Whole(ctx context.Context) error {
	s, err := e.read(ctx)
	if err == nil && s.Restoring {
		return errRestoring
	}
	return err
}
