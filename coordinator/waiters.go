package coordinator

import (
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

const (
	longestWait = time.Minute
	maxWaiters  = 200_000
)

// waiters holds the requests whose reply is a run's end.
type waiters struct {
	mu    sync.Mutex
	runs  map[string][]*waiter
	count int
}

type waiter struct {
	*call
	timer *time.Timer
}

// hold answers a request with the run when it ends, or as it stands after a while. The run's actor
// calls it, so the end cannot slip by.
func (l *leader) hold(r *call, run string, ms int) {
	ws, w := &l.waiters, &waiter{call: r}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.count == maxWaiters {
		r.fail(errBusy)
		return
	}
	if ws.runs == nil {
		ws.runs = map[string][]*waiter{}
	}
	ws.runs[run], ws.count = append(ws.runs[run], w), ws.count+1
	w.timer = time.AfterFunc(time.Duration(min(int64(ms), longestWait.Milliseconds()))*time.Millisecond, func() {
		if ws.remove(run, w) {
			l.tasks.Go(func() { r.answer(l.show(l.ctx, r, schemas.RunRequest{Run: run})) })
		}
	})
}

func (ws *waiters) remove(run string, w *waiter) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	i := slices.Index(ws.runs[run], w)
	if i < 0 {
		return false
	}
	if ws.runs[run], ws.count = slices.Delete(ws.runs[run], i, i+1), ws.count-1; len(ws.runs[run]) == 0 {
		delete(ws.runs, run)
	}
	return true
}

func (ws *waiters) has(run string) bool {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return ws.runs[run] != nil
}

// finish answers those who wait for a run that has ended.
func (ws *waiters) finish(a *actor) {
	ws.mu.Lock()
	list := ws.runs[a.id]
	delete(ws.runs, a.id)
	ws.count -= len(list)
	ws.mu.Unlock()
	if len(list) > 0 {
		view, err := viewOf(a.env, a.record)
		for _, w := range list {
			w.timer.Stop()
			w.answer(view, err)
		}
	}
}

// dismiss sends everyone to the next leader.
func (ws *waiters) dismiss() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, list := range ws.runs {
		for _, w := range list {
			w.timer.Stop()
			w.fail(errors.New("the leader has changed"))
		}
	}
	ws.runs, ws.count = nil, 0
}
