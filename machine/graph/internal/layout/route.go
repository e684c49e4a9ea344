package layout

import (
	"cmp"
	"slices"
)

const (
	trackGap  = 10
	nodeGap   = 18 // between a row of nodes and the nearest track: room for an arrowhead and a corner
	labelGap  = 12
	loopReach = 24 // from a node to the label of its self-loop
	loopGap   = 12 // between the two arms of a self-loop
)

func loopHeight(e Edge) int { return max(e.Label.H, loopGap) + grid }

// route gives rows and tracks their y, and traces the edges.
func (g *graph) route() *Drawing {
	d := new(Drawing)
	for _, row := range g.rows {
		for _, c := range row {
			c.spread(c.up, func(l *link) *int { return &l.bottom })
			c.spread(c.down, func(l *link) *int { return &l.top })
			d.W = max(d.W, c.x+c.half()+c.loops+margin)
		}
	}
	middles, gutters := make([]int, len(g.rows)), make([]int, len(g.rows))
	y := margin
	for r, row := range g.rows {
		var height int
		var links []*link
		for _, c := range row {
			height, links = max(height, c.H), append(links, c.down...)
		}
		middles[r], y = y+height/2, y+height
		d.H = y + margin
		above, below := nodeGap, labelGap
		if r%2 == 1 {
			above, below = below, above
		}
		gutters[r] = y + above
		if tracks := layTracks(links); tracks > 0 {
			y = gutters[r] + (tracks-1)*trackGap + below
		} else {
			y += nodeGap
		}
	}
	box := func(c *cell) Rect { return Rect{Point{c.x - c.W/2, middles[c.row] - c.H/2}, c.Size} }
	for _, n := range g.nodes {
		d.Nodes = append(d.Nodes, box(n))
	}
	looped := make([]int, len(g.nodes)) // the height that a node's self-loops have taken
	for i, e := range g.edges {
		if e.From == e.To {
			d.Routes = append(d.Routes, loop(d.Nodes[e.From], e, looped[e.From]))
			looped[e.From] += loopHeight(e)
		} else {
			d.Routes = append(d.Routes, g.chains[i].trace(box, gutters))
		}
	}
	return d
}

// spread gives each link on one side of a cell a port, as nearly in line with its other end as can be.
func (c *cell) spread(links []*link, port func(*link) *int) {
	left, right := c.x-c.reach(), c.x+c.reach()
	for i, l := range links {
		*port(l) = min(max(l.other(c).x, left+i*lane), right-(len(links)-1-i)*lane)
	}
}

// layTracks finds a track for each link of a gutter that turns, and returns how many it needs.
func layTracks(links []*link) (tracks int) {
	links = slices.DeleteFunc(links, func(l *link) bool { return l.top == l.bottom })
	slices.SortFunc(links, func(a, b *link) int { return cmp.Or(min(a.top, a.bottom)-min(b.top, b.bottom), a.top-b.top) })
	for len(links) > 0 {
		n, end := 0, min(links[0].top, links[0].bottom)
		for ; n < len(links) && min(links[n].top, links[n].bottom) <= end+grid; n++ {
			end = max(end, links[n].top, links[n].bottom)
		}
		tracks, links = max(tracks, stack(links[:n])), links[n:]
	}
	return tracks
}

// stack puts overlapping links one under another. A link that starts in the column where another
// ends must turn above it. Among links that go the same way, the one in front turns first, which sees to that.
func stack(links []*link) (tracks int) {
	var first, second []*link
	for _, l := range links {
		if l.top < l.bottom {
			first = append(first, l)
		} else {
			second = append(second, l)
		}
	}
	slices.Reverse(first)
	slices.SortFunc(second, func(a, b *link) int { return a.top - b.top })
	late := startingAtEnds(second, first)
	if late != nil && startingAtEnds(first, second) == nil {
		first, second, late = second, first, nil
	}
	// Where neither order will do, a link steps aside early, to a column that is off the grid and so is free.
	for _, l := range late {
		l.detour = max(l.top-lane, l.bottom) + grid/2
	}
	for _, l := range slices.Concat(late, first, second) {
		l.tracks, tracks = append(l.tracks, tracks*trackGap), tracks+1
	}
	return tracks
}

func startingAtEnds(links, others []*link) (found []*link) {
	ends := map[int]bool{}
	for _, l := range others {
		ends[l.bottom] = true
	}
	for _, l := range links {
		if ends[l.top] {
			found = append(found, l)
		}
	}
	return found
}

func (ch chain) trace(box func(*cell) Rect, gutters []int) Route {
	first, last := ch.links[0], ch.links[len(ch.links)-1]
	upper := box(first.upper)
	points := []Point{{first.top, upper.Y + upper.H}}
	for _, l := range ch.links {
		x := l.top
		for i, track := range l.tracks {
			next, y := l.bottom, gutters[l.upper.row]+track
			if i+1 < len(l.tracks) {
				next = l.detour
			}
			points, x = append(points, Point{x, y}, Point{next, y}), next
		}
	}
	points = append(points, Point{last.bottom, box(last.lower).Y})
	if ch.upward {
		slices.Reverse(points)
	}
	return Route{points, box(ch.label)}
}

func loop(node Rect, e Edge, taken int) Route {
	side, y := node.X+node.W, node.Y+grid/2+taken+loopHeight(e)/2
	turn, out, back := side+loopReach+e.Label.W/2, y-loopGap/2, y+loopGap/2
	return Route{
		Points: []Point{{side, out}, {turn, out}, {turn, back}, {side, back}},
		Label:  Rect{Point{side + loopReach, y - e.Label.H/2}, e.Label},
	}
}
