package index

import "github.com/stagebell/stagebell/schemas"

// Sooner signals that the earliest timer may have changed.
func (x *Index) Sooner() <-chan struct{} { return x.sooner }

// TakeDue clears up to limit timers that are due by now, and returns their runs, and when the next is due
// or 0. A run's next revision sets its timer again.
func (x *Index) TakeDue(now schemas.Time, limit int) (runs []string, next schemas.Time) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for len(x.timers) > 0 {
		r := x.timers[0]
		if r.due > now || len(runs) == limit {
			return runs, r.due
		}
		runs = append(runs, r.id)
		x.setDue(r, 0)
	}
	return runs, 0
}

// timers is a [container/heap] of rows, by when they are due.
type timers []*row

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].due < t[j].due }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].timer, t[j].timer = int32(i), int32(j)
}

func (t *timers) Push(x any) {
	r := x.(*row)
	r.timer, *t = int32(len(*t)), append(*t, r)
}

func (t *timers) Pop() any {
	last := len(*t) - 1
	r := (*t)[last]
	(*t)[last], *t = nil, (*t)[:last]
	return r
}
