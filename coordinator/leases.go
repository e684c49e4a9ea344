package coordinator

import (
	"time"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/internal/lease"
	"github.com/stagebell/stagebell/schemas"
)

// leases is a term's table of workers, on this host's monotonic clock.
type leases struct{ table lease.Table }

// deferral answers a claim without the reducer.
type deferral struct{ *schemas.Reply }

func (d deferral) Error() string { return string(d.Verdict) }

// mayClaim holds back a claim while the call may be with a worker that is alive, or its agent's rate is used up.
func (w *workerRequest) mayClaim(a *actor) error {
	call := reducer.OpenCall(a.record, w.write.Token)
	if call == nil || call.Callee != w.agent {
		return nil // the reducer says why not
	}
	known, others := w.leases.table.Heard(w.run, &w.write, time.Now(), w.config.Lease)
	if others {
		return deferral{taken(lease.Silence(w.config.Lease))}
	}
	if wait := lease.Grace(call, w.began, w.clock.now(), w.config.Lease); !known && wait > 0 && !w.config.Alone {
		return deferral{later(wait)}
	}
	limit, err := w.limitOf(w.agent)
	if err != nil {
		return deferral{later(time.Second)}
	}
	if limit.Interval > 0 {
		if wait := w.rates.wait(w.agent, w.write.Holder, limit.Interval, time.Now()); wait > 0 {
			return deferral{later(wait)}
		}
	}
	return nil
}

// mayRelease stops a worker from giving back what another holds.
func (w *workerRequest) mayRelease(*actor) error {
	if _, others := w.leases.table.Heard(w.run, &w.write, time.Now(), w.config.Lease); others {
		return deferral{taken(lease.Silence(w.config.Lease))}
	}
	return nil
}

func (l *leases) renew(run string, w *schemas.Write, record *schemas.Record, length time.Duration) bool {
	return l.table.Renew(run, w, reducer.OpenCall(record, w.Token), time.Now(), length)
}

func (l *leases) drop(run string, w *schemas.Write) { l.table.Drop(run, w) }

func (l *leases) sweep(length time.Duration) { l.table.Sweep(time.Now(), length) }
