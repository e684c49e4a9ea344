package admission

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Summons are kept ready for their turns, within these bounds. The rest are made again from their records. A worker
// would have to claim an old one, which costs more.
const (
	maxKept = 32 << 20
	keptFor = time.Second
)

// Calls decides when each open call to an agent goes to its queue. The queue gets only what its workers are
// about to take, so the order is still open when another share's call comes. It is safe for concurrent use.
type Calls struct {
	table *live.Table
	send  Send
	// tend posts an input through the pacer.
	tend func(run string, in engine.Input)
	// since is when an earlier leader may have given an agent its last turn.
	since time.Time

	mu     sync.Mutex
	lines  map[string]*line
	runs   map[string]*caller
	out    map[*call]struct{} // all that have had their turn
	kept   int
	handed int // of out
	number uint64
	timed  map[*line]struct{} // those that only time holds back
	sooner chan struct{}
	// rebuild has the calls that their runs are to send, once the lock is given up.
	rebuild []*call
}

// Send sends a first summon to a taker, with a number that rises, or else to the queue. It must not block.
type Send func(s *Summon, to string, number uint64)

// Summon is a packed summon, ready for the queue.
type Summon struct {
	N                 int
	Agent, Run, Token string
	Data              []byte
	Asks              bool // its worker will claim it
}

// caller is a run with open calls.
type caller struct {
	id    string
	child bool
	calls []*call // by N
}

type call struct {
	run   *caller
	line  *line
	n     int
	since schemas.Time
	place *node   // while it waits
	kept  *Summon // or nil
	// doubted is when the queue last got its summon without saying so, or is zero if it has. Sent is when it had
	// its turn or, until then, when it came.
	doubted, sent time.Time
	// unsent means that no worker can have it: it is this term's, and its summon has not gone out.
	unsent, claimed, reported, open bool
	// lapsed means that its taker has gone silent.
	lapsed bool
	handed handed
	// The tokens that a holder has reported for it.
	holder string
	tokens int64
}

func (r *caller) find(n int) (int, bool) {
	return slices.BinarySearchFunc(r.calls, n, func(c *call, n int) int { return cmp.Compare(c.n, n) })
}

func (cs *Calls) find(run string, n int) *call {
	if r := cs.runs[run]; r != nil {
		if i, found := r.find(n); found {
			return r.calls[i]
		}
	}
	return nil
}

func (cs *Calls) line(agent string) *line {
	l := cs.lines[agent]
	if l == nil {
		l = &line{agent: agent, sent: spacing{cs.since}, rate: rate{booked: spacing{cs.since}}}
		cs.lines[agent] = l
	}
	return l
}

// Bound sets what an agent's calls are held to, from now on.
func (cs *Calls) Bound(agent string, bounds Bounds) {
	cs.mu.Lock()
	defer cs.unlock()
	l := cs.line(agent)
	if bounds.Interval != l.Interval { // what was booked at the old rate is not owed at the new
		l.rate.turns = nil
	}
	l.Bounds = bounds
	cs.pump(l)
}

// Follow takes a run's record, which is nil if there is none, after each of its steps. Fresh are the summons of
// the attempts that the step has made, in order.
func (cs *Calls) Follow(run string, record *stored.Record, fresh []*Summon) {
	cs.mu.Lock()
	defer cs.unlock()
	r := cs.runs[run]
	var added []*stored.Call
	for i := 0; record != nil && i < len(record.Calls) && !record.Status.Ended(); i++ {
		open := &record.Calls[i]
		if open.N == 0 || open.Child {
			continue
		}
		if c := cs.find(run, open.N); c != nil && c.since == open.Sent {
			c.open = true
		} else {
			added = append(added, open)
		}
	}
	if r == nil && added == nil {
		return
	}
	if r == nil {
		r = &caller{id: run, child: record.Parent != nil}
		cs.runs[run] = r
	}
	var freed []*line
	r.calls = slices.DeleteFunc(r.calls, func(c *call) bool {
		closed := !c.open
		c.open = false
		if closed && cs.close(c) {
			freed = append(freed, c.line)
		}
		return closed
	})
	slices.SortFunc(added, func(a, b *stored.Call) int { return cmp.Compare(a.N, b.N) })
	for _, open := range added {
		c := &call{run: r, line: cs.line(open.Callee), n: open.N, since: open.Sent}
		if i, found := slices.BinarySearchFunc(fresh, c.n, func(s *Summon, n int) int { return cmp.Compare(s.N, n) }); found {
			c.unsent, c.kept = true, fresh[i]
		}
		i, _ := r.find(c.n)
		r.calls = slices.Insert(r.calls, i, c)
		cs.add(c, record)
	}
	if len(r.calls) == 0 {
		delete(cs.runs, run)
	}
	for _, l := range freed {
		cs.pump(l)
	}
}

// Recall forgets a call that has never been sent, and reports whether it has. If the call stays open after all, the
// next [Calls.Follow] finds it again.
func (cs *Calls) Recall(run string, n int) bool {
	cs.mu.Lock()
	defer cs.unlock()
	c := cs.find(run, n)
	if c == nil || !c.unsent {
		return false
	}
	i, _ := c.run.find(n)
	c.run.calls = slices.Delete(c.run.calls, i, i+1)
	if cs.close(c) {
		cs.pump(c.line)
	}
	return true
}

func (cs *Calls) add(c *call, record *stored.Record) {
	l := c.line
	if l.waiting.calls == 0 && !l.Paused && !l.full() && !l.Asks() {
		cs.giveTurn(c, time.Now())
		return
	}
	if c.kept != nil && cs.kept+len(c.kept.Data) > maxKept {
		c.kept = nil
	} else if c.kept != nil {
		cs.kept += len(c.kept.Data)
	}
	c.sent = time.Now()
	turn := stored.TurnOf(record)
	l.waiting.add(c, group{rank(turn.Priority), turn.Share, record.Root()})
	cs.pump(l)
}

// close forgets a call, and reports whether that has made room.
func (cs *Calls) close(c *call) (freed bool) {
	if c.place != nil {
		c.line.waiting.remove(c)
		cs.unkeep(c)
		return false
	}
	delete(cs.out, c)
	cs.takeBack(c)
	return c.finish()
}

// finish gives up the place of a call that has had its turn, and reports whether it still had one.
func (c *call) finish() bool {
	if c.reported {
		return false
	}
	c.reported = true
	c.line.out--
	if c.handed.to != nil {
		c.handed.to.busy--
	}
	if c.claimed {
		c.line.claimed--
	}
	return true
}

func (cs *Calls) unkeep(c *call) {
	if c.kept != nil {
		cs.kept -= len(c.kept.Data)
	}
}

// pump gives as many turns as the agent has room for.
func (cs *Calls) pump(l *line) {
	for l.waiting.calls > 0 && !l.Paused && !l.full() {
		now := time.Now()
		if l.limited(now) > 0 {
			if _, known := cs.timed[l]; !known {
				cs.timed[l] = struct{}{}
				task.Signal(cs.sooner)
			}
			return
		}
		c := l.waiting.take()
		cs.unkeep(c)
		// A doomed run's next step closes the call, unless it undoes.
		if c.kept != nil && (now.Sub(c.sent) > keptFor || c.kept.Asks != l.Asks() || c.run.child && cs.table.Doomed(c.run.id, 0)) {
			c.kept = nil
		}
		l.sent.take(l.Interval, now)
		cs.giveTurn(c, now)
	}
}

func (cs *Calls) giveTurn(c *call, now time.Time) {
	cs.out[c] = struct{}{}
	c.line.out++
	c.line.moved, c.sent, c.doubted = true, now, now
	if c.kept == nil {
		cs.rebuild = append(cs.rebuild, c)
		return
	}
	cs.dispatch(c, c.kept, now) // under the lock, so that a withdrawal cannot overtake it
	c.kept = nil
}

// unlock gives up the lock, and has the runs send what they must.
func (cs *Calls) unlock() {
	rebuild := cs.rebuild
	cs.rebuild = nil
	inputs := make([]engine.Input, len(rebuild))
	for i, c := range rebuild {
		inputs[i] = engine.Input{Message: reducer.Tick{}, Summon: engine.Wanted{N: c.n, Resent: !c.unsent}}
	}
	cs.mu.Unlock()
	for i, c := range rebuild {
		cs.tend(c.run.id, inputs[i])
	}
}

// run gives the turns that come with time, until the tasks end.
func (cs *Calls) run(tasks *task.Group) {
	timer := time.NewTimer(0)
	for {
		select {
		case <-timer.C:
		case <-cs.sooner:
		case <-tasks.Done():
			return
		}
		cs.mu.Lock()
		next := bookAhead
		for l := range cs.timed {
			cs.pump(l)
			if l.waiting.calls == 0 || l.Paused || l.full() {
				delete(cs.timed, l)
			} else {
				next = min(next, l.limited(time.Now()))
			}
		}
		timer.Stop()
		if len(cs.timed) > 0 {
			timer.Reset(max(next, time.Millisecond))
		}
		cs.unlock()
	}
}
