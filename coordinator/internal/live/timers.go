package live

import (
	"container/heap"

	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Sooner signals that the earliest timer may have changed.
func (t *Table) Sooner() <-chan struct{} { return t.sooner }

// TakeDue clears up to limit timers that are due by now, and returns their runs, and when the next is due
// or 0. A run's next revision sets its timer again.
func (t *Table) TakeDue(now schemas.Time, limit int) (runs []string, next schemas.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(t.timers) > 0 {
		first := t.timers[0]
		if first.due > now || len(runs) == limit {
			return runs, first.due
		}
		runs = append(runs, first.row.id())
		t.setDue(first.row, 0)
	}
	return runs, 0
}

func (t *Table) setDue(r *row, due schemas.Time) {
	if r.timer != 0 && t.timers[r.timer-1].due == due {
		return
	}
	if r.timer != 0 {
		heap.Remove(&t.timers, int(r.timer-1))
	}
	if due == 0 {
		return
	}
	heap.Push(&t.timers, timer{r, due})
	if r.timer == 1 {
		task.Signal(t.sooner)
	}
}

type timer struct {
	row *row
	due schemas.Time
}

// timers is a [container/heap], by when they are due.
type timers []timer

func (h timers) Len() int           { return len(h) }
func (h timers) Less(i, j int) bool { return h[i].due < h[j].due }

func (h timers) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].row.timer, h[j].row.timer = int32(i+1), int32(j+1)
}

func (h *timers) Push(x any) {
	t := x.(timer)
	*h = append(*h, t)
	t.row.timer = int32(len(*h))
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	r := (*h)[last].row
	r.timer, (*h)[last], *h = 0, timer{}, (*h)[:last]
	return r
}
