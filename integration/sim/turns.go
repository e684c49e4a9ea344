package sim

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// keys is a chart's policy.concurrency, or with no max, none. A run's key is the number in its input, modulo count.
type keys struct {
	max, count int
	busy       string
	lend       bool
}

func (d dice) keys() keys {
	if !d.chance(45) {
		return keys{}
	}
	return keys{max: pick(d, 1, 1, 2), count: pick(d, 1, 2), busy: pick(d, "queue", "queue", "queue", "reject", "replace"), lend: d.chance(50)}
}

func (k keys) yaml() string {
	return fmt.Sprintf(`share: "{{ size(input) }}", concurrency: { key: "{{ int(input.substring(2)) %% %d }}", max: %d, busy: %s, lend: %t }`, k.count, k.max, k.busy, k.lend)
}

// rivals returns the roots that have had a run's key, the run among them, or none if it has no key.
func (l *ledger) rivals(a *account) (all []*account) {
	keyOf := func(a *account) int {
		n, _ := strconv.Atoi(strings.TrimPrefix(a.runInput, "in"))
		return n % a.chart.keys.count
	}
	for _, other := range l.order {
		if a.chart.keys.max > 0 && other.chart.keys.max > 0 && keyOf(other) == keyOf(a) {
			all = append(all, other)
		}
	}
	return all
}

// stay is one stretch of a run in its key's line. The run was asked for no earlier than asked, and that was
// acknowledged no earlier than acked.
type stay struct {
	asked, acked time.Time
	began        bool
	// doubtful means that it was refused, or lived, before.
	doubtful bool
}

func standOf(record *stored.Record) stored.Stand {
	if record.Key == nil {
		return stored.Holds
	}
	return record.Key.Stand
}

// working reports whether any run of a tree has a call out with an agent.
func (a *account) working() bool {
	return slices.ContainsFunc(a.calls, func(c *call) bool { return c.last.open && c.last.child == "" }) || slices.ContainsFunc(a.children, (*account).working)
}

// hasKey goes by what a root does, as well as by what its record says.
func (a *account) hasKey() bool {
	status := a.record.Status
	return !a.purged && standOf(a.record) == stored.Holds || a.working() || status == schemas.StatusRunning ||
		status == schemas.StatusWaiting && !a.chart.keys.lend
}

func (l *ledger) holders(a *account) (ids []string) {
	for _, rival := range l.rivals(a) {
		if rival.hasKey() {
			ids = append(ids, rival.id)
		}
	}
	return ids
}

// waitsForPlace reports whether a run is queued, and for a reason.
func (l *ledger) waitsForPlace(a *account) bool {
	root := a.root()
	switch {
	case a.record.Status != schemas.StatusQueued:
		return false
	case standOf(a.record) == stored.Queued && l.paused[a.record.Machine]:
		return true
	case root.record.Status != schemas.StatusQueued || root.chart.keys.max == 0:
		return false
	}
	undoing := func(other *account) bool { return other != root && !other.ended && other.record.Ending != "" }
	return len(l.holders(root)) >= root.chart.keys.max || root.chart.keys.busy == "replace" && slices.ContainsFunc(l.rivals(root), undoing)
}

// turns holds runs to their keys, and has operators pause agents and machines.
var turns = feature{
	reaches: []string{
		"run queued for its key", "retry queued", "fork queued", "queued run cancelled", "queued run migrated", "event taken while queued", "start rejected",
		"run replaced", "key lent", "key lent by a child", "key taken back", "key passed down", "key kept by a held run", "key granted by the next leader",
		"agent paused", "run queued by a pause", "child queued by a pause",
	},
	begin: func(m *mesh) {
		asked := map[string]time.Time{} // by a start's input, or the id of a retry or a fork
		m.onNote(inmemory.Delivered, "", func(n *inmemory.Note) {
			var request struct{ Input, Run, ID string }
			isAPI := func(e topology.Endpoint) bool {
				return n.Subject == topology.API(ns, e) && json.Unmarshal(n.Data, &request) == nil
			}
			name := ""
			switch {
			case isAPI(topology.APIStart):
				name = request.Input
			case isAPI(topology.APIRetry):
				name = request.Run
			case isAPI(topology.APIFork):
				name = request.ID
			}
			if asked[name].IsZero() {
				asked[name] = time.Now()
			}
		})
		posted := map[string]time.Time{}
		m.onNote(inmemory.Stored, topology.InboxStream(ns), func(n *inmemory.Note) {
			if s := m.ledger.letters[n.Header.Get(letterHeader)].start; s != nil && posted[s.Input].IsZero() {
				posted[s.Input] = time.Now()
			}
		})
		m.onRevision(func(r revision) {
			r.noteQueueing()
			if standOf(r.record) == stored.Queued && standOf(r.before().Record) != stored.Queued {
				m.pester(r.account)
			}
			if r.root().chart.keys.max == 0 {
				return
			}
			if holders := r.holders(r.root()); len(holders) > r.root().chart.keys.max {
				m.trace.about = ""
				must(false, inTurn, "%v have one key", holders)
			}
			if r.parent == nil {
				r.followStay(asked, posted)
			}
		})
		m.pauses()
	},
}

// pester sends a run that has just been queued what it must deal with before it has its place.
func (m *mesh) pester(a *account) {
	if a.chart.hears() && m.chance(50) {
		m.answer(a.id, "pings", 0)
	}
	if m.revised && a.record.Catalog == 1 && m.meddles(50) {
		m.migrate(a)
	}
}

func (r revision) before() milestone {
	if len(r.past) < 2 {
		return milestone{Record: &stored.Record{Key: new(stored.Key)}}
	}
	return r.past[len(r.past)-2]
}

func (r revision) noteQueueing() {
	was, is, events := standOf(r.before().Record), standOf(r.record), r.events[r.before().Seq:]
	has := func(t schemas.EventType) bool {
		return slices.ContainsFunc(events, func(e schemas.Event) bool { return e.Type == t })
	}
	keyed, root := r.chart.keys.max > 0, r.parent == nil
	for name, reached := range map[string]bool{
		"run queued for its key":         is == stored.Queued && keyed && r.state == nil,
		"retry queued":                   is == stored.Queued && keyed && r.revived,
		"fork queued":                    is == stored.Queued && keyed && r.start == nil,
		"run queued by a pause":          is == stored.Queued && !keyed && root,
		"child queued by a pause":        is == stored.Queued && !root,
		"queued run cancelled":           was == stored.Queued && has(schemas.EventCancelled),
		"queued run migrated":            was == stored.Queued && r.record.Catalog != r.before().Catalog,
		"event taken while queued":       was == stored.Queued && has(schemas.EventWritten),
		"key lent":                       is == stored.Lent && root,
		"key lent by a child":            is == stored.Lent && root && len(r.calls) > 0,
		"key taken back":                 was == stored.Returned && is == stored.Holds && root,
		"key passed down":                was == stored.Returned && is == stored.Holds && !root,
		"key kept by a held run":         r.held && keyed && is == stored.Holds,
		"key granted by the next leader": was == stored.Queued && is == stored.Holds && keyed && r.writer != r.lastWriter,
	} {
		if reached {
			r.reach(name)
		}
	}
	r.lastWriter = r.writer
}

// followStay holds that a root begins only when all that were acknowledged before it was asked for have had their places.
func (r revision) followStay(asked, posted map[string]time.Time) {
	was, is, policy := standOf(r.before().Record), standOf(r.record), r.chart.keys
	_, wanted := r.cancelAsked[r.id]
	must(!r.held || policy.lend || is == stored.Holds || r.unbegun, inTurn, "a held run gives its key up")
	if r.record.Ending == schemas.StatusCancelled && r.before().Ending != r.record.Ending && !wanted {
		r.reach("run replaced")
		must(policy.busy == "replace" && len(r.rivals(r.account)) > policy.max, inTurn, "a run is cancelled that nobody has cancelled or replaced")
	}
	if was == stored.Outside && r.before().Ending != schemas.StatusCancelled && !r.undoesAgain && len(r.events) > r.before().Seq && !r.before().Held {
		s := &stay{asked: asked[r.id], acked: time.Now()}
		if start := r.start; start != nil && len(r.past) == 1 {
			s.asked = asked[start.Input]
			if at := posted[start.Input]; !at.IsZero() && (s.asked.IsZero() || at.Before(s.asked)) {
				s.asked, s.acked = at, at
			}
			s.doubtful = start.lives > 1 || slices.ContainsFunc(r.inbox, func(item *letter) bool { return item.start == start && item.refused })
		}
		r.stays = append(r.stays, s)
		delete(asked, r.id)
	}
	if len(r.stays) == 0 || r.stays[len(r.stays)-1].began || is == stored.Queued || r.unbegun || r.clockWentBack {
		return
	}
	own, ahead := r.stays[len(r.stays)-1], 0
	own.began = true
	for _, rival := range r.rivals(r.account) {
		for _, s := range rival.stays {
			if s.began && s.asked.After(own.acked) && !own.doubtful {
				ahead++
			}
		}
	}
	// Several places are promised in order, but are taken side by side.
	must(ahead == 0 || policy.max > 1, inTurn, "%s begins after %d that were asked for later", short(r.id), ahead)
}

// pauses follows what is paused, and has that resumed before long.
func (m *mesh) pauses() {
	l, since, gentle := &m.ledger, map[string]time.Time{}, m.storm.gentle()
	m.onNote(inmemory.Stored, topology.MetaStream(ns), func(n *inmemory.Note) {
		if n.Subject != topology.Meta(ns, store.PausedKey) {
			return
		}
		before := l.paused
		l.paused, m.moved = nil, time.Now()
		sound(codec.Unpack(n.Data, &l.paused))
		for name := range l.paused {
			if !before[name] {
				m.after(m.within(8*time.Second), func() { m.resume(name, since) })
			}
		}
	})
	m.onJob(func(j *job) {
		at := since[j.Agent]
		_, t := l.find(j.Run, j.Token)
		underWay := !gentle && slices.ContainsFunc(t.holders, func(h *holder) bool { return h.since.Before(at) }) // a fault has held its claim up
		must(at.IsZero() || time.Since(at) < 10*m.latency || !m.storm.gentle() || underWay, inTurn, "%s is paused, and has been given a call", j.Agent)
	})
	if !m.chance(20) {
		return
	}
	name := pick(m.dice, "w0", "w0", machines[0], machines[1], preset)
	m.after(m.within(pick(m.dice, 100*time.Millisecond, m.storm.lasts/4)), func() {
		since[name] = time.Now().Add(time.Hour)
		m.ask("", topology.APIPause, &protocol.PauseRequest{Name: name}, func(err error) {
			sound(err)
			if !since[name].IsZero() && !isMachine(name) {
				m.reach("agent paused")
				since[name] = time.Now()
			}
		})
	})
}

func (m *mesh) resume(name string, since map[string]time.Time) {
	delete(since, name)
	m.ask("", topology.APIResume, &protocol.PauseRequest{Name: name}, sound)
}
