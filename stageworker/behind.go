package stageworker

import "github.com/stagebell/stagebell/internal/task"

// A worker is behind if another entry of its agent has been applied. It then yields: it takes no calls, for as long as
// a worker with the applied entry lives. Each function here is called with q.mu held.

// follow yields or not, as a welcome says. One that was asked for before the last recheck cannot end the yielding.
func (q *queue) follow(next welcome) {
	switch {
	case next.Yield && !q.welcome.Yield:
		q.log.Warn().Msg("another entry of this agent is applied, so this worker leaves its calls to those that have it")
	case q.welcome.Yield && !next.Yield && !q.closing:
		q.log.Info().Msg("taking this agent's calls again")
		task.Signal(q.greetNow) // to tell of its slots
	}
	q.yielding = next.Yield || q.yielding && next.rechecks != q.rechecks
	if q.yielding {
		q.stopClaims()
	}
}

// announced takes the hash of the applied entry.
func (q *queue) announced(applied string) {
	if q.entry != "" && (q.entry != applied || q.yielding) {
		q.doubt()
		q.recheck()
	}
}

// doubt has a worker that may be behind yield until its next welcome.
func (q *queue) doubt() {
	if q.entry != "" {
		q.yielding = true
		q.stopClaims()
	}
}

// stopClaims gives back the calls that have not begun.
func (q *queue) stopClaims() {
	for d := range q.held {
		if d.phase == claiming {
			d.stop(errAborted)
		}
	}
}
