package machine

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/spec"
)

// checkEdges runs the checks that look at one state and its neighbours.
func (c *compiler) checkEdges() {
	compared := map[enumValue]bool{}
	for _, n := range c.nodes {
		for _, a := range n.arcs {
			for field, values := range a.enums() {
				for _, value := range values {
					compared[enumValue{field, value}] = true
				}
			}
		}
	}
	for _, n := range c.nodes {
		c.checkBeaten(n, false)
		c.checkBeaten(n, true)
		c.checkEnums(n, compared)
		c.checkEarly(n)
	}
}

// checkBeaten warns of edges that cannot fire, because an earlier one has no guards, the same ones, or just one of them.
func (c *compiler) checkBeaten(n *node, onError bool) {
	earlier := map[string]arc{}
	for _, a := range n.arcs {
		if a.onError != onError || a.Timed || c.Damaged(a.spec) {
			continue
		}
		var guards []string
		for _, g := range a.spec.Guards {
			guards = append(guards, strings.TrimSpace(g.Expression))
		}
		slices.Sort(guards)
		all := strings.Join(guards, "\x00")
		for _, subset := range append(guards, "", all) {
			if winner, beaten := earlier[subset]; beaten {
				c.Warnf(a.spec, "this edge to %q never fires, because the edge to %q on line %d is tried first and holds whenever it does: reorder them, or give that one a narrower guard",
					a.to.Name, winner.to.Name, c.placeOf(winner.spec).Line)
				break
			}
		}
		// A function may say no to one edge and yes to the next.
		if _, known := earlier[all]; !known && !slices.ContainsFunc(a.Guards, func(g compiled.Guard) bool { return g.Expr == nil }) {
			earlier[all] = a
		}
	}
}

var readsResult = regexp.MustCompile(`(^|[^.\w])(output|data)\b`)

// checkEarly warns of a guard that reads what onExit has yet to work out. One that also reads what the new value is made
// from, as for a counter or a comparison with the last round, means the old value.
func (c *compiler) checkEarly(n *node) {
	sources := map[string][]string{}
	for _, action := range n.OnExit {
		for _, b := range action.Assign {
			if b.Value == nil {
				continue
			}
			if _, isLiteral := b.Value.Literal(); !isLiteral {
				sources[b.Name] = b.Value.Reads().Fields
			}
		}
	}
	for _, a := range n.arcs {
		if len(sources) == 0 || a.onError || slices.ContainsFunc(a.spec.Guards, func(g spec.GuardSpec) bool { return readsResult.MatchString(g.Expression) }) {
			continue
		}
		var read []string
		for _, g := range a.Guards {
			if g.Expr != nil {
				read = append(read, g.Expr.Reads().Fields...)
			}
		}
		isRead := func(field string) bool { return slices.Contains(read, field) }
		for _, field := range read {
			if from, assigned := sources[field]; assigned && !slices.ContainsFunc(from, isRead) {
				c.Warnf(a.spec, "the guards of this edge are tried before onExit assigns %q, so they see its old value or none: have them read what it is assigned from, or decide in a state of its own", field)
				break
			}
		}
	}
}

type enumValue struct{ field, value string }

// enums returns the enum fields that the edge's guards only compare with literals, and those literals.
func (a arc) enums() map[string][]string {
	var enums map[string][]string
	var opaque []string
	for _, g := range a.Guards {
		if g.Expr == nil {
			continue
		}
		reads := g.Expr.Reads()
		opaque = append(opaque, reads.Opaque...)
		for field, values := range reads.Enums {
			if enums == nil {
				enums = map[string][]string{}
			}
			enums[field] = append(enums[field], values...)
		}
	}
	for _, field := range opaque {
		delete(enums, field)
	}
	return enums
}

// checkEnums warns when all of a state's edges turn on one enum, and leave out a value. If the state
// does not write the field, an edge elsewhere may have taken the value away.
func (c *compiler) checkEnums(n *node, compared map[enumValue]bool) {
	if len(n.Transitions) != len(n.spec.Transitions) {
		return
	}
	taken, edgesOn, edges := map[enumValue]bool{}, map[string]int{}, 0
	for _, a := range n.arcs {
		if a.onError {
			continue
		}
		if !a.Timed {
			edges++
		}
		for field, values := range a.enums() {
			if !a.Timed {
				edgesOn[field]++
			}
			for _, value := range values {
				taken[enumValue{field, value}] = true
			}
		}
	}
	for _, field := range slices.Sorted(maps.Keys(edgesOn)) {
		f := c.m.Field(field)
		if edgesOn[field] < edges || f == nil {
			continue
		}
		writes := slices.ContainsFunc(n.work, func(e effect) bool { return e.field == f })
		var left []string
		for _, value := range f.Values {
			if v := (enumValue{field, value}); !taken[v] && (writes || !compared[v]) {
				left = append(left, fmt.Sprintf("%q", value))
			}
		}
		if left != nil {
			c.Warnf(&n.spec.Transitions, "no edge of state %q takes %s when it is %s: add an edge for that, or a last one without guards",
				n.Name, field, decode.List(left))
		}
	}
}
