package sim

import (
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// reads has people look at runs while those move, are archived and are purged. What they are told must have been true
// at some time between their request and its reply.
var reads = feature{
	reaches: []string{
		"history from the bucket", "history from the archive", "history from both", "run shown from the archive", "listing", "listing of a status",
		"listing with archived runs", "census", "usage",
	},
	begin: func(m *mesh) {
		look := func(a *account) { m.after(m.soon(), func() { m.look(a) }) }
		m.onRevision(func(r revision) {
			if !m.calmed() && m.chance(2) {
				look(r.account)
			}
			if !m.calmed() && m.chance(1) {
				m.after(m.within(m.latency), m.list)
			}
		})
		m.onArchived(func(a *account) {
			if !a.background() && m.chance(30) {
				look(a)
			}
		})
		m.onOver(func() {
			for _, a := range m.ledger.order {
				if m.chance(25) {
					m.look(a)
				}
			}
			m.list()
			m.count()
		})
	},
}

// changed reports whether a reply about a run may tell of no run, or of a later one with its id.
func (l *ledger) changed(a *account) bool { return a.root().purged || l.accounts[a.id] != a }

// acknowledged is the index of a revision that a reader must see. The last may not have come through the leader's
// watch yet, and until then nobody is told of it.
func (a *account) acknowledged() int {
	last := a.past[len(a.past)-1]
	if time.Since(last.at) > patience/2 {
		return len(a.past) - 1
	}
	return max(slices.IndexFunc(a.past, func(p milestone) bool { return p.Seq == last.Seq && p.Updated == last.Updated })-1, 0)
}

func (m *mesh) look(a *account) {
	l, since := &m.ledger, a.acknowledged()
	had := a.past[since].Seq
	where := "both"
	if a.past[0].place > l.shelf.trimmed {
		where = "the bucket"
	} else if a.place <= l.shelf.trimmed {
		where = "the archive"
	}
	m.history(a.id, func(events []schemas.Event, err error) {
		if !l.changed(a) {
			must(err == nil && len(events) >= had && len(events) <= len(a.events), readable, "the history of %s has %d events, and should have %d: %v", short(a.id), len(events), had, err)
			a.checkEvents(events, readable)
			m.reach("history from " + where)
		}
	})
	var run schemas.Run
	m.read(a.id, topology.APIShow, &protocol.RunRequest{Run: a.id}, &run, func(err error) {
		if l.changed(a) {
			return
		}
		shown := func(p milestone) bool {
			return p.Updated == run.Updated && p.State == run.State && p.Started == run.Started
		}
		must(err == nil && slices.ContainsFunc(a.past[since:], shown), readable, "%s is shown as it was not: %s, %v", short(a.id), schemas.JSON(&run), err)
		if where == "the archive" {
			m.reach("run shown from the archive")
		}
	})
}

func (m *mesh) history(run string, done func([]schemas.Event, error)) {
	pages(m, run, topology.APIHistory, func(page schemas.PageRequest) any { return &protocol.HistoryRequest{Run: run, PageRequest: page} }, done)
}

// checkEvents holds that some events are the first that a run has had.
func (a *account) checkEvents(events []schemas.Event, promise string) {
	for i, got := range events {
		want := a.events[i]
		want.V, want.Run, want.Machine, want.Parent, want.Root = got.V, a.id, a.record.Machine, got.Parent, got.Root
		must(len(got.Values)+len(got.Stored) == len(want.Fields) || want.Type == schemas.EventWaiting, promise, "event %d of %s lacks a value", i+1, short(a.id))
		for field, v := range want.Written {
			value, shown := got.Values[field]
			must(shown == (v.Ref == nil && v.Log == nil) && schemas.JSON(value) == schemas.JSON(v.Inline), promise, "event %d of %s has %v for %s", i+1, short(a.id), value, field)
		}
		must(got.Item == want.Label, promise, "event %d of %s names its item %q", i+1, short(a.id), got.Item)
		got.Values, got.Stored, got.Item = nil, nil, ""
		must(schemas.JSON(&got) == schemas.JSON(&want), promise, "event %d of %s is read as %s", i+1, short(a.id), schemas.JSON(&got))
	}
}

// keptRuns returns the runs that are not purged, each with the index of its last revision.
func (l *ledger) keptRuns() map[*account]int {
	kept := map[*account]int{}
	for _, a := range l.order {
		if !a.root().purged {
			kept[a] = len(a.past) - 1
		}
	}
	return kept
}

func (m *mesh) list() {
	l := &m.ledger
	filter := schemas.Filter{Status: pick(m.dice, "", "", schemas.StatusRunning, schemas.StatusWaiting, schemas.StatusFailed), Roots: m.chance(20)}
	before, known, oldest := l.keptRuns(), len(l.order), m.chance(50)
	fits := func(p milestone) bool {
		return (filter.Status == "" || p.Status == filter.Status) && (!filter.Roots || p.Parent == nil)
	}
	request := func(page schemas.PageRequest) any {
		return &protocol.ListRequest{Filter: filter, Oldest: oldest, PageRequest: page}
	}
	pages(m, "", topology.APIList, request, func(rows []schemas.Summary, err error) {
		sound(err)
		seen := map[*account]bool{}
		for _, row := range rows {
			m.trace.about = row.ID
			i := slices.IndexFunc(l.order, func(a *account) bool { return a.id == row.ID && a.record.Started == row.Started })
			must(i >= 0 && !seen[l.order[i]], listed, "%s is listed twice, or never ran", short(row.ID))
			a := l.order[i]
			since, kept := before[a]
			must(kept || i >= known, gone, "%s is listed after its purge", short(a.id))
			was := func(p milestone) bool {
				return fits(p) && p.Status == row.Status && p.State == row.State && p.Machine == row.Machine
			}
			must(slices.ContainsFunc(a.past[since:], was), listed, "%s is listed as %s in %s", short(a.id), row.Status, row.State)
			seen[a] = true
			if a.place <= l.shelf.trimmed {
				m.reach("listing with archived runs")
			}
		}
		for a, since := range before {
			m.trace.about = a.id
			strayed := slices.ContainsFunc(a.past[since:], func(p milestone) bool { return !fits(p) })
			must(seen[a] || strayed || a.root().purged, listed, "%s is not listed", short(a.id))
		}
		m.reach(map[bool]string{true: "listing", false: "listing of a status"}[filter.Status == ""])
	})
}

// count checks the index's running totals, if the runs stand still meanwhile.
func (m *mesh) count() {
	l, last := &m.ledger, m.ledger.shelf.last
	want, runs, tokens := map[schemas.Count]int{}, 0, int64(0)
	for a := range l.keptRuns() {
		want[schemas.Count{Machine: a.record.Machine, State: a.record.State, Status: a.record.Status}]++
		runs++
		for _, usage := range a.record.Spent {
			tokens += usage.Tokens()
		}
	}
	census := func(page schemas.PageRequest) any { return &protocol.ListRequest{PageRequest: page} }
	pages(m, "", topology.APICensus, census, func(counts []schemas.Count, err error) {
		sound(err)
		if l.shelf.last != last {
			return
		}
		for _, c := range counts {
			want[schemas.Count{Machine: c.Machine, State: c.State, Status: c.Status}] -= c.Runs
		}
		for c, missing := range want {
			must(missing == 0, listed, "the census is off by %d for %+v", missing, c)
		}
		m.reach("census")
	})
	usage := func(page schemas.PageRequest) any { return &protocol.UsageRequest{By: "machine", PageRequest: page} }
	pages(m, "", topology.APIUsage, usage, func(totals []schemas.Total, err error) {
		sound(err)
		if l.shelf.last != last {
			return
		}
		for _, total := range totals {
			runs, tokens = runs-total.Runs, tokens-total.Usage.Tokens()
		}
		must(runs == 0 && tokens == 0, listed, "the usage is off by %d runs and %d tokens", runs, tokens)
		m.reach("usage")
	})
}
