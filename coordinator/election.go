package coordinator

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

const (
	leaderKey   = "leader"
	leaderLease = 5 * time.Second
	renewEvery  = time.Second
	standbyPoll = 250 * time.Millisecond
	// strandedAfter outlasts an election in the cluster.
	strandedAfter = 10 * time.Second
)

// seat is the value of the leader's key.
type seat struct {
	V      int    `json:"v"`
	Holder string `json:"holder"` // empty once it has resigned
	// Watched is the revision up to which the watch has been dealt with. The next leader goes on from it.
	Watched schemas.Place `json:"watched"`
	// Restoring keeps every coordinator from leading, for however long.
	Restoring bool `json:"restoring,omitempty"`
	revision  uint64
}

// campaign leads whenever it can, until the coordinator is closed.
func (c *Coordinator) campaign() {
	var seen uint64
	since := time.Now() // the seat has not moved
	for listening := false; ; {
		s, err := c.readSeat(c.ctx)
		if err == nil && s.revision != seen || s.Restoring {
			seen, since = s.revision, time.Now()
			if s.Holder != "" && s.Holder != c.id && !s.Restoring {
				c.rival.Store(new(since))
			}
			c.noteSeat(s)
		}
		if time.Since(since) > strandedAfter && len(c.nc.Servers()) > 1 {
			// A node that is cut off from its cluster keeps its clients, and can do nothing for them.
			c.log.Warn().Msg("nobody has led for a while; trying another server")
			since = time.Now().Add(-leaderLease)
			_ = c.nc.ForceReconnect() // it fails only if the connection is closed
		}
		if s.Restoring {
			err = errors.New("a restore is under way, or was cut short and must be run again")
		}
		if err == nil && (s.Holder == "" || s.Holder == c.id || time.Since(since) > leaderLease || c.gone(s.Holder)) {
			c.rival.Store(nil)
			if s.Holder = c.id; c.writeSeat(c.ctx, &s) == nil {
				c.noteSeat(s)
				c.lead(s)
			}
		} else if errors.Is(err, nats.ErrNoResponders) {
			err = c.store.Prepare(c.ctx) // the bucket may have been deleted
		}
		if err != nil && c.ctx.Err() == nil {
			c.setbacks.Warn().Err(err).Msg("cannot stand for leader")
		}
		// Not before now: a hello that nobody hears is sent again at once, but one that is only heard, late.
		listening = listening || c.subscribe(c.ctx, &c.tasks, c.ns.Worker("*"), c.hear) == nil
		select {
		case <-time.After(standbyPoll):
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *Coordinator) anotherLeads() bool {
	seen := c.rival.Load()
	return seen != nil && time.Since(*seen) < renewEvery*3/2
}

// gone reports whether a coordinator has lost its connection, which saves waiting out its lease.
func (c *Coordinator) gone(id string) bool {
	_, err := c.nc.Request(c.ns.Coordinator(id), nil, standbyPoll)
	return errors.Is(err, nats.ErrNoResponders)
}

func (c *Coordinator) readSeat(ctx context.Context) (s seat, err error) {
	ctx, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	entry, err := kvcontext.Insist(ctx, func(ctx context.Context) (jetstream.KeyValueEntry, error) { return c.store.Meta().Get(ctx, leaderKey) })
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return seat{}, nil
	}
	if err != nil {
		return seat{}, err
	}
	if json.Unmarshal(entry.Value(), &s) != nil || schemas.CheckName("holder", s.Holder) != nil {
		s.Holder = "" // a seat that nobody can be asked about is free
	}
	s.revision = entry.Revision()
	return s, nil
}

func (c *Coordinator) writeSeat(ctx context.Context, s *seat) error {
	ctx, cancel := context.WithTimeout(ctx, renewEvery)
	defer cancel()
	s.V = schemas.Version
	revision, err := c.store.PutMeta(ctx, leaderKey, encodeJSON(s), s.revision)
	if err == nil {
		s.revision = revision
	}
	return err
}

var errDeposed = errors.New("another coordinator leads")

// holdSeat renews the lease until the term ends, and ends the term if it cannot.
func (l *leader) holdSeat(s *seat) {
	for l.sleep(renewEvery) {
		asked := time.Now()
		s.Watched = l.watched(s.Watched)
		err := l.writeSeat(l.ctx, s)
		if kvcontext.IsConflict(err) {
			// It may have run into a renewal of its own whose reply was lost.
			if current, err := l.readSeat(l.ctx); err == nil && current.Holder != s.Holder {
				l.end(errDeposed)
			} else if err == nil {
				s.revision = current.revision
			}
		}
		if err == nil {
			l.renewed.Store(&asked)
		} else if !l.seated() {
			l.end(err)
		}
	}
}

// seated reports whether the lease still runs. A leader that wakes from a freeze finds that it does not,
// and takes no more work.
func (l *leader) seated() bool {
	return time.Since(*l.renewed.Load()) < leaderLease && l.ctx.Err() == nil
}
