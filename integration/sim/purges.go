package sim

import (
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// purges has operators purge ended runs, and start others under their ids. The ledger holds that the
// two lives share no token and no key, and that nothing moves in a tree once it is purged.
var purges = feature{
	reaches: []string{"purge", "purge of a tree", "id used again"},
	begin: func(m *mesh) {
		overtaken := map[string]bool{} // runs whose first revision may be stored a second time
		m.onNote(inmemory.Struck, "", func(n *inmemory.Note) {
			if run, isRecord := strings.CutPrefix(n.Subject, ns.Record("")); isRecord && n.Fault == inmemory.RequestLate && m.ledger.accounts[run] == nil {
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

// purge waits while a write of long ago may yet arrive. A run's first revision expects only that its key is
// not there, which holds again after a purge, so such a write would bring the run back.
func (m *mesh) purge(a *account) {
	if wait := time.Until(m.unsettled); wait > 0 {
		m.after(wait, func() { m.purge(a) })
		return
	}
	m.ledger.purgeAsked[a.id] = true
	m.ask(a.id, subjects.APIPurge, &schemas.RunRequest{Run: a.id}, func(err error) {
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
	m.ask(a.id, subjects.APIShow, &schemas.RunRequest{Run: a.id}, func(err error) {
		must(schemas.CodeOf(err) == schemas.CodeNotFound || m.ledger.accounts[a.id] != a, gone, "%s is still there after its purge", short(a.id))
	})
	for _, child := range a.children {
		m.checkGone(child)
	}
}
