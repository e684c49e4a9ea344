package sim

import (
	"strings"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// purges has operators purge ended runs, and start others under their ids. The ledger holds that the
// two lives share no token and no key, and that nothing moves in a tree once it is purged.
var purges = feature{
	reaches: []string{"purge", "purge of a tree", "id used again"},
	begin: func(m *mesh) {
		overtaken := map[string]bool{} // runs whose first revision may be stored a second time
		m.onNote(inmemory.Struck, "", func(n *inmemory.Note) {
			if run, isRecord := strings.CutPrefix(n.Subject, topology.Record(ns, "")); isRecord && n.Fault == inmemory.RequestLate && m.ledger.accounts[run] == nil {
				overtaken[run] = true
			}
		})
		m.onEvent(func(r revision, e *schemas.Event) {
			if overtaken[r.id] {
				overtaken[r.root().id] = true
			}
			if e.Type.Ending() && r.parent == nil && !r.background() && (overtaken[r.id] && !m.calmed() || m.meddles(3*m.storm.operator)) {
				m.after(m.soon(), func() { m.purge(r.account) })
			}
		})
	},
}

// marked takes the mark that a purge puts in place of a root's record.
func (l *ledger) marked(mark *stored.Record) {
	a := l.accounts[mark.ID]
	must(a != nil && a.record.Life == mark.Life && a.ended && a.parent == nil && l.purgeAsked[a.id], gone, "a run is purged that is at work, or that nobody wants gone")
	a.purged = true
}

func (m *mesh) purge(a *account) {
	m.ledger.purgeAsked[a.id] = true
	m.ask(a.id, topology.APIPurge, &protocol.PurgeRequest{Run: a.id}, func(err error) {
		must(err != nil || a.purged, durable, "a purge is acknowledged that is not stored")
		if err != nil {
			return
		}
		m.reach("purge")
		if len(a.children) > 0 {
			m.reach("purge of a tree")
		}
		m.checkGone(a)
		if a.start != nil && m.chance(70) {
			m.after(m.soon(), func() { m.startAs(a.id) })
		}
	})
}

func (m *mesh) checkGone(a *account) {
	m.ask(a.id, topology.APIShow, &protocol.RunRequest{Run: a.id}, func(err error) {
		must(schemas.CodeOf(err) == schemas.CodeNotFound || m.ledger.accounts[a.id] != a, gone, "%s is still there after its purge", short(a.id))
	})
	for _, child := range a.children {
		m.checkGone(child)
	}
}
