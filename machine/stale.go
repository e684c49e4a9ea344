package machine

import (
	"container/heap"
	"fmt"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
)

// The stale-field trap is a required field that may be present already when its state is entered, so
// that nobody is asked for it. Finding it is a data-flow problem: the machine becomes a graph of
// steps that set and clear fields, and presence is pushed along it for 64 fields at a time.

// effect sets a field or, with no cause, clears it.
type effect struct {
	mention
	cause string
}

// unknownEffect stands for something that could not be read, and may have cleared any field.
var unknownEffect = effect{}

func assignEffect(m mention, tree *expr.Tree) effect {
	if tree == nil {
		return effect{mention: m}
	}
	value, isLiteral := tree.Literal()
	switch {
	case !isLiteral || codec.Blank(value):
		return effect{mention: m}
	case value == false || value == int64(0) || value == 0.0:
		return effect{m, fmt.Sprintf("it is assigned %v, which counts as present", value)}
	}
	return effect{m, "an action assigns it"}
}

// step is a point in the flow.
type step struct {
	effects    []effect
	next, prev []*step
	blocks     bool // nothing is known to be present after it
	reached    bool
	queued     bool
	rank       int // in reverse postorder

	// One bit for each field of the batch at hand.
	sets, clears, present uint64
}

func newStep(effects []effect) *step {
	return &step{effects: effects, blocks: slices.Contains(effects, unknownEffect)}
}

// then returns the point after the effects.
func (s *step) then(effects []effect) *step {
	if len(effects) == 0 {
		return s
	}
	next := newStep(effects)
	s.leadTo(next)
	return next
}

func (s *step) leadTo(next *step) { s.next, next.prev = append(s.next, next), append(next.prev, s) }

// flow returns the steps that a run can reach, in reverse postorder, and the step after each state's onEnter.
func (c *compiler) flow() (steps, entered []*step) {
	start := &step{}
	for i, f := range c.m.Fields {
		decl := &c.fsm.Context[i].Value
		if f.Default != nil {
			start.effects = append(start.effects, effect{mention{f, &decl.Default}, "it has a default"})
		} else if f.Input {
			start.effects = append(start.effects, effect{mention{f, &decl.Input}, "it is input: true, so a start may set it"})
		}
	}
	for _, n := range c.nodes {
		entered = append(entered, newStep(n.enter))
	}
	start.leadTo(entered[c.nodeOf[c.m.Initial].index])
	for i, n := range c.nodes {
		// Work that is cut short has set nothing, and a call that fails or is cancelled clears its into.
		var cleared []effect
		for _, call := range n.Calls {
			if call.Into != nil {
				cleared = append(cleared, effect{mention: mention{field: call.Into}})
			}
		}
		done, failed := entered[i].then(slices.Concat(n.work, n.exit)), entered[i].then(cleared)
		timedOut := failed.then(n.exit)
		for _, a := range n.arcs {
			from := done
			if a.onError {
				from = failed
			} else if a.Timed {
				from = timedOut
			}
			// A key that could not be read may have been the one that clears.
			if !c.Partial(n.spec) && !c.Partial(a.spec) {
				from.then(a.effects).leadTo(entered[a.to.index])
			}
		}
	}

	var visit func(s *step)
	visit = func(s *step) {
		s.reached = true
		for _, next := range s.next {
			if !next.reached {
				visit(next)
			}
		}
		steps = append(steps, s)
	}
	visit(start)
	slices.Reverse(steps)
	for i, s := range steps {
		s.rank = i
	}
	return steps, entered
}

// batch is up to 64 fields, with what concerns them.
type batch struct {
	effects []placed[effect] // in the order in which they happen within a step
	asks    []placed[ask]
}

type ask struct {
	mention
	state string
}

type placed[T any] struct {
	step *step
	bit  uint64
	what T
}

func (c *compiler) checkStale() {
	if c.m.Initial == nil || !slices.ContainsFunc(c.nodes, func(n *node) bool { return n.asks != nil }) {
		return
	}
	steps, entered := c.flow()
	number := map[*compiled.Field]int{}
	var batches []batch
	for i, n := range c.nodes {
		if c.Partial(n.spec) {
			continue
		}
		for _, m := range n.asks {
			k, known := number[m.field]
			if !known {
				k = len(number)
				number[m.field] = k
			}
			if k/64 == len(batches) {
				batches = append(batches, batch{})
			}
			batches[k/64].asks = append(batches[k/64].asks, placed[ask]{entered[i], 1 << (k % 64), ask{m, n.Name}})
		}
	}
	for _, s := range steps {
		for _, e := range s.effects {
			if k, asked := number[e.field]; asked {
				batches[k/64].effects = append(batches[k/64].effects, placed[effect]{s, 1 << (k % 64), e})
			}
		}
	}

	explain := 100 // each explanation may search the whole graph
	for _, b := range batches {
		touched := b.spread()
		for _, a := range b.asks {
			if a.step.present&a.bit == 0 {
				continue
			}
			because := ""
			explain--
			if explain >= 0 {
				e := origin(a.step, a.what.field, a.bit)
				because = fmt.Sprintf(" (%s, line %d)", e.cause, c.placeOf(e.at).Line)
			}
			c.Errorf(a.what.at, `field %q may already be present when state %q is entered%s, so nobody would be asked for it: clear it on the way there with assign: { %s: "" }, or add keep: true if the old value is meant to count`,
				a.what.field.Name, a.what.state, because, a.what.field.Name)
		}
		for _, s := range touched {
			s.sets, s.clears, s.present = 0, 0, 0
		}
	}
}

// spread finds which of the batch's fields may be present after each step, and returns the steps that it changed.
func (b batch) spread() (touched []*step) {
	for _, e := range b.effects {
		s := e.step
		if e.what.cause != "" {
			s.sets |= e.bit
		} else {
			s.sets, s.clears = s.sets&^e.bit, s.clears|e.bit
		}
		touched = append(touched, e.step)
	}
	var todo agenda
	gain := func(s *step, fields uint64) {
		if fields&^s.present == 0 || s.blocks {
			return
		}
		if s.present == 0 {
			touched = append(touched, s)
		}
		s.present |= fields
		if !s.queued {
			s.queued = true
			heap.Push(&todo, s)
		}
	}
	for _, e := range b.effects {
		gain(e.step, e.step.sets)
	}
	for len(todo) > 0 {
		s := heap.Pop(&todo).(*step)
		s.queued = false
		for _, next := range s.next {
			gain(next, s.present&^next.clears)
		}
	}
	return touched
}

// agenda is a heap of steps by rank. In that order a step is taken up once for all the fields of a
// batch, and again only for what comes round a cycle.
type agenda []*step

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].rank < a[j].rank }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(s any)        { *a = append(*a, s.(*step)) }

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}

// origin returns the nearest effect from which the field is still present after the step.
func origin(s *step, f *compiled.Field, bit uint64) effect {
	seen := map[*step]bool{s: true}
	for queue := []*step{s}; ; queue = queue[1:] {
		s = queue[0]
		if s.sets&bit != 0 {
			for _, e := range slices.Backward(s.effects) {
				if e.field == f {
					return e
				}
			}
		}
		for _, prev := range s.prev {
			if prev.present&bit != 0 && !seen[prev] {
				seen[prev], queue = true, append(queue, prev)
			}
		}
	}
}
