package election

import (
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
)

// Term is one stretch of a coordinator's lead. All that a leader knows is rebuilt from the records when a term
// begins, so the cure for a reconnect, a lost stream or any other uncertainty is to end it.
type Term struct {
	*task.Group
	// ID marks the revisions that the term commits.
	ID string
	// Watched is where the last leader's watch left off.
	Watched stored.Place

	election *Election
	renewed  atomic.Pointer[time.Time]
	progress atomic.Pointer[Progress]
}

// Progress is what a term leaves to the next.
type Progress interface {
	// Watched returns how far the watch has been dealt with.
	Watched() stored.Place
	// Finish is called before the leader resigns, to leave less to do again.
	Finish(context.Context)
}

// Keep has a term's progress saved with each renewal of its seat.
func (t *Term) Keep(p Progress) { t.progress.Store(&p) }

// Seated reports whether the lease still runs. A leader that wakes from a freeze finds that it does not.
func (t *Term) Seated() bool { return time.Since(*t.renewed.Load()) < Lease && t.Err() == nil }

// Confirm asks the server whether the seat is still the term's, and ends the term if it is not.
func (t *Term) Confirm() error {
	s, err := t.election.read(t)
	if err == nil && s.Holder != t.election.id {
		t.End(ErrDeposed)
		return ErrDeposed
	}
	return err
}

// ErrDeposed ends a term whose seat is, or may be, another's.
var ErrDeposed = errors.New("another coordinator may lead")

func (e *Election) serve(s seat, renewed time.Time, lead func(*Term)) {
	t := &Term{Group: task.NewGroup(e.tasks, e.tasks.Log), ID: rand.Text()[:8], Watched: s.Watched, election: e}
	t.renewed.Store(&renewed)
	changes, stop := e.conn.Changes()
	defer stop()
	t.Go(func() {
		select {
		case <-changes:
			t.End(nats.ErrDisconnected)
		case <-t.Done():
		}
	})
	t.Every(renewEvery, func() { e.renew(t, &s) })
	lead(t)
	cause := context.Cause(t)
	if e.tasks.Err() == nil {
		e.tasks.Log.Warn().Err(cause).Msg("no longer leading")
	}
	// One that cannot lead for a lasting reason must let another try.
	if (task.Lasting(cause) || e.tasks.Err() != nil) && e.conn.Status() == nats.CONNECTED {
		e.resign(t, s)
		_ = task.Sleep(e.tasks, Lease)
	}
}

// renew ends the term if it cannot keep the seat.
func (e *Election) renew(t *Term, s *seat) {
	asked := time.Now()
	if p := t.progress.Load(); p != nil {
		s.Watched = (*p).Watched()
	}
	err := e.write(t, s)
	if errors.Is(err, streams.ErrConflict) {
		// It may have run into a renewal of its own whose reply was lost.
		if current, err := e.read(t); err == nil && current.Holder != s.Holder {
			t.End(ErrDeposed)
		} else if err == nil {
			s.revision = current.revision
		}
	}
	if err == nil {
		t.renewed.Store(&asked)
	} else if !t.Seated() {
		t.End(err)
	}
}

// resign saves the next leader the wait and the replay. If it fails, they are all that is lost.
func (e *Election) resign(t *Term, s seat) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t), renewEvery)
	defer cancel()
	if p := t.progress.Load(); p != nil {
		(*p).Finish(ctx)
		s.Watched = (*p).Watched()
	}
	s.Holder = ""
	_ = e.write(ctx, &s)
}
