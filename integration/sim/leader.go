package sim

import (
	"time"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
)

// kept is a run's key in the bucket.
type kept struct {
	id     string
	packed []byte
	head   stored.Head
}

type valueKey struct{ root, id string }

// letter is something for one run to deal with.
type letter struct {
	run     string
	message reducer.Message
	done    func(engine.Verdict)
	// in, if set, stands for the message.
	in *engine.Input
	// Resend carries out all effects again, and confirm the unconfirmed summons.
	resend, confirm bool
}

// leader is one term. All of it is lost in a crash.
type leader struct {
	*mesh
	began  schemas.Time
	actors map[string]*actor
	engine engine.Engine
	posted int      // of the inbox's messages
	held   []letter // ticks that wait for the inbox
}

type actor struct {
	mail     []letter
	run      engine.Run
	doubting bool // a confirmation is on its way
	timer    int  // counts the timers that have been set; only the last is live
}

func (m *mesh) crash() {
	m.leader = nil
	m.after(m.within(6*time.Second), m.takeOver)
}

// takeOver begins a term from nothing but what is durable.
func (m *mesh) takeOver() {
	l := &leader{mesh: m, began: m.clock(), actors: map[string]*actor{}, posted: m.trimmed}
	m.leader, l.engine = l, engine.Engine{Env: m.env(), Leases: engine.NewLeases(leaseLength, l.began), Record: func(string) (*schemas.Record, error) {
		return nil, nil // answers go to the run that they name
	}}
	m.logf("a leader begins")
	for _, run := range m.order {
		// The watch brings a child only if its revision is recent.
		if l.setTimer(run); run.head.Busy() || run.head.Flags&stored.HasParent != 0 && m.chance(30) {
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
		n := 1
		if a.run.Record != nil {
			n = a.run.Take(len(a.mail), func(i int) engine.Input { return a.mail[i].input() })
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

func (m *mesh) env() reducer.Env {
	return reducer.Env{
		Lookup: func(name string, catalog uint64) (*machine.Callee, error) {
			return m.program[catalog].set.Callee(name), nil
		},
		Values: func(record *schemas.Record) schemas.Loader { return m.loader(record.Root()) },
		Lease:  leaseLength,
	}
}

func (item letter) input() engine.Input {
	in := engine.Input{Message: item.message}
	switch {
	case item.in != nil:
		return *item.in
	case item.resend:
		in.Repeat = engine.RepeatAll
	case item.confirm:
		in.Repeat = engine.RepeatUnconfirmed
	}
	return in
}

// serve takes one step: commit, carry out, reply. A crash may come between any two.
func (l *leader) serve(a *actor, letters []letter) {
	id := letters[0].run
	if run := l.runs[id]; run == nil {
		a.run = engine.Run{ID: id}
	} else if a.run.Record == nil || l.chance(3) {
		a.run = engine.Loaded(id, l.unpack(run.packed), run.packed)
	}
	var inputs []engine.Input
	for _, item := range letters {
		inputs = append(inputs, item.input())
	}
	l.engine.Leases.Sweep(l.monotonic())
	ready, err := l.engine.Step(&a.run, engine.Moment{Now: l.clock(), Host: l.monotonic()}, inputs)
	sound(err)
	changes, refusals := reducer.Changes{Record: ready.Packed, Values: ready.Values, Events: ready.Events}, make([]error, len(letters))
	for i, verdict := range ready.Verdicts {
		refusals[i] = verdict.Reason
	}
	l.logRevision(letters, refusals, changes)
	if ready.Packed != nil {
		if l.fault(l.storm.leader/4, "leader crashed before a commit") {
			l.crash()
			return
		}
		l.commit(ready)
		l.ledger.audit(ready.Record, changes, letters, refusals)
		l.react(ready.Record, ready.Events)
		l.weather()
	}
	l.dispatch(a, ready)
	for i, item := range letters {
		if item.done != nil && l.leader == l {
			item.done(ready.Verdicts[i])
		}
	}
}

func (l *leader) commit(ready *engine.Ready) {
	record := ready.Record
	for id, data := range ready.Values {
		l.values[valueKey{record.Root(), id}] = data
	}
	run := l.runs[record.ID]
	if run == nil {
		run = &kept{id: record.ID}
		l.runs[run.id], l.order = run, append(l.order, run)
	}
	run.packed, run.head = ready.Packed, ready.Head
	l.setTimer(run)
}

func (l *leader) dispatch(a *actor, ready *engine.Ready) {
	id := a.run.ID
	var steps []func()
	for _, s := range ready.Summons {
		l.ledger.checkSummon(s.Summon)
		steps = append(steps, func() { l.enqueue(s.Summon) })
	}
	for _, stop := range ready.Stops {
		steps = append(steps, func() { l.withdraw(id, stop.Call) })
	}
	for _, p := range ready.Posts {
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
	a.run.Advance(ready, true)
	if !a.doubting && a.run.Unconfirmed() {
		a.doubting = true
		l.later(2*time.Second+l.within(time.Second), func() {
			a.doubting = false
			if a.run.Unconfirmed() {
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
		m.leader.post(letter{run: p.Run, message: p.Message})
	})
}

// setTimer wakes a run at its deadline, after the answers that were stamped by then.
func (l *leader) setTimer(run *kept) {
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
