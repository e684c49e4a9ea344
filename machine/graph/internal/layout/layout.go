// Package layout arranges a directed graph from top to bottom, with edges that turn at right angles.
//
// Nodes stand in the even rows and labels in the odd ones. An edge has a cell of its own in each row
// that it passes, and turns only in the gutters between rows, on a track of its own. So nothing can
// cover anything else, and the heuristics decide only how tidy the drawing is. All arithmetic is in
// whole pixels, which makes the result the same on every platform.
package layout

import "errors"

// MaxCells bounds time and memory. An edge takes a cell in each row between its ends, so the cells
// can grow as the square of the graph.
const MaxCells = 200_000

// ErrTooLarge is the answer to a graph of more than [MaxCells] cells.
var ErrTooLarge = errors.New("the graph is too large to lay out")

const (
	grid   = 8        // every vertical line but a detour is on a multiple of this
	lane   = 2 * grid // between the edges in a row
	margin = 3 * grid
)

// Size is a width and a height.
type Size struct{ W, H int }

// Point is measured from the top left.
type Point struct{ X, Y int }

// Rect is a top left corner and a size.
type Rect struct {
	Point
	Size
}

// Edge joins two nodes, by their indexes.
type Edge struct {
	From, To int
	Label    Size // zero for none
	// Aside marks an edge that is off the usual path, and so the first to be bent.
	Aside bool
}

// Route is an edge's corners, from the border of its source to that of its target. It runs through its label.
type Route struct {
	Points []Point
	Label  Rect
}

// Drawing has the nodes and edges in the order given. A node may have grown, to fit its edges.
type Drawing struct {
	Size
	Nodes  []Rect
	Routes []Route
}

// cell is a node, or an edge's place in a row.
type cell struct {
	Size
	node     bool
	loops    int // the width that a node's self-loops take, to its right
	row, pos int
	x        int // of its middle
	up, down []*link
	block    *block
}

// link is the part of an edge between two neighbouring rows.
type link struct {
	upper, lower *cell
	weight       int // how much it matters that it is straight
	top, bottom  int // the x at which it leaves upper and reaches lower
	// tracks are where it runs sideways, below the gutter's top. With two, it drops at detour between them.
	tracks []int
	detour int
}

// chain is an edge that is no self-loop.
type chain struct {
	links  []*link // from the top
	label  *cell
	upward bool
}

type graph struct {
	edges  []Edge
	nodes  []*cell
	chains []chain // by edge
	rows   [][]*cell
}

// Arrange draws a graph that begins at its first node.
func Arrange(nodes []Size, edges []Edge) (*Drawing, error) {
	ranks := rank(len(nodes), edges)
	cells := len(nodes)
	for _, e := range edges {
		cells += max(2*abs(ranks[e.From]-ranks[e.To])-1, 1)
		if cells > MaxCells {
			return nil, ErrTooLarge
		}
	}
	g := &graph{edges: edges, chains: make([]chain, len(edges))}
	for i, size := range nodes {
		g.nodes = append(g.nodes, g.add(&cell{Size: size, node: true, row: 2 * ranks[i]}))
	}
	for i, e := range edges {
		if e.From != e.To {
			g.chains[i] = g.connect(e)
		}
	}
	g.fitNodes()
	g.order(cells)
	g.place()
	return g.route(), nil
}

func (g *graph) add(c *cell) *cell {
	for len(g.rows) <= c.row {
		g.rows = append(g.rows, nil)
	}
	c.pos = len(g.rows[c.row])
	g.rows[c.row] = append(g.rows[c.row], c)
	return c
}

// connect puts the label next to the source, where the choice between edges is made.
func (g *graph) connect(e Edge) (ch chain) {
	upper, lower := g.nodes[e.From], g.nodes[e.To]
	labelRow := upper.row + 1
	if upper.row > lower.row {
		upper, lower, labelRow, ch.upward = lower, upper, upper.row-1, true
	}
	weight := 4
	if !e.Aside && !ch.upward {
		weight = 16
	}
	if lower.row-upper.row == 2 {
		weight += 4
	}
	for at := upper; at != lower; {
		l := &link{upper: at, lower: lower, weight: weight}
		if at.row+1 < lower.row {
			l.lower = g.add(&cell{row: at.row + 1})
		}
		if !at.node && !l.lower.node {
			l.weight = 12
		}
		if l.lower.row == labelRow {
			l.lower.Size, ch.label = e.Label, l.lower
		}
		at.down, l.lower.up = append(at.down, l), append(l.lower.up, l)
		ch.links, at = append(ch.links, l), l.lower
	}
	return ch
}

// fitNodes makes room for a port for each edge, and for self-loops down the right side.
func (g *graph) fitNodes() {
	heights := make([]int, len(g.nodes))
	for _, e := range g.edges {
		n := g.nodes[e.From]
		if e.From == e.To {
			heights[e.From] += loopHeight(e)
			n.H = max(n.H, heights[e.From]+grid)
			n.loops = max(n.loops, roundUp(loopReach+e.Label.W, grid))
		}
	}
	for _, n := range g.nodes {
		// A few spare ports let the straight edge of a fan keep the middle.
		ports := max(len(n.up), len(n.down))
		n.W = roundUp(max(n.W, lane*(ports+min(ports, 4))), 2*grid)
	}
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func abs(n int) int { return max(n, -n) }
