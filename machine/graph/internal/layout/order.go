package layout

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

const (
	sweeps = 6
	// A small graph is tried from many shuffles, within this many cells in all.
	shuffledCells = 10_000
	mostShuffles  = 40
)

// order arranges each row so that few edges cross.
func (g *graph) order(cells int) {
	g.orderByDescent()
	best, fewest := g.copyRows(), g.crossings()
	random := rand.New(rand.NewPCG(1, 1))
	for range 1 + min(shuffledCells/cells, mostShuffles) {
		for i := 0; i < sweeps && fewest > 0; i++ {
			g.sweep(i%2 == 0)
			if n := g.crossings(); n < fewest {
				best, fewest = g.copyRows(), n
			}
		}
		for _, row := range g.rows {
			random.Shuffle(len(row), func(i, j int) { row[i], row[j] = row[j], row[i] })
			number(row)
		}
	}
	g.rows = best
	for _, row := range g.rows {
		number(row)
	}
	for _, n := range g.nodes {
		slices.SortFunc(n.up, func(a, b *link) int { return a.upper.pos - b.upper.pos })
		slices.SortFunc(n.down, func(a, b *link) int { return a.lower.pos - b.lower.pos })
	}
}

// orderByDescent leaves a tree without crossings, and a node's edges in the order given.
func (g *graph) orderByDescent() {
	g.rows = make([][]*cell, len(g.rows))
	seen := map[*cell]bool{}
	var descend func(*cell)
	descend = func(c *cell) {
		if seen[c] {
			return
		}
		seen[g.add(c)] = true
		for _, l := range c.down {
			descend(l.lower)
		}
	}
	for _, n := range g.nodes {
		descend(n)
	}
}

func (g *graph) copyRows() [][]*cell {
	rows := make([][]*cell, len(g.rows))
	for i, row := range g.rows {
		rows[i] = slices.Clone(row)
	}
	return rows
}

func number(row []*cell) {
	for i, c := range row {
		c.pos = i
	}
}

// sweep sorts row after row by the mean position of each cell's neighbours in the row before.
// A cell that has none stays where it is.
func (g *graph) sweep(downward bool) {
	type pulled struct {
		*cell
		sum, count int
	}
	rows := slices.All(g.rows)
	if !downward {
		rows = slices.Backward(g.rows)
	}
	var moving []pulled
	var places []int
	for _, row := range rows {
		moving, places = moving[:0], places[:0]
		for i, c := range row {
			p, links := pulled{cell: c}, c.down
			if downward {
				links = c.up
			}
			for _, l := range links {
				p.sum, p.count = p.sum+l.other(c).pos, p.count+1
			}
			if p.count > 0 {
				moving, places = append(moving, p), append(places, i)
			}
		}
		slices.SortFunc(moving, func(a, b pulled) int { return cmp.Or(a.sum*b.count-b.sum*a.count, a.pos-b.pos) })
		for i, p := range moving {
			row[places[i]] = p.cell
		}
		number(row)
	}
}

func (l *link) other(c *cell) *cell {
	if c == l.upper {
		return l.lower
	}
	return l.upper
}

func (g *graph) crossings() (n int) {
	for r := 1; r < len(g.rows); r++ {
		// A Fenwick tree counts the links so far by where they end, from the right.
		width := len(g.rows[r])
		ends := make([]int, width+1)
		for _, c := range g.rows[r-1] {
			for _, l := range c.down {
				for i := width - l.lower.pos - 1; i > 0; i -= i & -i {
					n += ends[i]
				}
			}
			for _, l := range c.down {
				for i := width - l.lower.pos; i <= width; i += i & -i {
					ends[i]++
				}
			}
		}
	}
	return n
}
