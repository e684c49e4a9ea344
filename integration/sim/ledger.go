package sim

import (
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/schemas"
)

// The promises.
const (
	once     = "each call and answer takes effect once"
	declared = "only declared edges are taken"
	owners   = "only a field's owner writes it"
	ends     = "every run ends or waits for something real"
	reverse  = "compensations run in reverse, for what succeeded or is unknown"
	family   = "no child outlives its parent"
	noRedo   = "a retry redoes no finished call"
	onTime   = "an answer stamped before a deadline beats it"
	sameKey  = "a call keeps its input and its key, which no other has"
	slow     = "a slow worker keeps its call"
	budgets  = "spending is counted once, and a budget ends the run"
	intact   = "a record is whole and at rest"
)

func must(holds bool, promise, format string, args ...any) {
	if !holds {
		panic(violation{promise, fmt.Sprintf(format, args...), format})
	}
}

func sound(err error) {
	if err != nil {
		panic(violation{intact, err.Error(), "an error"})
	}
}

// ledger keeps its own account of every run, from what was sent and from the events that were
// committed, and holds each record to it.
type ledger struct {
	mesh     *mesh
	accounts map[string]*account
	keys     map[string]string // the call that has each key, and the key of each call

	clockMoved, clockWentBack bool
}

// account is one run.
type account struct {
	id string
	position
	parent   *account
	name     string // is the same for all children that are attempts at one call
	children []*account
	seq      int
	ended    bool
	doomed   bool           // an operator has sent a cancel
	outcome  *schemas.Event // its last ending
	spent    int64          // by its workers, and those of its descendants
	counted  int64          // of that, in its record

	attempts map[string]*attempt // by token
	calls    []*call             // that are open
	halted   map[int]*account    // the children that the visit's calls had when they failed or were cut off
	saga     []step
	clock    int // orders the saga
	undone   int
	stuck    []string // states whose compensation failed

	answers []*answer
	parks   []park
}

// park is the first revision of a visit, from which a fork may begin.
type park struct {
	packed []byte
	position
}

type answer struct {
	field, text, request string
	visit                int
	stamp                schemas.Time
	landed               bool
}

func (a *account) root() *account {
	for a.parent != nil {
		a = a.parent
	}
	return a
}

func (l *ledger) reach(feature string) { l.mesh.tally[feature]++ }

func (l *ledger) expectFork(id string, from park) {
	l.accounts[id] = &account{id: id, name: id, position: from.clone()}
}

// revision is a commit, and the letters that it was made of.
type revision struct {
	*ledger
	*account
	record   *schemas.Record
	letters  []letter
	refusals []error
}

func (l *ledger) audit(record *schemas.Record, changes reducer.Changes, letters []letter, refusals []error) {
	l.reach("commits")
	if len(letters) > 1 {
		l.reach("letters folded")
	}
	must(slices.ContainsFunc(letters, func(item letter) bool { return !item.resend && !item.confirm }), intact, "a bare tick moved the run")
	r := revision{l, l.open(record), record, letters, refusals}
	for i := range changes.Events {
		e := &changes.Events[i]
		r.seq++
		must(e.Seq == r.seq, intact, "an event is out of sequence")
		must(!r.ended || e.Type == schemas.EventRepaired, once, "a run moves after its end")
		r.follow(e)
	}
	for _, c := range r.calls {
		c.last.left = true
	}
	must(record.State == r.stateName() && record.Path.Count == r.number, declared, "the record is not where its events have led")
	must(record.Status.Ended() == r.ended, intact, "the record's status does not match its events")
	must(r.ended || r.parent == nil || !r.parent.ended, family, "a child is at work after its parent's end")
	r.checkFields()
	r.allowRecount()
	r.counted = record.Usage.Tokens()
	must(r.counted <= r.spent, budgets, "the record counts %d tokens, and %d were spent", r.counted, r.spent)
	must(record.Ending != "" || !r.overBudget(), budgets, "the run goes on beyond its budget")
	if l.mesh.storm.operator > 0 && record.Ending == "" && (len(r.parks) == 0 || r.parks[len(r.parks)-1].number != r.number) {
		r.parks = append(r.parks, park{changes.Record, r.clone()})
	}
}

func (l *ledger) open(record *schemas.Record) *account {
	a := l.accounts[record.ID]
	if a == nil {
		a = &account{id: record.ID, name: record.ID}
		a.chart, l.accounts[a.id] = l.mesh.program[record.Catalog].charts[record.Machine], a
	}
	if record.Parent != nil && a.parent == nil {
		a.parent = l.accounts[record.Parent.Run]
		t := a.parent.attempts[record.Parent.Token]
		must(t != nil && t.child == a.id && t.call.callee == record.Machine, family, "a child starts that nobody called")
		a.name, a.parent.children = t.call.name, append(a.parent.children, a)
		if l.reach("child"); a.parent.parent != nil {
			l.reach("grandchild")
		}
	}
	return a
}

func (a *account) overBudget() bool { return a.chart.budget > 0 && a.counted > a.chart.budget }

func (l *ledger) spend(run string, tokens int64) {
	for a := l.accounts[run]; a != nil; a = a.parent {
		a.spent += tokens
	}
}

// allowRecount is the one exception to counting once. A record knows the total of a call's present holder
// only, so a former holder whose old claim arrives again has its total counted again.
func (r revision) allowRecount() {
	for i, item := range r.letters {
		if w, isWrite := item.message.(reducer.Write); isWrite && w.Op == schemas.OpClaim && r.refusals[i] == nil {
			for _, j := range r.attempts[w.Token].jobs {
				if j.holder == w.Holder {
					r.spend(r.id, j.usage.Tokens())
				}
			}
		}
	}
}

func (r revision) follow(e *schemas.Event) {
	switch e.Type {
	case schemas.EventEntered:
		r.cut()
		r.enter(e)
	case schemas.EventDelegate:
		r.delegate(e)
	case schemas.EventWritten, schemas.EventDecided, schemas.EventRefused:
		if e.Call != "" {
			r.returned(e)
		} else if e.By != "" {
			r.answered(e)
		}
	case schemas.EventRetrying, schemas.EventErrored:
		if r.reach(errorNames[e.Error.Kind]); e.Agent != "" {
			r.attemptFailed(e)
		} else {
			r.cut()
			r.raised = e.Error.Kind
		}
	case schemas.EventStopped:
		r.stopped(e)
	case schemas.EventWaiting:
		if slices.Contains(e.Fields, "ok") && r.asked == 0 {
			r.asked = e.Time
		}
	case "left":
		r.exits++
	case schemas.EventRepaired:
		r.repaired(e)
	case schemas.EventCompensating:
		r.cut()
	case schemas.EventCompleted, schemas.EventFailed, schemas.EventCancelled:
		r.end(e)
	}
}

var errorNames = func() map[schemas.Kind]string {
	names := map[schemas.Kind]string{}
	for _, kind := range schemas.Kinds() {
		names[kind] = "error " + string(kind)
	}
	return names
}()

func (r revision) answered(e *schemas.Event) {
	request, _, _ := strings.Cut(e.Request, ".")
	i := slices.IndexFunc(r.answers, func(a *answer) bool { return a.request == request })
	must(i >= 0 && !r.answers[i].landed, once, "an answer lands twice")
	a := r.answers[i]
	a.landed = true
	must(a.visit == 0 || a.visit == r.number, owners, "an answer lands in another visit than it names")
	if a.field == "pings" && r.chart.hears() {
		r.reach("event taken")
	} else {
		r.reach("person's answer taken")
		must(r.state.asks("user", a.field), owners, "a person writes %s, which the state does not ask for", a.field)
		must(!r.wasAnswered && a.stamp >= r.entered, owners, "an answer lands that is not the visit's first, or is older than the visit")
		r.wasAnswered = true
	}
	r.write(a.field, a.text)
	r.decided = ""
}

func (r revision) repaired(e *schemas.Event) {
	r.asked, r.decided = 0, ""
	if e.Reason == "migrated" {
		r.migrate()
		return
	}
	if r.seq > 2 || !strings.HasPrefix(e.Reason, "forked") {
		must(r.ended && r.outcome.Type != schemas.EventCompleted, noRedo, "a run is retried that is at work, or has completed")
		must(r.parent != nil || r.outcome.Type == schemas.EventFailed, noRedo, "a run is retried that has not failed")
		must(r.undone == 0, reverse, "a run goes on from steps that it has undone")
		r.reach(map[bool]string{true: "retry", false: "child resumed"}[r.parent == nil])
		r.resumed = r.resumed || r.outcome.Error != nil && r.outcome.Error.Kind == schemas.KindVisitLimit
	} else {
		r.reach("fork")
		r.trail, r.visit = slices.Clip(r.trail[:r.trailBefore]), visit{entered: e.Time}
		r.onEnter()
	}
	if len(r.finished) > 0 {
		r.reach("repair with finished calls")
	}
	r.ended, r.raised = false, ""
	if slices.Contains(e.Fields, "x") {
		r.x, r.remapped = true, true
	}
	r.finishEntering()
}

func (r revision) migrate() {
	r.reach("migration")
	to := r.mesh.program[1].charts[r.chart.name]
	s := to.state(r.state.name)
	if s.kind == forEach && (len(r.finished) > 0 || slices.ContainsFunc(r.calls, func(c *call) bool { return c.index >= 0 })) {
		begun := *s // it keeps the items that it has listed
		begun.total, begun.need = r.state.total, r.state.need
		s = &begun
	}
	if old := r.state; (old.kind == parallel || old.kind == forEach) && old.need > 0 && r.successes() >= old.need {
		r.cut() // what the join stopped is undone as the old chart says
	} else if slices.ContainsFunc(r.calls, func(c *call) bool { return c.index >= 0 && c.callee != s.callee(c.index) }) {
		r.reach("migration that remakes calls")
		r.cut()
	}
	r.chart, r.state, r.migrated, r.halted = to, s, true, nil
	r.outDoubted = r.outDoubted || s.into
	r.calls = slices.DeleteFunc(r.calls, func(c *call) bool { return c.index < 0 && !s.summons(c.callee) })
}

func (r revision) end(e *schemas.Event) {
	r.cut()
	r.ended, r.outcome = true, e
	if r.reach(string(e.Type)); e.Error != nil {
		r.reach(errorNames[e.Error.Kind])
	}
	must(!slices.ContainsFunc(r.children, atWork), family, "a run ends before its child")
	if e.Type == schemas.EventCompleted {
		must(r.state.kind == terminal && !r.state.fails && !r.entering, declared, "a run completes in %s", r.state.name)
		must(r.undone == 0, reverse, "a run completes with steps undone")
		return
	}
	if e.Type == schemas.EventCancelled && r.parent != nil && !r.doomed {
		wanted := func(c *call) bool { return c.last.open && c.last.child == r.id }
		must(!slices.ContainsFunc(r.parent.calls, wanted), once, "a child is cancelled that its parent still wants")
	}
	r.checkUnwound(e)
}

func atWork(a *account) bool { return !a.ended }

// checkQuiet looks at a mesh in which no message is on its way, no worker is busy and no timer is set.
func (l *ledger) checkQuiet() {
	must(l.mesh.leader != nil && len(l.mesh.order) > 0, ends, "the run was never started")
	for _, run := range l.mesh.order {
		a := l.accounts[run.id]
		if a.ended {
			continue
		}
		l.reach("run left waiting")
		waits := false
		for _, c := range a.calls {
			if child := l.accounts[c.last.child]; c.last.open {
				must(child != nil && !child.ended, ends, "%s waits for %s, which nobody works on", short(a.id), c.callee)
				waits = true
			}
		}
		// A run that is ending waits only for a compensation that is a machine, perhaps a child's.
		if l.mesh.unpack(run.packed).Ending != "" {
			must(slices.ContainsFunc(a.children, atWork), ends, "%s does not finish ending", short(a.id))
			continue
		}
		must(a.chart.timeout == 0, ends, "%s has outlived its policy.timeout", short(a.id))
		must(waits || a.expectsAnswer() || slices.ContainsFunc(a.children, atWork), ends, "%s waits in %s for nothing", short(a.id), a.state.name)
		timed := func(e edge) bool { return e.after > 0 }
		must(a.raised != "" || !slices.ContainsFunc(a.state.edges, timed), ends, "%s has missed a timed edge of %s", short(a.id), a.state.name)
	}
}

// checkOver looks at a quiet mesh whose roots have all been cancelled.
func (l *ledger) checkOver() {
	for _, run := range l.mesh.order {
		a := l.accounts[run.id]
		must(a.ended || l.undoing(a.root()), ends, "%s does not end when it is cancelled", short(a.id))
	}
}

// undoing reports whether a tree waits for a machine that compensates, which no cancel cuts short.
func (l *ledger) undoing(a *account) bool {
	return slices.ContainsFunc(a.calls, func(c *call) bool { return c.undoes != "" && c.last.child != "" }) ||
		slices.ContainsFunc(a.children, func(child *account) bool { return !child.ended && l.undoing(child) })
}
