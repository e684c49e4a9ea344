package sim

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// purges has operators purge ended runs, and start others under their ids. The ledger holds that the
// two lives share no token and no key, and that nothing moves in a tree once it is purged.
var purges = feature{
	reaches: []string{"purge", "purge of a tree", "id used again", "purge from the archive", "retention over", "erasure waited for"},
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
		m.onArchived(func(a *account) {
			if a.parent == nil && !a.background() && m.meddles(2*m.storm.operator) {
				m.reach("purge from the archive")
				m.purge(a)
			}
		})
		m.onOver(func() {
			if m.chance(50) {
				m.awaitErased()
			}
		})
	},
}

// marked takes the mark that a purge puts in place of a root's record.
func (l *ledger) marked(mark *stored.Record, place uint64) {
	a := l.accounts[mark.ID]
	must(a != nil && a.record.Life == mark.Life && a.ended && a.parent == nil, gone, "a run is purged that is at work, or that is no root")
	must(!a.held, spared, "a run is purged that is held")
	if mark.Expired {
		l.reach("retention over")
		must(a.chart.retention > 0 && mark.Updated >= a.record.Updated.Add(a.chart.retention), gone, "a run is purged before its retention is over")
	} else {
		must(l.purgeAsked[a.id], gone, "a run is purged that nobody wants gone")
	}
	l.mesh.logf(a.id, "%s is purged at %d", a.id, place)
	a.purged, a.marked, a.expired = true, place, mark.Expired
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
		if m.chance(60) {
			m.awaitErased()
		}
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

// awaitErased asks to be told when all that has been purged so far is in no stream, and then looks.
func (m *mesh) awaitErased() {
	purged := slices.DeleteFunc(slices.Clone(m.ledger.order), func(a *account) bool { return !a.root().purged })
	if len(purged) == 0 {
		return
	}
	m.ask("", topology.APIPurge, &protocol.PurgeRequest{Wait: true}, func(err error) {
		sound(err)
		m.reach("erasure waited for")
		m.checkErased(purged)
		for _, a := range purged {
			a.erased = time.Now()
		}
	})
}

// checkErased looks for some runs in all the streams.
func (m *mesh) checkErased(purged []*account) {
	entries, values := m.entries(), m.net.Copy(topology.ValueStream(ns)).Messages()
	var events []schemas.Event
	for _, message := range m.net.Copy(topology.OutboxStream(ns)).Messages() {
		events = append(events, schemas.Event{})
		sound(json.Unmarshal(message.Data, &events[len(events)-1]))
	}
	for _, a := range purged {
		m.trace.about = a.id
		for i := range entries {
			must(!a.owns(entries[i]), erased, "the bucket or the archive still has entry %d, %s", entries[i].Seq, entries[i].Key)
		}
		for _, value := range values {
			must(!strings.HasPrefix(value.Subject, topology.Value(ns, a.id+"="+a.record.Life+".")), erased, "%s is still stored", value.Subject)
		}
		for _, e := range events {
			own := e.Run == a.id && e.Seq <= len(a.events) && a.events[e.Seq-1].Time == e.Time
			must(!own || a.root().expired, erased, "the outbox still has %s %d of %s", e.Type, e.Seq, short(e.Run))
		}
	}
}

// owns reports whether an entry is one of a run's revisions or, for a root, a small value.
func (a *account) owns(e stored.Entry) bool {
	return e.Key == a.id && unpack(e.Data).Life == a.record.Life || strings.HasPrefix(e.Key, a.id+"."+a.record.Life+".")
}
