package sim

import (
	"slices"
	"time"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/internal/lease"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// stored is a run's key in the bucket.
type stored struct {
	id     string
	packed []byte
	head   kvcontext.Head
}

type valueKey struct{ root, id string }

// letter is something for one run to deal with.
type letter struct {
	run     string
	message reducer.Message
	gate    func(*schemas.Record) error // may refuse in the reducer's place
	done    func(record *schemas.Record, refusal error)
	// first begins a revision. Resend carries out all effects again, and confirm the unconfirmed summons.
	first, resend, confirm bool
}

// leader is one term. All of it is lost in a crash.
type leader struct {
	*mesh
	began  schemas.Time
	actors map[string]*actor
	leases lease.Table
	posted int      // of the inbox's messages
	held   []letter // ticks that wait for the inbox
}

type actor struct {
	mail      []letter
	record    *schemas.Record // nil until it is read, and after an eviction
	done      reducer.Progress
	confirmed int
	doubting  bool // a confirmation is on its way
	timer     int  // counts the timers that have been set; only the last is live
}

func (m *mesh) crash() {
	m.leader = nil
	m.after(m.within(6*time.Second), m.takeOver)
}

// takeOver begins a term from nothing but what is durable.
func (m *mesh) takeOver() {
	l := &leader{mesh: m, began: m.clock(), actors: map[string]*actor{}, posted: m.trimmed}
	m.leader = l
	m.logf("a leader begins")
	for _, run := range m.order {
		// The watch brings a child only if its revision is recent.
		if l.setTimer(run); run.head.Busy() || run.head.Flags&kvcontext.HasParent != 0 && m.chance(30) {
			l.later(m.within(50*time.Millisecond), func() { l.post(letter{run: run.id, message: reducer.Tick{}, resend: true}) })
		}
	}
	l.followInbox()
}

// later does something if the term lasts until then.
func (l *leader) later(d time.Duration, do func()) {
	l.after(d, func() {
		if l.leader == l {
			do()
		}
	})
}

func (l *leader) actor(id string) *actor {
	if l.actors[id] == nil {
		l.actors[id] = &actor{}
	}
	return l.actors[id]
}

func (l *leader) post(item letter) {
	a := l.actor(item.run)
	if a.mail = append(a.mail, item); len(a.mail) == 1 {
		l.serveSoon(a)
	}
}

func (l *leader) serveSoon(a *actor) {
	l.later(l.within(pick(l.dice, time.Millisecond, 100*time.Millisecond)), func() {
		n := len(a.mail)
		if l.runs[a.mail[0].run] == nil {
			n = 1
		} else if next := slices.IndexFunc(a.mail[1:], func(item letter) bool { return item.first }); next >= 0 {
			n = next + 1
		}
		letters := a.mail[:n]
		if a.mail = a.mail[n:]; len(a.mail) > 0 {
			l.serveSoon(a)
		}
		l.serve(a, letters)
	})
}

func (m *mesh) unpack(packed []byte) *schemas.Record {
	record := new(schemas.Record)
	sound(schemas.Unpack(packed, record))
	return record
}

func (m *mesh) loader(root string) schemas.Loader {
	return func(id string, _ int) ([]byte, error) { // no value here has a second part
		data, found := m.values[valueKey{root, id}]
		must(found, intact, "run %s reads a value that is not stored under it", root)
		m.tally["value read by reference"]++
		return data, nil
	}
}

func (m *mesh) env(machine string, catalog uint64, root string) reducer.Env {
	set := m.program[catalog].set
	return reducer.Env{Machine: set.Callee(machine).Machine, Lookup: set.Callee, Load: m.loader(root), Lease: leaseLength}
}

// serve makes one revision of some letters: fold, commit, dispatch, reply. A crash may come between any two.
func (l *leader) serve(a *actor, letters []letter) {
	id, refusals := letters[0].run, make([]error, len(letters))
	if run := l.runs[id]; run != nil && (a.record == nil || l.chance(3)) {
		a.record = l.unpack(run.packed)
		a.done, a.confirmed = reducer.ProgressOf(a.record), 0
	}
	record := a.record
	if record == nil {
		if record, a.done = reducer.Seed(id, letters[0].message), (reducer.Progress{Status: schemas.StatusRunning}); record == nil {
			refusals[0] = reducer.ErrNoRun
			l.reply(nil, letters, refusals)
			return
		}
	}
	env, catalog := l.env(record.Machine, record.Catalog, record.Root()), record.Catalog
	revision := reducer.Open(env, record)
	for i, item := range letters {
		if item.gate != nil && a.record != nil {
			refusals[i] = item.gate(record)
		}
		if refusals[i] == nil {
			refusals[i] = revision.Apply(l.clock(), item.message)
		}
	}
	changes, err := revision.Close()
	sound(err)
	if record.Catalog != catalog {
		env = l.env(record.Machine, record.Catalog, record.Root())
	}
	l.logRevision(letters, refusals, changes)
	if changes.Record != nil {
		if l.fault(l.storm.leader/4, "leader crashed before a commit") {
			l.crash()
			return
		}
		a.record = record
		l.commit(env, record, changes)
		l.ledger.audit(record, changes, letters, refusals)
		l.react(record, changes.Events)
		l.weather()
	}
	if a.record != nil {
		l.dispatch(a, env, letters, changes.Events)
	}
	l.reply(a.record, letters, refusals)
}

func (l *leader) reply(record *schemas.Record, letters []letter, refusals []error) {
	for i, item := range letters {
		if item.done != nil && l.leader == l {
			item.done(record, refusals[i])
		}
	}
}

func (l *leader) commit(env reducer.Env, record *schemas.Record, changes reducer.Changes) {
	for id, data := range changes.Values {
		l.values[valueKey{record.Root(), id}] = data
	}
	run := l.runs[record.ID]
	if run == nil {
		run = &stored{id: record.ID}
		l.runs[run.id], l.order = run, append(l.order, run)
	}
	run.packed, run.head = changes.Record, kvcontext.HeadOf(record, reducer.Due(env, record))
	l.setTimer(run)
}

func (l *leader) dispatch(a *actor, env reducer.Env, letters []letter, events []schemas.Event) {
	id, from, confirming := a.record.ID, a.done, false
	for _, item := range letters {
		if item.resend {
			from, confirming = reducer.Progress{}, true
		} else if item.confirm {
			from.Attempts, confirming = min(from.Attempts, a.confirmed), true
		}
	}
	effects := reducer.EffectsOf(env, a.record, from, events)
	var steps []func()
	for _, s := range effects.Summons {
		l.ledger.checkSummon(s.Summon)
		s.Resent = s.N <= a.done.Attempts
		steps = append(steps, func() { l.enqueue(s.Summon) })
	}
	for _, stop := range effects.Stops {
		steps = append(steps, func() { l.withdraw(id, stop.Call) })
	}
	for _, p := range effects.Posts {
		steps = append(steps, func() { l.forward(p) })
	}
	for _, step := range steps {
		switch {
		case l.fault(l.storm.leader/2, "leader crashed between commit and dispatch"):
			l.crash()
			return
		case l.fault(l.storm.leader/3, "leader froze, and dispatched after its term"):
			l.after(5*time.Second+l.within(20*time.Second), step)
			l.crash()
			return
		}
		step()
	}
	if confirming {
		a.confirmed = a.done.Attempts
	}
	a.done = reducer.ProgressOf(a.record)
	unconfirmed := func(c schemas.Call) bool { return c.N > a.confirmed && !c.Child }
	if !a.doubting && slices.ContainsFunc(a.record.Calls, unconfirmed) {
		a.doubting = true
		l.later(2*time.Second+l.within(time.Second), func() {
			if a.doubting = false; slices.ContainsFunc(a.record.Calls, unconfirmed) {
				l.post(letter{run: id, message: reducer.Tick{}, confirm: true})
			}
		})
	}
}

// forward hands a message to a parent or a child. It is lost only with a term, though it may outlast one.
func (m *mesh) forward(p reducer.Post) {
	sender := m.leader
	m.carry(func() {
		if m.leader == nil || m.leader != sender && m.fault(70, "post lost with its leader") {
			return
		}
		m.leader.post(letter{run: p.Run, message: p.Message, done: func(child *schemas.Record, refusal error) {
			if receipt, ok := reducer.Receipt(p, child, refusal); ok {
				m.forward(receipt)
			}
		}})
	})
}

// setTimer wakes a run at its deadline, after the answers that were stamped by then.
func (l *leader) setTimer(run *stored) {
	a := l.actor(run.id)
	if a.timer++; run.head.Due == 0 {
		return
	}
	timer := a.timer
	l.later(run.head.Due.Sub(l.clock())+l.within(20*time.Millisecond), func() {
		if a.timer != timer {
			return
		}
		if tick := (letter{run: run.id, message: reducer.Tick{Until: l.clock()}}); l.posted < len(l.inbox) {
			l.tally["timer held for the inbox"]++
			l.held = append(l.held, tick)
		} else {
			l.post(tick)
		}
	})
}
