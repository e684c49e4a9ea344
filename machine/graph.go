package machine

import (
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
)

// countVisits sets State.Counted. It finds the cycles by Tarjan's algorithm.
func (c *compiler) countVisits() {
	var (
		order = make([]int, len(c.nodes)) // from 1 as found; past the last once its component is closed
		stack []*node
		found int
		visit func(n *node) int
	)
	visit = func(n *node) int {
		found++
		order[n.index] = found
		low, base := found, len(stack)
		stack = append(stack, n)
		for _, a := range n.arcs {
			if order[a.to.index] == 0 {
				low = min(low, visit(a.to))
			}
			low = min(low, order[a.to.index])
			n.Counted = n.Counted || a.to == n
		}
		if low == order[n.index] {
			for _, member := range stack[base:] {
				member.Counted = member.Counted || len(stack)-base > 1 || c.readsVisits(member.Name)
				order[member.index] = len(c.nodes) + 1
			}
			stack = stack[:base]
		}
		return low
	}
	for _, n := range c.nodes {
		if order[n.index] == 0 {
			visit(n)
		}
	}
}

// spinsOn returns the edge that a decision always takes as soon as it is entered, if there is one.
func (c *compiler) spinsOn(n *node) *arc {
	if n.Kind != compiled.Decision || n.Hooks != (compiled.Hooks{}) || c.Damaged(n.spec) || len(n.Transitions) != len(n.spec.Transitions) {
		return nil
	}
	for i, a := range n.arcs {
		if a.After > 0 {
			continue
		}
		if a.onError || a.Timed || len(a.Guards) > 0 {
			break
		}
		return &n.arcs[i]
	}
	return nil
}

// checkSpins finds the cycles of decisions that a run could neither leave nor rest in, and returns their states.
func (c *compiler) checkSpins() (spinning []*node) {
	walk := make([]int, len(c.nodes)) // which walk came by, from 1
	for i, n := range c.nodes {
		var path []*node
		for n != nil && walk[n.index] == 0 {
			walk[n.index], path = i+1, append(path, n)
			if a := c.spinsOn(n); a != nil {
				n = a.to
			} else {
				n = nil
			}
		}
		if n == nil || walk[n.index] != i+1 {
			continue
		}
		cycle := path[slices.Index(path, n):]
		spinning = append(spinning, cycle...)
		c.Errorf(&c.spinsOn(cycle[len(cycle)-1]).spec.ToState,
			"this edge closes a cycle that would spin forever (%s, and back): its states do no work, and its edges have no guard and no after. Add one of the three",
			strings.ReplaceAll(decode.List(namesOf(cycle)), ", ", " → "))
	}
	return spinning
}

func namesOf(nodes []*node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = n.Name
	}
	return names
}

// checkReach warns of states that no run enters, and of those from which none ends well. States in
// reported have a finding already, as does whatever leads only to them.
func (c *compiler) checkReach(reported []*node) {
	if c.unsure || c.m.Initial == nil {
		return
	}
	forward, backward := make([][]*node, len(c.nodes)), make([][]*node, len(c.nodes))
	ends := slices.Clone(reported)
	for _, n := range c.nodes {
		for _, a := range n.arcs {
			forward[n.index], backward[a.to.index] = append(forward[n.index], a.to), append(backward[a.to.index], n)
		}
		// A state with output or fail was meant to be terminal, and has been told so.
		if n.Kind == compiled.Terminal || n.spec.Output != nil || n.spec.Fail != nil {
			ends = append(ends, n)
		}
	}
	entered, ending := reach(forward, c.nodeOf[c.m.Initial]), reach(backward, ends...)
	for _, n := range c.nodes {
		switch {
		case !entered[n.index]:
			c.Warnf(decode.Key{Of: n.spec}, "state %q is unreachable from the initial state: add an edge to it, or remove it", n.Name)
		case ending[n.index]:
		case len(n.arcs) == 0:
			c.Warnf(decode.Key{Of: n.spec}, "state %q has no edge, so it cannot reach a terminal state: add transitions, or terminal: true", n.Name)
		case len(ends) > 0:
			c.Warnf(decode.Key{Of: n.spec}, "state %q cannot reach a terminal state: add an edge that leads to one", n.Name)
		case n.State == c.m.Initial:
			c.Warnf(decode.Key{Of: n.spec}, "none of the states %s can reach a terminal state, since there is none: add one with terminal: true",
				decode.List(c.stateNames))
		}
	}
}

func reach(next [][]*node, queue ...*node) []bool {
	reached := make([]bool, len(next))
	for ; len(queue) > 0; queue = queue[1:] {
		if n := queue[0]; !reached[n.index] {
			reached[n.index], queue = true, append(queue, next[n.index]...)
		}
	}
	return reached
}
