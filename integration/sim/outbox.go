package sim

import (
	"encoding/json"
	"slices"

	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// announcement is an event that other systems must hear of.
type announcement struct {
	account *account
	*schemas.Event
	stored bool
}

// outbox holds that the outbox has every ending and emitted event, in the bucket's order, and nothing else.
// It may have more copies of any, before their place or after it. A purge may take a tree's events with it.
var outbox = feature{
	reaches: []string{"ending in the outbox", "emitted event in the outbox", "event stored twice", "event stored by a later leader"},
	begin: func(m *mesh) {
		var all []*announcement
		next := 0 // the first that has yet to come in its place
		skipPurged := func(until *announcement) {
			for next < len(all) && all[next] != until && all[next].account.root().purged {
				next++
			}
		}
		writers := map[*announcement]*inmemory.Conn{}
		m.onEvent(func(r revision, e *schemas.Event) {
			if e.Type.Ending() || e.Type == emitted {
				all = append(all, &announcement{account: r.account, Event: e})
				writers[all[len(all)-1]] = r.writer
			}
		})
		m.onNote(inmemory.Stored, topology.OutboxStream(ns), func(n *inmemory.Note) {
			var e schemas.Event
			sound(json.Unmarshal(n.Data, &e))
			m.trace.about = e.Run
			m.logf(e.Run, "%s stores %s %d of %s in the outbox", n.Conn.Name, e.Type, e.Seq, short(e.Run))
			i := slices.IndexFunc(all, func(a *announcement) bool {
				return a.account.id == e.Run && a.Seq == e.Seq && a.Type == e.Type && a.Time == e.Time
			})
			must(i >= 0 && n.Subject == ns.Outbox(all[i].account.record.Machine, e.Type), announced, "the outbox has an event that no revision has")
			a := all[i]
			switch {
			case a.stored:
				m.reach("event stored twice")
			case writers[a] != n.Conn:
				m.reach("event stored by a later leader")
			case e.Type == emitted:
				m.reach("emitted event in the outbox")
			default:
				m.reach("ending in the outbox")
			}
			a.stored = true
			skipPurged(a)
			if i == next {
				next++
			}
		})
		m.owes(func() {
			skipPurged(nil)
			if next < len(all) {
				a := all[next]
				m.trace.about = a.account.id
				must(a.stored, announced, "%s %d of %s is not in the outbox", a.Type, a.Seq, short(a.account.id))
				must(false, announced, "%s %d of %s is in the outbox only before an earlier event", a.Type, a.Seq, short(a.account.id))
			}
		})
	},
}
