package sim

import (
	"container/heap"
	"fmt"
	"runtime/debug"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/schemas"
)

const (
	leaseLength = 10 * time.Second
	// stormSteps is how long faults go on. After maxSteps, the mesh is taken to be going round in circles.
	stormSteps = 300
	maxSteps   = 50_000
	// perProgram seeds in a row share their machines, which take far longer to compile than to run.
	perProgram = 500
)

var epoch = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

// tally counts how often each fault and feature was reached.
type tally map[string]int

// mesh is one schedule: what is durable, who is at work on it, and what is yet to happen.
type mesh struct {
	dice
	program *program
	tally   tally
	trace   *strings.Builder // nil unless the schedule is being shown

	agenda agenda
	serial int
	now    time.Duration // as monotonic clocks see it
	offset time.Duration // of the clock that stamps messages and records
	storm  storm

	runs    map[string]*kept
	order   []*kept
	values  map[valueKey][]byte
	inbox   []letter
	trimmed int
	queue   []*queued
	jobs    []*job
	leader  *leader // nil while nobody leads
	ledger  ledger
	errands int // of operators, so far
}

// storm is the percent chance of each kind of trouble. Each schedule leaves some kinds out, so that
// the others get far.
type storm struct{ drop, delay, repeat, leader, worker, failure, stray, operator, clock, queue int }

// violation is a broken promise.
type violation struct {
	promise, detail string
	check           string // is the same wherever one check fails
}

func (v violation) Error() string { return v.promise + ": " + v.detail }

// play runs one schedule, and returns the first promise that it breaks.
func play(p *program, seed uint64, reached tally, trace *strings.Builder) (err error) {
	m := &mesh{dice: newDice(seed, 1), program: p, tally: reached, trace: trace, runs: map[string]*kept{}, values: map[valueKey][]byte{}}
	m.ledger = ledger{mesh: m, accounts: map[string]*account{}, keys: map[string]string{}}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			err = cause
		default:
			err = violation{promise: "nothing panics", detail: fmt.Sprintf("%v\n%s", cause, debug.Stack())}
		}
	}()
	some := func(percent int) int { return pick(m.dice, 0, percent/2, percent) }
	m.storm = storm{
		drop: some(12), delay: some(16), repeat: some(16), leader: some(12), worker: some(30), failure: some(40),
		stray: some(16), operator: some(16), clock: some(6), queue: some(6),
	}
	m.takeOver()
	m.submit(letter{run: "root", message: reducer.Start{Machine: machines[0], Input: schemas.Value{Inline: "go"}}})
	m.settle()
	m.ledger.checkQuiet()

	for _, run := range m.order {
		if a := m.ledger.accounts[run.id]; a.parent == nil && !a.ended {
			m.logf("all is quiet: an operator cancels %s", run.id)
			m.leader.post(letter{run: run.id, message: reducer.Cancel{}})
		}
	}
	m.settle()
	m.ledger.checkOver()
	return nil
}

// settle goes on until nothing more will happen. Faults stop on the way.
func (m *mesh) settle() {
	for steps := 0; len(m.agenda) > 0; steps++ {
		if steps == stormSteps {
			m.storm = storm{}
		}
		must(steps < maxSteps, ends, "the mesh is still busy long after the last fault")
		next := heap.Pop(&m.agenda).(*happening)
		m.now = next.at
		next.do()
	}
	m.storm = storm{}
}

type happening struct {
	at     time.Duration
	serial int
	do     func()
}

type agenda []*happening

func (a agenda) Len() int      { return len(a) }
func (a agenda) Swap(i, j int) { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(h any)   { *a = append(*a, h.(*happening)) }

func (a agenda) Less(i, j int) bool {
	return a[i].at < a[j].at || a[i].at == a[j].at && a[i].serial < a[j].serial
}

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

func (m *mesh) after(d time.Duration, do func()) {
	m.serial++
	heap.Push(&m.agenda, &happening{m.now + max(d, 0), m.serial, do})
}

func (m *mesh) clock() schemas.Time { return schemas.TimeOf(epoch).Add(m.now + m.offset) }

func (m *mesh) monotonic() time.Time { return epoch.Add(m.now) }

// fault reports whether a fault strikes, and counts it.
func (m *mesh) fault(percent int, name string) bool {
	if !m.chance(percent) {
		return false
	}
	if m.tally[name]++; m.trace != nil {
		m.logf("FAULT: %s", name)
	}
	return true
}

// carry delivers a message at least once, and reports whether it is on time.
func (m *mesh) carry(arrive func()) (punctual bool) {
	latency := m.within(5 * time.Millisecond)
	late := m.fault(m.storm.delay, "message delayed")
	if late {
		latency = m.within(pick(m.dice, time.Second, 15*time.Second))
	}
	if m.after(latency, arrive); m.fault(m.storm.repeat, "message repeated") {
		m.after(m.within(pick(m.dice, 5*time.Millisecond, time.Second, 15*time.Second)), arrive)
	}
	return !late
}

// send is carry for a message that may also be lost.
func (m *mesh) send(arrive func()) (punctual bool) {
	return !m.fault(m.storm.drop, "message dropped") && m.carry(arrive)
}

// weather strikes between commits, where there is something to spoil.
func (m *mesh) weather() {
	if m.chance(m.storm.leader / 2) {
		m.after(m.within(time.Second), func() {
			if m.leader != nil && m.fault(100, "leader crashed") {
				m.crash()
			}
		})
	}
	if m.chance(m.storm.queue) {
		m.after(m.within(5*time.Second), m.loseQueue)
	}
	if m.chance(m.storm.clock) {
		m.after(m.within(time.Second), m.moveClock)
	}
}

func (m *mesh) moveClock() {
	if m.ledger.clockMoved = true; m.fault(30, "clock set back") {
		m.offset -= m.within(5 * time.Second)
		m.ledger.clockWentBack = true
	} else if m.fault(100, "clock set forward") {
		m.offset += m.within(pick(m.dice, 10*time.Second, 2*time.Hour))
	}
	if m.leader != nil {
		for _, run := range m.order {
			m.leader.setTimer(run)
		}
	}
}
