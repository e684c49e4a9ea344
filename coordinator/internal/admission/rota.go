package admission

import (
	"cmp"

	"github.com/stagebell/stagebell/schemas"
)

// rota holds the calls that wait for one agent, and gives them out in turn: by priority, then share by share,
// then tree by tree, and within a tree as they came. Each step takes the same time however many wait.
type rota struct {
	priorities [3]node
	passed     [3]int // turns that have gone to others since each had one
	groups     map[group]*node
	calls      int
}

// oneIn is how often a lower priority gets a turn, at the least.
const oneIn = 20

// group names a share or, with a root, a tree in it.
type group struct {
	priority uint8
	share    uint64
	root     string
}

func rank(p schemas.Priority) uint8 {
	switch p {
	case schemas.PriorityHigh:
		return 0
	case schemas.PriorityLow:
		return 2
	}
	return 1
}

// node is a priority, a share, a tree or a call. Those beneath one node form a ring, of which first has the next turn.
type node struct {
	above, first, prev, next *node
	group                    *group
	call                     *call
	// served is the one beneath that has had the last turn, while it is there. A newcomer goes ahead of it.
	served *node
}

func (n *node) append(below *node) {
	below.above = n
	if n.first == nil {
		n.first, below.prev, below.next = below, below, below
		return
	}
	behind := cmp.Or(n.served, n.first)
	below.prev, below.next = behind.prev, behind
	below.prev.next, below.next.prev = below, below
	if n.served == n.first {
		n.first = below
	}
}

func (r *rota) add(c *call, tree group) {
	above := &r.priorities[tree.priority]
	for _, g := range [...]group{{priority: tree.priority, share: tree.share}, tree} {
		n := r.groups[g]
		if n == nil {
			if r.groups == nil {
				r.groups = map[group]*node{}
			}
			n = &node{group: new(g)}
			r.groups[g] = n
			above.append(n)
		}
		above = n
	}
	c.place = &node{call: c}
	above.append(c.place)
	r.calls++
}

func (r *rota) remove(c *call) {
	for n := c.place; n.above != nil && n.first == nil; n = n.above {
		n.prev.next, n.next.prev = n.next, n.prev
		if n.next == n {
			n.above.first = nil
		} else if n.above.first == n {
			n.above.first = n.next
		}
		if n.above.served == n {
			n.above.served = nil
		}
		if n.group != nil {
			delete(r.groups, *n.group)
		}
	}
	c.place = nil
	r.calls--
}

// take removes the call whose turn it is. There must be one.
func (r *rota) take() *call {
	chosen := -1
	for p := range r.priorities {
		if r.priorities[p].first == nil {
			r.passed[p] = 0
			continue
		}
		r.passed[p]++
		if chosen < 0 || r.passed[p] >= oneIn && r.passed[chosen] < oneIn {
			chosen = p
		}
	}
	r.passed[chosen] = 0
	share := r.priorities[chosen].first
	tree := share.first
	c := tree.first.call
	share.above.first, share.first = share.next, tree.next
	share.above.served, share.served = share, tree
	r.remove(c)
	return c
}
