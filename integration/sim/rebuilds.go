package sim

import (
	"context"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// rebuildFor is how long a large index takes to build.
	rebuildFor = 40 * time.Second
	// stallFor outlasts a takeover, the longest call, and the lease of a worker that was lost just before.
	stallFor = 32 * time.Second
)

// rebuilds replaces the coordinators with some that have no index, and that take long over the archive. Runs that are live
// must move meanwhile. Kept ids are started again meanwhile, and the ledger holds that none begins twice.
var rebuilds = feature{
	reaches: []string{"indexes lost", "run moved without an index", "run ended without an index", "child started without an index", "kept id started without an index"},
	begin: func(m *mesh) {
		if m.storm.poison || !m.chance(24) {
			return
		}
		l := &m.ledger
		if m.chance(50) {
			m.after(m.storm.lasts/2+m.within(m.storm.lasts/2), m.loseIndexes)
		} else {
			m.onArchived(func(a *account) {
				if a.start != nil && a.start.ID != "" && !a.purged && !m.closing {
					m.after(m.latency, m.loseIndexes)
				}
			})
		}
		m.onRevision(func(r revision) {
			switch left := time.Until(l.rebuiltAt); {
			case left <= 0 || left > rebuildFor-time.Second:
			case r.ended:
				m.reach("run ended without an index")
			case len(r.past) == 1 && r.parent != nil:
				m.reach("child started without an index")
			default:
				m.reach("run moved without an index")
			}
		})
	},
}

func (m *mesh) loseIndexes() {
	l := &m.ledger
	if l.shelf.through == 0 || !l.rebuiltAt.IsZero() || time.Now().Before(l.leaderHeld) {
		return
	}
	m.calm()
	m.fault(1000, "indexes lost")
	l.rebuiltAt, m.moved = time.Now().Add(rebuildFor), time.Now() // starts wait meanwhile
	for _, p := range m.coordinators {
		p.conn.Crash()
		p.stopped = true
		p.stop()
	}
	m.startCoordinator(nil, nil)
	for _, a := range l.order {
		if a.start != nil && a.start.ID != "" && !a.purged && (a.place <= l.shelf.trimmed || m.chance(50)) {
			if a.place <= l.shelf.trimmed {
				m.reach("kept id started without an index")
			}
			m.after(m.within(rebuildFor/2), func() { m.send(a.start) })
		}
	}
	m.after(rebuildFor-time.Millisecond, func() {
		m.moved = time.Now()
		for a := range l.live {
			// A retry takes up runs that have ended, and those may be in the archive alone.
			still := time.Since(a.past[len(a.past)-1].at) > stallFor
			if still && !a.root().revived {
				must(a.due == 0 || m.clock().Sub(a.due) < stallFor/2, unindexed, "%s has missed a timer", short(a.id))
				if !a.busy() && !l.behindAStart(a) {
					l.checkWaits(a, unindexed)
				}
			}
		}
	})
}

// behindAStart reports whether a run waits for its key behind an earlier start, which waits for the index and may have the same.
func (l *ledger) behindAStart(a *account) bool {
	return a.record.Status == schemas.StatusQueued && a.chart.keys.max > 0 && slices.ContainsFunc(l.inbox, func(item *letter) bool {
		return item.start != nil && item.start != a.start && !item.trimmed && item.start.Machine == a.record.Machine && item.stamp <= a.record.Started
	})
}

// busy reports whether a run has an excuse in a child that has just moved.
func (a *account) busy() bool {
	for _, child := range a.children {
		if time.Since(child.past[len(child.past)-1].at) < time.Second {
			return true
		}
	}
	return false
}

// slowArchive gives nothing but its last segment until some time.
type slowArchive struct {
	streams.Stream
	until time.Time
}

func (s slowArchive) Get(ctx context.Context, q streams.Query) (streams.Message, error) {
	if time.Now().Before(s.until) {
		state, err := s.State(ctx)
		if err == nil && q.Seq != state.Last {
			err = task.Sleep(ctx, time.Until(s.until))
		}
		if err != nil {
			return streams.Message{}, err
		}
	}
	return s.Stream.Get(ctx, q)
}
