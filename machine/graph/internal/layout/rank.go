package layout

import "slices"

// rank numbers the nodes' levels so that only self-loops join nodes of one level, and only edges that
// close a cycle go up.
func rank(nodes int, edges []Edge) []int {
	// The search takes the usual path first, so that a side path that rejoins it is the one to go up.
	out := make([][]int, nodes)
	for _, aside := range []bool{false, true} {
		for _, e := range edges {
			if e.Aside == aside {
				out[e.From] = append(out[e.From], e.To)
			}
		}
	}
	var finished []int
	seen, finish := make([]bool, nodes), make([]int, nodes)
	var search func(int)
	search = func(n int) {
		if seen[n] {
			return
		}
		seen[n] = true
		for _, next := range out[n] {
			search(next)
		}
		finish[n], finished = len(finished), append(finished, n)
	}
	for n := range nodes {
		search(n)
	}

	below, above := make([][]int, nodes), make([]int, nodes)
	for _, e := range edges {
		upper, lower := e.From, e.To
		if finish[upper] < finish[lower] {
			upper, lower = lower, upper
		}
		if upper != lower {
			below[upper] = append(below[upper], lower)
			above[lower]++
		}
	}
	ranks := make([]int, nodes)
	for _, n := range slices.Backward(finished) {
		for _, lower := range below[n] {
			ranks[lower] = max(ranks[lower], ranks[n]+1)
		}
	}
	// A node sinks as far as it can if that shortens more edges than it lengthens.
	for _, n := range finished {
		if len(below[n]) > above[n] {
			ranks[n] = ranks[slices.MinFunc(below[n], func(a, b int) int { return ranks[a] - ranks[b] })] - 1
		}
	}
	return ranks
}
