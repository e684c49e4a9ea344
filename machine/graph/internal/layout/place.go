package layout

import (
	"math"
	"slices"
)

const (
	relaxations = 48
	settlings   = 4
)

// block is cells of successive rows that share one x.
type block struct {
	cells  []*cell
	x      int
	listed bool
	// low and high are where it stands when the others push it left, and right.
	low, high int
}

// place gives every cell its x.
func (g *graph) place() {
	blocks := g.align()
	for range relaxations {
		for _, b := range blocks {
			b.relax()
		}
		g.separate(blocks)
	}
	for _, b := range blocks {
		b.x = snap(b.x)
	}
	for range settlings {
		for _, b := range blocks {
			g.settle(b)
		}
		slices.Reverse(blocks)
	}
	left := math.MaxInt
	for _, row := range g.rows {
		if len(row) > 0 {
			left = min(left, row[0].block.x-row[0].half())
		}
	}
	for _, b := range blocks {
		for _, c := range b.cells {
			c.x = b.x - left + margin
		}
	}
}

// snap rounds to the grid, which keeps every distance that is a multiple of it.
func snap(x int) int { return (x + grid/2) &^ (grid - 1) }

func (c *cell) half() int { return roundUp(c.W, 2*grid) / 2 }

// reach is how far from its middle a cell's links may start.
func (c *cell) reach() int {
	if c.node {
		return c.half() - lane
	}
	return 0
}

// spacing is the least distance between the middles of neighbours in a row.
func spacing(left, right *cell) int {
	gap := lane
	if left.node || right.node {
		gap += grid
	}
	return left.half() + left.loops + gap + right.half()
}

func (g *graph) neighbour(c *cell, side int) *cell {
	if i := c.pos + side; i >= 0 && i < len(g.rows[c.row]) {
		return g.rows[c.row][i]
	}
	return nil
}

// align joins cells into blocks, and returns each block after all that are to its left.
func (g *graph) align() (blocks []*block) {
	for r, row := range g.rows {
		if r > 0 {
			for _, l := range straightest(g.rows[r-1], len(row)) {
				l.lower.block = l.upper.block
			}
		}
		for _, c := range row {
			if c.block == nil {
				c.block = new(block)
			}
			c.block.cells = append(c.block.cells, c)
		}
	}
	var list func(*block)
	list = func(b *block) {
		if b.listed {
			return
		}
		b.listed = true
		for _, c := range b.cells {
			if left := g.neighbour(c, -1); left != nil {
				list(left.block)
			}
		}
		blocks = append(blocks, b)
	}
	for _, row := range g.rows {
		for _, c := range row {
			list(c.block)
		}
	}
	return blocks
}

// straightest returns the heaviest set of links below a row of which no two cross or share a cell.
func straightest(row []*cell, width int) (links []*link) {
	type choice struct {
		link   *link
		weight int
		rest   *choice
	}
	none := new(choice)
	heaviest := slices.Repeat([]*choice{none}, width+1) // a Fenwick tree, by where the last link ends
	before := func(pos int) *choice {
		best := none
		for i := pos; i > 0; i -= i & -i {
			if heaviest[i].weight > best.weight {
				best = heaviest[i]
			}
		}
		return best
	}
	for _, c := range row {
		choices := make([]choice, len(c.down))
		for i, l := range c.down {
			rest := before(l.lower.pos)
			choices[i] = choice{l, rest.weight + l.weight + l.preference(), rest}
		}
		for k := range choices {
			for i := choices[k].link.lower.pos + 1; i <= width; i += i & -i {
				if choices[k].weight > heaviest[i].weight {
					heaviest[i] = &choices[k]
				}
			}
		}
	}
	for c := before(width); c != none; c = c.rest {
		links = append(links, c.link)
	}
	return links
}

// preference breaks ties: for a link towards a node from which the graph goes on, and then for the middle of a fan.
func (l *link) preference() (n int) {
	if l.upper.node && len(l.lower.down[0].lower.down) > 0 {
		n += 2
	}
	if l.upper.node && l == l.upper.down[(len(l.upper.down)-1)/2] || l.lower.node && l == l.lower.up[(len(l.lower.up)-1)/2] {
		n++
	}
	return n
}

// ties yields the links that join a block to others, each with its own end.
func (b *block) ties(yield func(*link, *cell) bool) {
	for _, c := range b.cells {
		for _, links := range [][]*link{c.up, c.down} {
			for _, l := range links {
				if l.other(c).block != b && !yield(l, c) {
					return
				}
			}
		}
	}
}

// relax moves a block half way to the mean of those that it is tied to, whatever is in the way.
func (b *block) relax() {
	var sum, weight int
	for l, c := range b.ties {
		sum, weight = sum+l.weight*l.other(c).block.x, weight+l.weight
	}
	if weight > 0 {
		b.x = (b.x + sum/weight) / 2
	}
}

// separate undoes overlaps once by pushing right and once by pushing left. The mean of the two has none either.
func (g *graph) separate(blocks []*block) {
	for _, b := range blocks {
		b.high = b.x
		for _, c := range b.cells {
			if left := g.neighbour(c, -1); left != nil {
				b.high = max(b.high, left.block.high+spacing(left, c))
			}
		}
	}
	for _, b := range slices.Backward(blocks) {
		b.low = b.x
		for _, c := range b.cells {
			if right := g.neighbour(c, 1); right != nil {
				b.low = min(b.low, right.block.low-spacing(c, right))
			}
		}
		b.x = (b.low + b.high) >> 1
	}
}

// settle moves a block, within the room that it has, to where its links run sideways the least.
func (g *graph) settle(b *block) {
	var bounds []int // of the ranges in which each link is straight
	for l, c := range b.ties {
		other := l.other(c)
		play := c.reach() + other.reach()
		bounds = append(bounds, other.block.x-play, other.block.x+play)
	}
	if bounds == nil {
		return
	}
	slices.Sort(bounds)
	low, high := bounds[len(bounds)/2-1], bounds[len(bounds)/2]
	b.x = min(max(b.x, low), high)
	if len(bounds) == 4 && bounds[1] < bounds[2] && !slices.ContainsFunc(b.cells, func(c *cell) bool { return c.node }) {
		// An edge with a tie at each end would turn twice anywhere between the two.
		if b.x-low < high-b.x {
			b.x = low
		} else {
			b.x = high
		}
	}
	for _, c := range b.cells {
		if left := g.neighbour(c, -1); left != nil {
			b.x = max(b.x, left.block.x+spacing(left, c))
		}
		if right := g.neighbour(c, 1); right != nil {
			b.x = min(b.x, right.block.x-spacing(c, right))
		}
	}
}
