package live

import "github.com/stagebell/stagebell/schemas"

// Sooner signals that the earliest timer may have changed.
func (t *Table) Sooner() <-chan struct{} { return t.sooner }

// TakeDue clears up to limit timers that are due by now, and returns their runs, and when the next is due
// or 0. A run's next revision sets its timer again.
func (t *Table) TakeDue(now schemas.Time, limit int) (runs []string, next schemas.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.timers) > 0 {
		r := t.timers[0]
		if r.due > now || len(runs) == limit {
			return runs, r.due
		}
		runs = append(runs, r.id)
		t.setDue(r, 0)
	}
	return runs, 0
}

// timers is a [container/heap] of rows, by when they are due.
type timers []*row

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].due < h[j].due }

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].timer, h[j].timer = int32(i), int32(j)
}

func (h *timers) Push(x any) {
	r := x.(*row)
	r.timer, *h = int32(len(*h)), append(*h, r)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	r := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return r
}
