package coordinator

import (
	"maps"
	"sync"
	"time"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/schemas"
)

// leases holds who was last heard from for each call. JetStream alone cannot say: it hands out a summon
// again after a restart, and a queue that is rebuilt knows nothing of the workers that are still busy.
type leases struct {
	mu    sync.Mutex
	heard map[leaseKey]lease
}

type leaseKey struct{ run, token string }

type lease struct {
	holder string
	at     time.Time
}

// Workers speak three times a lease. One that has missed two turns has lost its place, and a new
// leader has heard from all after one.
func silence(lease time.Duration) time.Duration { return lease * 7 / 10 }
func grace(lease time.Duration) time.Duration   { return lease * 4 / 10 }

// deferral answers a claim without the reducer.
type deferral struct{ *schemas.Reply }

func (d deferral) Error() string { return string(d.Verdict) }

// mayClaim holds back a claim while the call may be with a worker that is alive.
func (w *workerRequest) mayClaim(a *actor) error {
	call := reducer.OpenCall(a.record, w.write.Token)
	if call == nil || call.Callee != w.agent {
		return nil // the reducer says why not
	}
	known, others := w.heard()
	if others {
		return deferral{taken(silence(w.config.Lease))}
	}
	wait := w.began.Add(grace(w.config.Lease)).Sub(w.clock.now())
	if !known && wait > 0 && call.Sent < w.began && !call.Released && !w.config.Alone {
		return deferral{later(wait)}
	}
	return nil
}

// mayRelease stops a worker from giving back what another holds.
func (w *workerRequest) mayRelease(*actor) error {
	if _, others := w.heard(); others {
		return deferral{taken(silence(w.config.Lease))}
	}
	return nil
}

// heard reports whether anyone has spoken for the call, and whether that is another worker, and alive.
func (w *workerRequest) heard() (known, others bool) {
	w.leases.mu.Lock()
	defer w.leases.mu.Unlock()
	last, known := w.leases.heard[leaseKey{w.run, w.write.Token}]
	return known, known && last.holder != w.write.Holder && time.Since(last.at) < silence(w.config.Lease)
}

// renew notes a sign of life, and reports false if the call is another's. The record's holder decides;
// while it names none, the first to speak keeps the call.
func (l *leases) renew(run string, w *schemas.Write, record *schemas.Record, length time.Duration) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	key, call := leaseKey{run, w.Token}, reducer.OpenCall(record, w.Token)
	if last, known := l.heard[key]; known && last.holder != w.Holder && time.Since(last.at) < silence(length) &&
		(call == nil || call.Holder != w.Holder) {
		return false
	}
	if l.heard == nil {
		l.heard = map[leaseKey]lease{}
	}
	l.heard[key] = lease{w.Holder, time.Now()}
	return true
}

func (l *leases) drop(run string, w *schemas.Write) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if key := (leaseKey{run, w.Token}); l.heard[key].holder == w.Holder {
		delete(l.heard, key)
	}
}

func (l *leases) sweep(length time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.heard, func(_ leaseKey, last lease) bool { return time.Since(last.at) > length })
}
