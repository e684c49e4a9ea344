package engine

import (
	"maps"
	"sync"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Leases decides which worker may have a call. JetStream alone cannot say: it hands out a summon again
// after a restart, and a queue that is rebuilt knows nothing of the workers that are still busy.
// It is safe for concurrent use, and a nil one allows everything.
type Leases struct {
	lease time.Duration

	mu       sync.Mutex
	began    schemas.Time
	heard    map[attempt]sign
	suspects suspects
}

type attempt struct{ run, token string }

// sign is who last spoke for an attempt, and when.
type sign struct {
	holder string
	at     time.Time
}

// NewLeases returns the leases of a term.
func NewLeases(lease time.Duration) *Leases {
	return &Leases{lease: lease, heard: map[attempt]sign{}, suspects: suspects{wards: map[string]*ward{}, in: map[attempt]*ward{}}}
}

// Begin says from when the term can hear workers. It need not be called if no worker is older than the term.
func (l *Leases) Begin(now schemas.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.began = now
}

// silence is how long a worker may go unheard. It speaks three times a lease, and has lost its place
// once it has missed two turns.
func (l *Leases) silence() time.Duration { return l.lease * 7 / 10 }

func (l *Leases) alive(key attempt, now time.Time) bool {
	last, known := l.heard[key]
	return known && now.Sub(last.at) < l.silence()
}

func (l *Leases) anotherHolds(key attempt, holder string, now time.Time) bool {
	return l.alive(key, now) && l.heard[key].holder != holder
}

func (l *Leases) mayRelease(run string, w *protocol.Write, now time.Time) Verdict {
	if l == nil {
		return Verdict{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.anotherHolds(attempt{run, w.Token}, w.Holder, now) {
		return Verdict{Verdict: held, RetryIn: l.silence()}
	}
	return Verdict{}
}

func (l *Leases) mayClaim(run string, call *stored.Call, m reducer.Write, at Moment) Verdict {
	if l == nil {
		return Verdict{}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	key := attempt{run, m.Token}
	if l.anotherHolds(key, m.Holder, at.Host) {
		return Verdict{Verdict: held, RetryIn: l.silence()}
	}
	if at.Waited > l.lease/4 { // the holder's signs of life may be waiting behind the claim
		return later(0)
	}
	// A term that began after the call went out has heard from all live workers after one turn.
	_, known := l.heard[key]
	if wait := l.began.Add(l.lease * 4 / 10).Sub(at.Now); wait > 0 && !known && call.Sent < l.began && !call.Released {
		return later(min(wait, l.lease/40)) // the call may well end sooner, and the claimant has a slot tied up
	}
	losses := reducer.Losses(call, m.Write)
	if losses > 0 && losses < reducer.MaxLosses && !l.mayBegin(key, wardOf(m), losses, at.Host) {
		return later(min(l.lease/10, 250*time.Millisecond))
	}
	if losses >= suspectFrom && losses < reducer.MaxLosses { // now, or a claim for another run could slip in
		l.heard[key] = sign{m.Holder, at.Host}
		l.suspects.begin(key, wardOf(m), losses, at.Host)
		if losses >= aloneFrom && m.Shared {
			verdict := later(0)
			verdict.Alone = true
			return verdict
		}
	}
	return Verdict{Alone: losses >= aloneFrom}
}

// renew notes a sign of life, and reports false if the call is another's. The call's holder decides;
// while it names none, the first to speak keeps it. Call is nil if it has just closed.
func (l *Leases) renew(run string, m reducer.Write, call *stored.Call, now time.Time) bool {
	if l == nil {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	key := attempt{run, m.Token}
	if call != nil && call.Holder != "" {
		if call.Holder != m.Holder { // a later claim in the same step has won
			return false
		}
	} else if l.anotherHolds(key, m.Holder, now) {
		return false
	}
	l.heard[key] = sign{m.Holder, now}
	if call != nil && call.Lost >= suspectFrom {
		l.suspects.add(key, wardOf(m), call.Lost, now)
	}
	return true
}

// drop forgets a worker that has finished a call, or given it back.
func (l *Leases) drop(run string, w *protocol.Write) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	key := attempt{run, w.Token}
	if last, known := l.heard[key]; known && last.holder == w.Holder {
		delete(l.heard, key)
		l.suspects.remove(key, w.Op != protocol.OpRelease || w.Error == nil)
	}
}

// Sweep forgets whoever has not spoken for a whole lease.
func (l *Leases) Sweep(now time.Time) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, last := range l.heard {
		if now.Sub(last.at) > l.lease {
			delete(l.heard, key)
			l.suspects.remove(key, false)
		}
	}
	maps.DeleteFunc(l.suspects.wards, func(_ string, w *ward) bool { return len(w.out) == 0 && now.Sub(w.widened) > l.lease })
}
