package stageworker

import (
	"fmt"
	"time"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
)

// fruitlessFor is how long pulls may get nowhere before the worker says so.
const fruitlessFor = 5 * time.Second

// fruitless is a spell in which JetStream has served no pull.
type fruitless struct {
	since time.Time
	told  bool
}

// pullSubject goes through JetStream's domain from outside it, since a leaf link bars the plain subject.
func (q *queue) pullSubject(welcome protocol.Welcome) string {
	if q.via != "" || welcome.Domain == q.w.domain() {
		return q.via + topology.Pull(q.w.ns, q.agent)
	}
	return topology.PullIn(q.w.ns, welcome.Domain, q.agent)
}

// pullFailed takes a pull's refusal, or with no reason, its loss. It is called with q.mu held.
func (q *queue) pullFailed(now time.Time, reason string) {
	_, _ = fmt.Sscanf(reason, "Exceeded MaxRequestBatch of %d", &q.credit.most) // any other leaves it as it is
	if q.fruitless.since.IsZero() {
		q.fruitless.since = now
	}
	// While no coordinator answers either, the hellos tell of the outage.
	if q.fruitless.told || q.welcome.asked.Sub(q.fruitless.since) < fruitlessFor {
		return
	}
	q.fruitless.told = true
	advice := "see that these credentials, and any leaf link, may publish there"
	if q.welcome.Domain == "" {
		advice = "behind a leaf node, give the mesh's JetStream a domain; otherwise " + advice
	}
	q.log.Warn().Str("subject", q.pullTo).Str("reason", reason).Msg("a coordinator answers, but JetStream serves no pull: " + advice)
}

// pullServed is called with q.mu held.
func (q *queue) pullServed() {
	if q.fruitless.told {
		q.log.Info().Msg("JetStream serves pulls again")
	}
	q.fruitless = fruitless{}
}

// waited hears of a write that has had no verdict since some time, with the mesh's reason if it has no room.
func (w *Worker) waited(since time.Time, reason string) {
	if reason != "" {
		w.fullLog.Warn().Str("reason", reason).Msg("the mesh cannot store a call's work; trying again")
	}
	select {
	case <-w.stopping:
	default:
		return
	}
	if w.patience > 0 && (reason != "" || time.Since(since) > w.patience) && w.aborted.Err() == nil {
		w.log.Warn().Msg("stopping without the results that the mesh does not take; their calls will run again")
		w.abort()
	}
}
