package admission

import (
	"container/list"
	"sync"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
)

const (
	// pace is how many runs the leader moves at once of its own accord. It is enough to fill a batch, and
	// leaves room for callers.
	pace = 512
	// maxSlow is how many more may wait for a turn at costly work, without holding up the rest.
	maxSlow = 4096
)

// pacer holds the work that the engine makes for itself, in lanes that take turns.
type pacer struct {
	mu         sync.Mutex
	lanes      map[string]*lane
	turns      list.List // of the lanes with work that waits
	out, slow  int
	recovering map[recovery]struct{} // those that wait
}

// The lanes that are no tree's. No run has such a name.
const (
	timerLane    = ".timers"
	urgentLane   = ".urgent"
	recoveryLane = ".recovery"
)

// lane is first in, first out within each rank, and takes the highest rank first.
type lane struct {
	name  string
	ranks [][]work
	turn  *list.Element
	open  int // that waits or is out
	// stopping counts those that are out, and stop a run. Nothing of a lower rank goes meanwhile, or a tree
	// could grow faster than a failure or a cancellation spreads in it.
	stopping int
	// starts counts those of them that make a new child, and failing is set while the tree is being failed.
	starts  int
	failing bool
}

type work struct {
	run   string
	input engine.Input
	child *child
	stops bool
	done  func(engine.Verdict)
}

type recovery struct{ lane, run string }

func (p *pacer) lane(name string) *lane {
	l := p.lanes[name]
	if l == nil {
		l = &lane{name: name}
		p.lanes[name] = l
	}
	return l
}

func (p *pacer) add(l *lane, rank int, w work) {
	for len(l.ranks) <= rank {
		l.ranks = append(l.ranks, nil)
	}
	w.stops = rank >= stopRank
	l.ranks[rank], l.open = append(l.ranks[rank], w), l.open+1
	p.queue(l)
}

// queue gives a lane a turn if it has work that may go, and otherwise none.
func (p *pacer) queue(l *lane) {
	ready := len(l.ranks) > stopRank || len(l.ranks) > 0 && l.stopping == 0
	if ready && l.turn == nil {
		l.turn = p.turns.PushBack(l)
	} else if !ready && l.turn != nil {
		p.turns.Remove(l.turn)
		l.turn = nil
	}
}

func (p *pacer) next() (*lane, work) {
	l := p.turns.Front().Value.(*lane)
	top := &l.ranks[len(l.ranks)-1]
	w := (*top)[0]
	(*top)[0], *top = work{}, (*top)[1:]
	for len(l.ranks) > 0 && len(l.ranks[len(l.ranks)-1]) == 0 {
		l.ranks = l.ranks[:len(l.ranks)-1]
	}
	if w.stops {
		l.stopping++
	}
	p.turns.MoveToBack(l.turn)
	p.queue(l)
	delete(p.recovering, recovery{l.name, w.run})
	return l, w
}

func (p *pacer) close(l *lane, w work) {
	l.open--
	if w.child != nil && w.child.new {
		l.starts--
	}
	if w.stops {
		l.stopping--
		p.queue(l)
	}
	if l.open == 0 {
		delete(p.lanes, l.name)
	}
}

// release posts what there is room for, in order. It is called with the pacer locked, and unlocks it.
func (a *Admission) release() {
	p := &a.pacer
	defer p.mu.Unlock()
	for p.out < pace && p.turns.Len() > 0 {
		l, w := p.next()
		if w.child != nil && a.table.Doomed(w.child.parent, w.child.seq) { // its cancellation will follow
			p.close(l, w)
			continue
		}
		p.out++
		counted := &p.out
		a.post(w.run, w.input, func() {
			p.mu.Lock()
			if counted == &p.out && p.slow < maxSlow {
				p.out, p.slow, counted = p.out-1, p.slow+1, &p.slow
			}
			a.release()
		}, func(verdict engine.Verdict) {
			if w.done != nil {
				w.done(verdict)
			}
			p.mu.Lock()
			*counted--
			p.close(l, w)
			a.release()
		})
	}
}

// Wake ticks a run whose timer is due.
func (a *Admission) Wake(run string, tick reducer.Tick) {
	p := &a.pacer
	p.mu.Lock()
	p.add(p.lane(timerLane), 0, work{run: run, input: engine.Input{Message: tick}})
	a.release()
}

// Tend posts housework of some kind. It takes turns with the other kinds, and with each tree. Done must not block.
func (a *Admission) Tend(kind, run string, in engine.Input, done func(engine.Verdict)) {
	p := &a.pacer
	p.mu.Lock()
	p.add(p.lane("."+kind), 0, work{run: run, input: in, done: done})
	a.release()
}

// Recover has runs brought to rest, and their effects carried out again. The urgent ones are not
// held up by the others.
func (a *Admission) Recover(urgent bool, runs ...string) {
	name := recoveryLane
	if urgent {
		name = urgentLane
	}
	p := &a.pacer
	p.mu.Lock()
	for _, run := range runs {
		if _, waits := p.recovering[recovery{name, run}]; !waits {
			p.add(p.lane(name), 0, work{run: run, input: engine.Input{Message: reducer.Tick{}, Repeat: true}})
			p.recovering[recovery{name, run}] = struct{}{}
		}
	}
	a.release()
}

// Idle reports whether the engine has no work of its own under way.
func (a *Admission) Idle() bool {
	a.pacer.mu.Lock()
	defer a.pacer.mu.Unlock()
	return len(a.pacer.lanes) == 0
}
