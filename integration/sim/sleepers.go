package sim

import (
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
)

// sleepFor is long enough for another leader to take over, finish a run, archive it and trim it away.
const sleepFor = 40 * time.Second

// sleepers freezes a leader just as it is about to change the store. The change arrives when it wakes, in a mesh that
// has moved on. The ledger holds that it does no harm.
var sleepers = feature{
	reaches: []string{
		"leader frozen before a start", "leader frozen before a commit", "leader frozen before a segment", "leader frozen before a trim",
		"leader frozen before a deletion", "leader woke to a trimmed bucket", "leader woke to start a run that had left the bucket",
	},
	begin: func(m *mesh) {
		if m.storm.gentle() || !m.chance(38) {
			return
		}
		before := pick(m.dice, "a start", "a start", "a commit", "a segment", "a segment", "a segment", "a trim", "a trim", "a deletion", "a deletion")
		spared, p := m.IntN(2), m.coordinators[m.leader]
		if before == "a trim" || before == "a deletion" {
			spared = 0
		}
		d := sleepFor
		if before == "a segment" && m.chance(60) { // it wakes when another leads, and has yet to add one
			d = seatLease + time.Second
		}
		p.conn.FreezeBefore(func(stream string, w *streams.Write) time.Duration {
			if changeOf(stream, w) != before {
				return 0
			}
			spared--
			if spared >= 0 {
				return 0
			}
			run := ""
			if before == "a start" {
				run = strings.TrimPrefix(w.Subject, topology.Record(ns, ""))
			}
			m.post(func() { m.sleep(p, before, run, d) })
			return d
		})
	},
}

func changeOf(stream string, w *streams.Write) string {
	switch {
	case stream == topology.ArchiveStream(ns) && w == nil:
		return "a deletion"
	case stream == topology.ArchiveStream(ns):
		return "a segment"
	case stream != topology.RunStream(ns):
		return ""
	case w == nil:
		return "a trim"
	case w.Compare && w.Last == 0:
		return "a start"
	}
	return "a commit"
}

// sleep follows a leader that has been frozen, perhaps as it was about to make a run.
func (m *mesh) sleep(p *process, before, run string, d time.Duration) {
	m.fault(1000, "leader frozen before "+before)
	m.logf("", "       %s %s", p.conn.Name, run)
	l, last := &m.ledger, m.ledger.shelf.last
	l.leaderHeld, m.moved = time.Now().Add(d), time.Now()
	m.startCoordinator(nil, nil)
	m.after(d/3, func() {
		if a := l.accounts[run]; a != nil && !a.ended && !a.background() {
			m.cancel(a.root())
		}
	})
	m.after(d, func() {
		m.logf("", "%s wakes", p.conn.Name)
		m.moved = time.Now()
		if m.leader != p.conn && (before == "a start" || before == "a commit") {
			m.reach("rival leader wrote")
		}
		if l.shelf.trimmed > last {
			m.reach("leader woke to a trimmed bucket")
		}
		if a := l.accounts[run]; a != nil && a.place <= l.shelf.trimmed {
			m.reach("leader woke to start a run that had left the bucket")
		}
	})
}
