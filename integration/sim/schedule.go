package sim

import (
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

const (
	ns = subjects.Default
	// patience is how long the mesh may owe something and do nothing, once faults have stopped. After
	// longest, it is taken to be going round in circles.
	patience = 45 * time.Second
	longest  = 20 * time.Minute
	// perProgram seeds in a row share their machines.
	perProgram = 5
)

// tally counts how often each fault and feature was reached.
type tally map[string]int

// mesh is one schedule. Other goroutines than its own may use only post, and what never changes.
type mesh struct {
	dice
	program *program
	lease   time.Duration
	latency time.Duration
	net     *inmemory.Network
	client  *inmemory.Conn
	began   time.Time

	storm  storm
	ledger ledger
	on     hooks
	tally  tally
	trace  *trace

	// folder is for coordinators' indexes. With none, each builds its own anew.
	folder       string
	leader       *inmemory.Conn // the last to have written the seat
	coordinators map[*inmemory.Conn]*process
	workers      map[*inmemory.Conn]*worker
	serial       int
	meddled      int
	revised      bool // the second definitions have been applied
	closing      bool // all has settled once, and the last checks are to come
	errands      int  // that have yet to happen, or to end
	// moved is when the mesh last did any work.
	moved time.Time

	stop       func()
	processes  sync.WaitGroup
	mu         sync.Mutex
	posted     []posting
	wake, over chan struct{}
}

// posting is a function to call or, without one, a note.
type posting struct {
	do   func()
	note inmemory.Note
}

// violation is a broken promise.
type violation struct {
	promise, detail string
	check           string // is the same wherever one check fails
}

func (v violation) Error() string { return v.promise + ": " + v.detail }

// catch returns the promise that f breaks, if it does.
func catch(f func()) (broken *violation) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			broken = &cause
		default:
			broken = &violation{promise: "nothing panics", detail: fmt.Sprintf("%v\n%s", cause, debug.Stack())}
		}
	}()
	f()
	return nil
}

// play runs one schedule to its end, or to the first promise that it breaks. It is called in a bubble of
// package synctest, and leaves no goroutine behind.
func play(p *program, seed uint64, reached tally, newFolder func() string) (*trace, *violation) {
	m := newMesh(p, seed, reached, &trace{began: time.Now(), roots: map[string]string{}})
	defer m.stop()
	if m.chance(10) {
		m.folder = newFolder()
	}
	return m.trace, catch(func() {
		m.storm = m.brew()
		m.logf("", "lease %s, latency %s, storm %+v", m.lease, m.latency, m.storm)
		m.found(p.catalogs[0].set.Sources)
		for _, f := range features() {
			f.begin(m)
		}
		m.settle()
		for m.closing = true; m.cancelAll(); { // others may begin meanwhile
			m.settle()
		}
		m.ledger.checkOver()
		for _, do := range m.on.over {
			do()
			m.finishErrands()
		}
	})
}

func newMesh(p *program, seed uint64, reached tally, t *trace) *mesh {
	m := &mesh{
		dice: newDice(seed, 1), program: p, tally: reached, trace: t, began: time.Now(), wake: make(chan struct{}, 1), over: make(chan struct{}),
		coordinators: map[*inmemory.Conn]*process{}, workers: map[*inmemory.Conn]*worker{},
	}
	m.ledger = newLedger(m)
	m.lease, m.latency = pick(m.dice, 4*time.Second, 4*time.Second, 10*time.Second), pick(m.dice, time.Millisecond, time.Millisecond, 10*time.Millisecond)
	m.net = inmemory.New(inmemory.Config{Seed: seed, Latency: m.latency, Observe: m.observe})
	m.client = m.net.Connect("client")
	m.stop = sync.OnceFunc(m.stopAll)
	return m
}

func (m *mesh) stopAll() {
	close(m.over)
	m.net.Close()
	for _, p := range m.coordinators {
		p.stop()
	}
	m.processes.Wait()
}

// observe passes over pulls, acks and hellos, which are most of the traffic and concern no check.
func (m *mesh) observe(n inmemory.Note) {
	if n.Kind == inmemory.Struck || len(n.Data) > 0 && !strings.HasPrefix(n.Subject, "$JS.") && kindOf(n.Subject) != "worker" {
		m.enqueue(posting{note: n})
	}
}

// post has the schedule's goroutine do something, before any time passes.
func (m *mesh) post(do func()) { m.enqueue(posting{do: do}) }

func (m *mesh) enqueue(p posting) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.posted = append(m.posted, p)
	task.Signal(m.wake)
}

// after does something later. The schedule lasts until then.
func (m *mesh) after(d time.Duration, do func()) {
	m.errands++
	time.AfterFunc(d, func() {
		m.post(func() {
			m.errands--
			do()
		})
	})
}

// goes runs something that waits, and then what that returns in the schedule's goroutine. The schedule lasts until then.
func (m *mesh) goes(wait func() (then func())) {
	m.errands++
	m.processes.Go(func() {
		then := wait()
		m.post(func() {
			m.errands--
			then()
		})
	})
}

// pass lets some time go by.
func (m *mesh) pass(d time.Duration) {
	var taken []posting
	for end := time.After(d); ; {
		select {
		case <-m.wake:
		case <-end:
			return
		}
		m.mu.Lock()
		taken, m.posted = m.posted, taken[:0]
		m.mu.Unlock()
		for i := range taken {
			m.trace.about = ""
			if p := &taken[i]; p.do != nil {
				p.do()
			} else {
				for _, hear := range m.on.note {
					hear(&p.note)
				}
			}
		}
	}
}

// settle goes on until nothing more will happen. Faults stop on the way.
func (m *mesh) settle() {
	for m.moved = time.Now(); ; {
		m.pass(499 * time.Millisecond)
		must(time.Since(m.began) < longest, ends, "the mesh is still busy long after the last fault")
		idle := time.Since(m.moved)
		if m.errands > 0 && idle < patience {
			continue
		}
		debt := catch(m.checkOwed)
		switch calm := m.calmed(); {
		case !calm && debt == nil:
			m.calm()
		case !calm:
		case debt != nil && idle >= patience:
			panic(*debt)
		case debt != nil && debt.promise == punctual && idle > time.Second:
			m.skipToDeadline()
		case debt == nil && m.errands == 0 && m.net.Late() == 0:
			return
		}
	}
}

// await lets time pass until a check holds, which it must before long.
func (m *mesh) await(check func()) {
	for began := time.Now(); ; m.pass(99 * time.Millisecond) {
		debt := catch(check)
		if debt == nil {
			return
		}
		if time.Since(began) > 3*patience {
			panic(*debt)
		}
	}
}

func (m *mesh) finishErrands() {
	m.await(func() { must(m.errands == 0, ends, "a request has no reply long after the last fault") })
}

func (m *mesh) checkOwed() {
	m.ledger.checkQuiet()
	m.trace.about = ""
	for _, check := range m.on.owed {
		check()
	}
	m.ledger.checkTimers()
}

// skipToDeadline spares a mesh that only waits for timers the time until the next.
func (m *mesh) skipToDeadline() {
	if wait := m.ledger.nextDeadline().Sub(m.net.Now()); wait > 2*time.Second {
		m.logf("", "all is quiet: the clock skips %s", wait)
		m.moveClock(wait)
	}
}

func (m *mesh) moveClock(d time.Duration) {
	m.ledger.clockMoved, m.ledger.clockWentBack = true, m.ledger.clockWentBack || d < 0
	m.net.MoveClock(d)
	m.moved = time.Now()
}

func (m *mesh) clock() schemas.Time { return m.net.Now() }

// name returns one that nothing else in the schedule has.
func (m *mesh) name(prefix string) string {
	m.serial++
	return fmt.Sprint(prefix, m.serial)
}

func (m *mesh) reach(feature string) { m.tally[feature]++ }

// fault reports whether a fault strikes, and counts it. Its chance is in thousandths.
func (m *mesh) fault(permille int, name string) bool {
	if permille == 0 || m.IntN(1000) >= permille {
		return false
	}
	m.reach(name)
	m.logf("", "FAULT: %s", name)
	return true
}
