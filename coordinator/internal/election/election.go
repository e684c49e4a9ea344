// Package election chooses the one coordinator that leads. Equal coordinators would spoil each other's
// batches; it is compare-and-set that keeps records right, on the bucket and on the seat.
package election

import (
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/subjects"
)

const (
	// Lease is how long a leader that is not heard from keeps its seat.
	Lease       = 5 * time.Second
	renewEvery  = time.Second
	standbyPoll = 250 * time.Millisecond
	// strandedAfter outlasts an election in the cluster.
	strandedAfter = 10 * time.Second
)

// Election is one coordinator's part in it.
type Election struct {
	tasks    *task.Group
	conn     bus.Conn
	ns       subjects.Namespace
	store    *store.Store
	id       string
	standing func() Standing
	hide     func()                    // set while it shows that it has caught up; only standing touches it
	rival    atomic.Pointer[time.Time] // when another was last seen to renew its seat
}

// New returns an election in which the coordinator does not stand yet.
func New(tasks *task.Group, conn bus.Conn, ns subjects.Namespace, s *store.Store) *Election {
	return &Election{tasks: tasks, conn: conn, ns: ns, store: s, id: rand.Text()}
}

// Stand leads whenever it can, until the tasks end. Lead returns once its term has ended, and all its
// work has stopped. Looked is called after each look at the seat, with what kept the coordinator from taking it.
// Standing says how the coordinator stands, for [Election.Roll].
func (e *Election) Stand(lead func(*Term), looked func(obstacle error), standing func() Standing) error {
	e.standing = standing
	if err := e.answerRolls(); err != nil {
		return err
	}
	// A reply that is lost counts as a sign of life too.
	err := bus.Serve(e.tasks, e.conn, topology.Coordinator(e.ns, e.id), e.answer)
	if err == nil {
		e.tasks.Go(func() { e.stand(lead, looked) })
	}
	return err
}

var errRestoring = errors.New("a restore is under way, or was cut short and must be run again")

func (e *Election) stand(lead func(*Term), looked func(obstacle error)) {
	var seen uint64
	var gaveWay time.Time
	since := time.Now() // when the seat last moved
	defer e.showCaughtUp(false)
	for ; e.tasks.Err() == nil; _ = task.Sleep(e.tasks, standbyPoll) {
		e.showCaughtUp(!e.standing().Behind)
		s, err := e.read(e.tasks)
		if err == nil && s.revision != seen || s.Restoring {
			seen, since, gaveWay = s.revision, time.Now(), time.Time{}
			e.rival.Store(nil)
			if s.Holder != "" && s.Holder != e.id && !s.Restoring {
				e.rival.Store(new(since))
			}
		}
		// A node that is cut off from its cluster keeps its clients, and can do nothing for them.
		if time.Since(since) > strandedAfter && e.conn.Leave() {
			e.tasks.Log.Warn().Msg("nobody has led for a while; trying another server")
			since = time.Now().Add(-Lease)
		}
		switch {
		case s.Restoring:
			err = errRestoring
		case errors.Is(err, streams.ErrNoStream):
			err = e.store.Prepare(e.tasks)
		case err == nil && (s.Holder == "" || s.Holder == e.id || time.Since(since) > Lease || e.gone(s.Holder)):
			e.rival.Store(nil)
			if s.Holder != e.id && e.givesWay(&gaveWay) {
				break
			}
			s.Holder, gaveWay = e.id, time.Time{}
			asked := time.Now()
			if err = e.write(e.tasks, &s); err == nil {
				e.serve(s, asked, lead)
			} else if errors.Is(err, streams.ErrConflict) { // another was quicker
				err = nil
			}
		}
		e.tasks.Setback(err, "standing for leader")
		looked(err)
	}
}

// AnotherLeads reports whether another coordinator has just renewed its seat.
func (e *Election) AnotherLeads() bool { return e.rivalWithin(renewEvery * 3 / 2) }

// AnotherIsSeated reports whether another coordinator's lease still runs.
func (e *Election) AnotherIsSeated() bool { return e.rivalWithin(Lease) }

func (e *Election) rivalWithin(d time.Duration) bool {
	seen := e.rival.Load()
	return seen != nil && time.Since(*seen) < d
}

// gone reports whether a coordinator has lost its connection, which saves waiting out its lease.
func (e *Election) gone(id string) bool {
	_, err := bus.Request(e.tasks, e.conn, topology.Coordinator(e.ns, id), nil, standbyPoll)
	return errors.Is(err, nats.ErrNoResponders)
}
