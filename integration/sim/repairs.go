package sim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// repair is a retry or a fork that an operator has asked for, with its new values.
type repair struct {
	x     bool
	items []string
	done  bool

	// These are for a fork. Least is the last visit to the state that the source had parked in when it was asked for.
	source *account
	at     string
	least  int
	// visit is the one that it has begun in, and notes what the source had surely remembered when it was asked for.
	visit int
	notes []*note
}

// park is the first revision of a visit, from which a fork may begin.
type park struct {
	position
	undoes bool // a step before it would be undone
}

// repairs has operators retry, fork and migrate runs.
var repairs = feature{
	reaches: slices.Concat(fates.reaches, memories.reaches, []string{
		"retry", "child resumed", "child started anew", "repair with finished calls", "retry with another list", "finished item kept",
		"finished call made again", "enter hook run again", "fork", "fork with another list", "fork refused", "migration", "migration that remakes calls",
		"retry from the archive", "fork from the archive",
	}),
	begin: func(m *mesh) {
		if m.storm.operator > 0 {
			m.after(m.within(m.storm.lasts/2), func() {
				m.ask("", topology.APIApply, &protocol.ApplyRequest{Sources: m.program.catalogs[1].set.Sources}, func(err error) {
					sound(err)
					m.revised = true
				})
			})
		}
		m.onEvent(func(r revision, e *schemas.Event) {
			if r.retriable() && e.Type == schemas.EventFailed && (m.meddles(55) || len(r.children) > 0 && m.meddles(60)) {
				m.retry(r.account)
			}
			if e.Type.Ending() && r.undone > 0 && len(r.parks) > 1 && m.meddles(2*m.storm.operator) {
				m.fork(r.account)
			}
		})
		m.onArchived(func(a *account) {
			switch {
			case a.retriable() && a.retry == nil && m.meddles(50):
				m.reach("retry from the archive")
				m.retry(a)
			case len(a.parks) > 0 && !a.background() && m.meddles(m.storm.operator):
				m.reach("fork from the archive")
				m.fork(a)
			}
		})
		m.onRevision(func(r revision) {
			if r.record.Ending == "" && r.state != nil && (len(r.parks) == 0 || r.parks[len(r.parks)-1].number != r.number) {
				r.parks = append(r.parks, park{r.clone(), slices.ContainsFunc(r.saga, func(s step) bool { return s.certain })})
			}
			switch {
			case r.background():
			case len(r.parks) > 0 && m.meddles(m.storm.operator/4):
				m.after(m.soon(), func() { m.fork(r.account) })
			case m.revised && r.record.Catalog == 1 && !r.ended && m.meddles(2*m.storm.operator):
				m.after(m.soon()/4, func() { m.migrate(r.account) })
			}
		})
		fates.begin(m)
		memories.begin(m)
	},
}

func (m *mesh) migrate(a *account) {
	request := schemas.MigrateRequest{Run: a.id, Map: m.program.catalogs[1].charts[a.chart.name].renamed}
	m.ask(a.id, topology.APIMigrate, &request, func(error) {})
}

func (a *account) retriable() bool {
	return a.record.Status == schemas.StatusFailed && a.parent == nil && !a.background()
}

func (m *mesh) newValues(c *chart) (*repair, protocol.Given) {
	values, given := new(repair), protocol.Given{Text: map[string]string{}}
	if !c.preset && m.chance(70) {
		values.x, given.Text["x"] = true, "1"
	}
	if !c.preset && m.chance(50) {
		for i := range 2 + m.IntN(3) {
			values.items = append(values.items, pick(m.dice, firstItems[i%len(firstItems)], firstItems[i%len(firstItems)], m.name("i")))
		}
		given.Text["items"] = schemas.JSON(values.items)
	}
	return values, given
}

func (m *mesh) retry(a *account) {
	retry, given := m.newValues(a.chart)
	a.retry = retry
	m.ask(a.id, topology.APIRetry, &protocol.RetryRequest{Run: a.id, Failed: a.record.Updated, Given: given}, func(err error) {
		must(err != nil || retry.done || m.ledger.clockWentBack, durable, "a retry is acknowledged that is not stored")
	})
}

func (m *mesh) fork(a *account) {
	fork, given := m.newValues(a.chart)
	fork.source, fork.at = a, pick(m.dice, a.parks...).state.name
	fork.notes = slices.DeleteFunc(slices.Clone(a.notes), func(n *note) bool { return !n.sure })
	var last park
	for _, p := range a.parks {
		if p.state.name == fork.at {
			last, fork.least = p, p.number
		}
	}
	id, undone := m.name("fork"), last.undoes && a.undone > 0 && a.past[a.acknowledged()].Undone > 0
	m.ledger.forks[id] = fork
	m.ask(id, topology.APIFork, &protocol.ForkRequest{Run: a.id, At: fork.at, ID: id, Given: given}, func(err error) {
		must(err != nil || fork.done, durable, "a fork is acknowledged that is not stored")
		m.trace.about = a.id
		must(err != nil || !undone || a.root().purged, reverse, "a fork builds on a step that has been undone")
		if schemas.CodeOf(err) == schemas.CodeRefused {
			m.reach("fork refused")
		}
	})
}

// forked opens the account of a fork, where its source once stood.
func (l *ledger) forked(a *account, record *stored.Record, events []schemas.Event) {
	fork, number := l.forks[a.id], record.Path.Count
	for _, e := range events {
		if e.Type == schemas.EventEntered {
			number--
		}
	}
	for _, life := range l.lives[fork.source.id] {
		i := slices.IndexFunc(life.parks, func(p park) bool { return p.number == number && p.state.name == fork.at })
		if i >= 0 && (life == fork.source && number >= fork.least || life != fork.source && life.runInput == record.Input.Inline) {
			a.position = life.parks[i].clone()
		}
	}
	must(record.Thread == "", remembered, "a fork has a thread that is not its own")
	must(a.state != nil, declared, "a fork begins elsewhere than in the last visit to %s", fork.at)
	a.retry, fork.visit = fork, number
}

func (r revision) repaired(e *schemas.Event) {
	r.asked, r.decided = 0, ""
	switch {
	case strings.HasPrefix(e.Reason, "migrated"):
		r.migrate()
		return
	case r.goOn(e):
		return
	case r.seq == 2 && strings.HasPrefix(e.Reason, "forked"):
		r.reach("fork")
		r.takeBackEntering()
		r.state, r.visit = r.chart.state(r.state.name), visit{entered: e.Time}
		r.onEnter()
		r.forkWaits = true
	default:
		must(r.ended && r.outcome.Type != schemas.EventCompleted, noRedo, "a run is retried that is at work, or has completed")
		must(r.parent != nil || r.outcome.Type == schemas.EventFailed, noRedo, "a run is retried that has not failed")
		must(r.undone == 0, reverse, "a run goes on from steps that it has undone")
		r.reach(map[bool]string{true: "retry", false: "child resumed"}[r.parent == nil])
		if r.held {
			r.reach(map[bool]string{true: "held run retried", false: "held child resumed"}[r.parent == nil])
		}
		r.resumed = r.resumed || r.outcome.Error != nil && r.outcome.Error.Kind == schemas.KindVisitLimit
	}
	if len(r.finished) > 0 {
		r.reach("repair with finished calls")
	}
	if r.parent == nil {
		must(r.retry != nil, once, "a run is repaired that no operator has asked for, or twice")
		r.give(r.retry)
		r.retry.done, r.retry = true, nil
	}
	r.revived = r.revived || r.ended
	r.ended, r.held, r.undoesAgain, r.raised, r.cancelled = false, false, false, "", 0
	r.finishEntering()
}

// give follows an operator's values.
func (r revision) give(values *repair) {
	if values.x || values.items != nil {
		r.x, r.remapped = r.x || values.x, true
		// A loop that is under way goes on with the new input.
		r.reasked = r.reasked || r.state.kind != loop || r.begun <= len(r.finished)
	}
	if values.items == nil {
		return
	}
	r.items = values.items
	if !r.state.listed {
		return
	}
	r.reach(map[bool]string{true: "fork with another list", false: "retry with another list"}[values.source != nil])
	r.outdated = true
	r.unhook(hookNames[1:]...)
	if len(r.beforeHook) == 0 || !slices.Contains(r.state.hooks, enterHook) {
		r.relistAfterHooks()
	}
}

func (r revision) relistAfterHooks() {
	due := func(hook string) bool {
		return slices.Contains(r.state.hooks, hook) && !slices.Contains(r.hooked, hook)
	}
	if !due(enterHook) && !due(inputHook) {
		r.relist()
	}
}

// relist follows a forEach that lists its items anew, if an operator has given others.
func (r revision) relist() {
	if !r.outdated {
		return
	}
	for i, old := range r.state.items {
		if _, finished := r.finished[i]; i >= len(r.items) || r.items[i] != old {
			delete(r.finished, i)
			delete(r.halted, i)
		} else if finished {
			r.reach("finished item kept")
		}
	}
	r.state, r.outdated = r.chart.state(r.state.name).over(r.items), false
}

func (p *position) unhook(hooks ...string) {
	p.hooked = slices.DeleteFunc(slices.Clone(p.hooked), func(hook string) bool { return slices.Contains(hooks, hook) })
}

// rehook follows a hook that is called again, since an operator has given new values.
func (r revision) rehook(hook string) {
	if hook == inputHook {
		r.unhook(hookNames[1:]...)
		return
	}
	r.reach("enter hook run again")
	must(len(r.beforeHook) > 0, noRedo, "the enter hook runs again, though it has no field to write anew")
	for field, old := range r.beforeHook {
		*r.list(field) = old
	}
	r.hooked, r.beforeHook = nil, nil
}

// reask follows the input hook's word. If it has changed, finished calls are made again, with keys of their own.
func (r revision) reask(input string) {
	if input != r.input {
		r.halted = nil // children that were started with another input
	}
	if r.reasked && input != r.input && len(r.finished) > 0 {
		r.reach("finished call made again")
		if r.again == nil {
			r.again = map[int]int{}
		}
		for i := range r.state.total {
			if _, finished := r.finished[i]; finished || r.state.kind == loop {
				r.again[i]++
			}
		}
		r.finished = nil
	}
	r.input, r.reasked, r.begun = input, false, len(r.finished)
}

func (r revision) migrate() {
	r.reach("migration")
	to := r.mesh.program.catalogs[1].charts[r.chart.name]
	if r.state == nil { // it is queued
		r.chart, r.moved = to, true
		return
	}
	for field, old := range r.beforeHook { // a retry that is still queued has taken back what the enter hook is to write anew
		if now, _ := r.load(r.record.Context[field]).([]any); r.unbegun && r.remapped && sameTexts(now, old) {
			*r.list(field) = old
		}
	}
	before := r.before()
	undoing := before.Fate == stored.FateLeave || before.Ending != "" && before.Fate == stored.FateUndo && before.Undone+before.Undos.Count > 0
	if r.record.Ending != "" && !slices.ContainsFunc(r.calls, func(c *call) bool { return c.last.open || c.undoes != "" }) {
		r.cut() // it had stopped its work
	}
	switch {
	case r.held:
		r.reach("held run migrated")
	case undoing:
		r.reach("migration while undoing")
	}
	s := to.state(to.nameOf(r.state.name))
	if s.name != r.state.name {
		r.reach("state renamed")
		r.keyed = r.state.name
	}
	for old, name := range to.renamed {
		r.visits[name] = r.visits[old]
	}
	if undoing {
		r.moveSteps(to, true)
		r.chart, r.state, r.migrated, r.moved = to, s, true, true
		return
	}
	if s.kind == forEach && r.firstItems != nil { // it keeps the items that it has listed
		s = s.over(r.state.items)
		s.need = r.state.need
	} else if s.listed {
		s = s.over(r.items)
	}
	if old := r.state; (old.kind == parallel || old.kind == forEach) && old.need > 0 && r.successes() >= old.need {
		r.cut() // what the join stopped is undone as the old chart says
	} else if slices.ContainsFunc(r.calls, func(c *call) bool { return c.index >= 0 && c.callee != s.callee(c.index) }) {
		r.reach("migration that remakes calls")
		r.cut()
	}
	r.moveSteps(to, false)
	r.chart, r.state, r.migrated, r.moved, r.halted = to, s, true, true, nil
	if r.forkWaits { // it enters its state only when it has its place
		r.takeBackEntering()
		r.onEnter()
	}
	r.outUnsure, r.outdated = r.outUnsure || s.into, r.outdated && s.listed
	r.relistAfterHooks()
	r.calls = slices.DeleteFunc(r.calls, func(c *call) bool {
		caller := cmp.Or(c.neededBy, c)
		return caller.index < 0 && !s.summons(caller.callee)
	})
}
