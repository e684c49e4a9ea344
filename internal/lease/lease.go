// Package lease decides which worker may have a call. JetStream alone cannot say: it hands out a summon
// again after a restart, and a queue that is rebuilt knows nothing of the workers that are still busy.
//
// It has no clock, so the simulator runs the same decisions as a coordinator.
package lease

import (
	"maps"
	"sync"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// Silence is how long a worker may go unheard. It speaks three times a lease, and has lost its place
// once it has missed two turns.
func Silence(lease time.Duration) time.Duration { return lease * 7 / 10 }

// Grace is how much longer a claim must wait if nobody has spoken for its call. A leader that began
// after the call went out has heard from all live workers after one turn.
func Grace(call *schemas.Call, began, now schemas.Time, lease time.Duration) time.Duration {
	if call.Sent >= began || call.Released {
		return 0
	}
	return max(began.Add(lease*4/10).Sub(now), 0)
}

// Table holds who was last heard from for each call. The zero value is empty, and safe for concurrent use.
type Table struct {
	mu    sync.Mutex
	heard map[key]sign
}

type key struct{ run, token string }

type sign struct {
	holder string
	at     time.Time
}

// Heard reports whether anyone has spoken for a write's call, and whether that is another worker, and alive.
func (t *Table) Heard(run string, w *schemas.Write, now time.Time, lease time.Duration) (known, others bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	last, known := t.heard[key{run, w.Token}]
	return known, known && last.rivals(w, now, lease)
}

func (s sign) rivals(w *schemas.Write, now time.Time, lease time.Duration) bool {
	return s.holder != w.Holder && now.Sub(s.at) < Silence(lease)
}

// Renew notes a sign of life, and reports false if the call is another's. The call's holder decides;
// while it names none, the first to speak keeps it. Call is nil if it has just closed.
func (t *Table) Renew(run string, w *schemas.Write, call *schemas.Call, now time.Time, lease time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	k := key{run, w.Token}
	if call != nil && call.Holder != "" {
		if call.Holder != w.Holder { // a later claim in the same revision has won
			return false
		}
	} else if last, known := t.heard[k]; known && last.rivals(w, now, lease) {
		return false
	}
	if t.heard == nil {
		t.heard = map[key]sign{}
	}
	t.heard[k] = sign{w.Holder, now}
	return true
}

// Drop forgets a worker that has given its call back.
func (t *Table) Drop(run string, w *schemas.Write) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if k := (key{run, w.Token}); t.heard[k].holder == w.Holder {
		delete(t.heard, k)
	}
}

// Sweep forgets whoever has not spoken for a whole lease.
func (t *Table) Sweep(now time.Time, lease time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.heard, func(_ key, last sign) bool { return now.Sub(last.at) > lease })
}
