package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// worker is one life of a worker's process.
type worker struct {
	*stageworker.Worker
	mesh    *mesh
	conn    *inmemory.Conn
	drain   context.CancelFunc
	leaving bool
	began   time.Time
	entry   string // the hash that it has
	// troubled is until when it has been hard to hear.
	troubled time.Time
}

// job is one call of a handler. Its id is in all that it writes, so that the ledger can tell where each text lands.
type job struct {
	*schemas.Summon
	id      string
	worker  *worker
	began   time.Time
	working bool
	// The rest is what the handler is to do.
	takes    time.Duration
	stubborn bool                        // it does not stop when it is told to
	speaks   bool                        // it streams its id and opening before its work, and closing after
	first    func(context.Context) error // if set, comes before its work
	result   stageworker.Result
	failure  error
	dice     dice
	// pings is the field as a function has seen it.
	pings []any
}

// refusal is the failure of a call that has had no effect.
const refusal = "no"

const opening, closing = " begins", " and ends"

var workers = feature{
	reaches: []string{
		"worker crashed", "worker frozen", "worker cut off", "worker disconnected", "worker drained", "worker aborted",
		"write to any field", "handler ignored its context", "input read by reference",
	},
	begin: func(m *mesh) {
		for range pick(m.dice, 1, 2, 2) {
			m.startWorker()
		}
	},
}

func (m *mesh) startWorker() {
	ctx, drain := context.WithCancel(context.Background())
	w := &worker{mesh: m, conn: m.net.Connect(m.name("worker")), drain: drain, began: time.Now(), entry: pick(m.dice, applied, applied, "older", "")}
	w.Worker = stageworker.NewOn(w.conn, stageworker.Config{Concurrency: pick(m.dice, 2, 4, 16), Entries: map[string]string{hashed: w.entry}})
	m.workers[w.conn] = w
	for _, agent := range m.program.agents {
		w.Handle(agent, w.handle)
	}
	m.processes.Go(func() {
		defer w.conn.Crash()
		err := w.Run(ctx)
		m.post(func() { must(w.leaving, ends, "a worker stops by itself: %v", err) })
	})
}

func crashed(c *inmemory.Conn) bool { return c.Status() == nats.CLOSED }

func (w *worker) trouble(d time.Duration) {
	if until := time.Now().Add(d); until.After(w.troubled) {
		w.troubled = until
	}
}

func (w *worker) mishap() {
	m := w.mesh
	d := m.within(pick(m.dice, m.lease, 2*m.lease))
	switch {
	case m.fault(300, "worker crashed"):
		w.crash()
	case m.fault(300, "worker frozen"):
		w.conn.Freeze(d)
	case m.fault(250, "worker cut off"):
		w.conn.Cut(d)
	case m.fault(300, "worker disconnected"):
		w.conn.Disconnect(d)
	case m.fault(500, "worker drained"):
		w.drain()
		w.replace()
		return
	case m.fault(1000, "worker aborted"):
		w.Abort()
		w.replace()
	}
	m.logf("", "       %s, for %s", w.conn.Name, d)
	w.trouble(d)
}

func (w *worker) crash() {
	w.conn.Crash()
	w.replace()
}

func (w *worker) replace() {
	m := w.mesh
	if !w.leaving {
		w.leaving = true
		m.after(m.within(2*time.Second), m.startWorker)
	}
}

// handle asks the schedule what to do, and does it.
func (w *worker) handle(ctx context.Context, call *stageworker.Call) (_ stageworker.Result, err error) {
	m, j, planned := w.mesh, &job{Summon: &call.Summon, worker: w}, make(chan struct{})
	if crashed(w.conn) {
		return stageworker.Result{}, nats.ErrConnectionClosed
	}
	if pings, _ := call.Field("pings"); pings != nil { // a few short texts are never held by reference
		j.pings = pings.([]any)
	}
	m.post(func() {
		m.plan(j)
		close(planned)
	})
	defer m.post(func() { m.finished(j) })
	select {
	case <-planned:
	case <-m.over:
		return stageworker.Result{}, nats.ErrConnectionClosed
	}
	input, err := call.Input()
	if err == nil {
		m.post(func() { m.ledger.checkInput(j, input) })
		err = j.work(ctx, call)
	}
	if err != nil {
		time.Sleep(j.dice.within(500 * time.Millisecond)) // stopping takes a moment
		return stageworker.Result{}, err
	}
	return j.result, j.failure
}

func (j *job) work(ctx context.Context, call *stageworker.Call) error {
	if j.first != nil {
		if err := j.first(ctx); err != nil {
			return err
		}
	}
	if j.speaks {
		call.Stream(j.id + opening)
		defer call.Stream(closing)
	}
	if j.stubborn {
		time.Sleep(j.takes)
		return nil
	}
	for left := j.takes; left > 0; left -= 3 * time.Second {
		if err := call.Spend(schemas.Usage{OutputTokens: j.dice.Int64N(12)}); err != nil {
			return err
		}
		if err := task.Sleep(ctx, min(left, 3*time.Second)); err != nil {
			return err
		}
	}
	return nil
}

func (m *mesh) plan(j *job) {
	j.id, j.began, j.working, j.dice = m.name("j"), time.Now(), true, newDice(m.Uint64(), 2)
	m.logf(j.Run, "%s begins %s, for %s #%s of %s", j.worker.conn.Name, j.id, j.Agent, number(j.Token), short(j.Run))
	m.ledger.hired(j)
	m.errands++
	j.takes = m.within(pick(m.dice, 20*time.Millisecond, 50*time.Millisecond, 50*time.Millisecond, time.Second, time.Second, 3*time.Second))
	if !m.calmed() && m.chance(6) {
		j.takes = m.within(3 * m.lease / 2)
	}
	j.stubborn = m.fault(3*m.storm.stray, "handler ignored its context")
	j.result = stageworker.Result{Trace: &schemas.Trace{Version: j.id}}
	switch {
	case !m.chance(m.storm.failure):
		m.compose(j)
	case m.chance(15):
		j.failure = stageworker.Final(errors.New(refusal))
	default:
		j.failure = errors.New(refusal)
	}
	if m.IntN(1000) < m.storm.worker {
		m.after(m.within(j.takes), j.worker.mishap)
	}
	for _, hear := range m.on.job {
		hear(j)
	}
}

func (m *mesh) finished(j *job) {
	j.working = false
	m.errands--
	if j.Machine != ticker {
		m.moved = time.Now()
	}
}

func (m *mesh) compose(j *job) {
	r := &j.result
	r.Output, r.Set, r.Structured = j.id, map[string]any{}, true
	switch {
	case j.Agent == condition:
		r.Output = fmt.Sprint(m.chance(50))
	case j.Agent == inputHook && m.chance(30):
		r.Output = "as ever"
	case m.chance(4), j.Machine == preset && m.chance(25): // whose output is the next stage's input
		r.Output += strings.Repeat(".", 3000)
	}
	if j.Scope != nil && j.Agent != condition {
		r.Set["log"] = j.id
		if m.chance(60) {
			r.Assign = map[string]any{"pings": append(slices.Clone(j.pings[min(len(j.pings), m.IntN(2)):]), j.id)}
		}
	}
	for _, q := range j.Requires {
		switch {
		case m.chance(m.storm.failure), j.Turn > 1 && m.chance(80): // who has forgotten once may well again
		case q.Type == schemas.TypeEnum:
			r.Set[q.Name] = pick(m.dice, "a", "b")
		default:
			r.Set[q.Name] = j.id
		}
	}
	if j.Scope == nil && m.fault(5*m.storm.stray, "write to any field") {
		r.Set[pick(m.dice, "ok", "verdict", "note")] = "a"
	}
}
