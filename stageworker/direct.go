package stageworker

import (
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// For a quick call, the queue costs more than the work. So a worker whose last calls were quick offers to take
// summons straight from the leader. Slow ones gain nothing by that, and would lose the queue's lease, which outlasts
// any coordinator.
const (
	quickCall  = 100 * time.Millisecond
	quickCalls = 3
	// directInbox ends the subject on which such summons come.
	directInbox = "direct"
)

// direct is a queue's part in that. The queue's lock guards it, and its methods are called with that held.
type direct struct {
	quick   int // calls in a row
	echoes  int // of the last probe
	offered bool
	last    uint64 // the leader's number for the newest summon
}

func (q *queue) offer(kind protocol.Direct) {
	// One that is lost costs only time: the leader forgets an offer, and is given back what comes in vain.
	_ = q.w.link.conn.PublishRequest(topology.Worker(q.w.ns, q.agent), q.inbox+directInbox, []byte(schemas.JSON(protocol.Offer{Hello: q.aboutItself(), Direct: kind})))
	q.direct.offered = kind == protocol.DirectOn
}

func (q *queue) wantsDirect() bool {
	return q.welcome.Direct && q.via == "" && q.direct.quick >= quickCalls && !q.closing && !q.yielding && q.w.alone.Load() == 0
}

// renewOffer follows each welcome.
func (q *queue) renewOffer() {
	switch {
	case !q.wantsDirect():
		q.withdrawOffer()
	case q.direct.echoes >= 2:
		q.offer(protocol.DirectOn)
	default:
		q.direct.echoes = 0
		q.offer(protocol.DirectProbe)
	}
}

func (q *queue) withdrawOffer() {
	if q.direct.offered {
		q.offer(protocol.DirectOff)
	}
}

// timed notes how long a call has taken, or has taken so far.
func (q *queue) timed(took time.Duration) {
	if took > quickCall {
		q.direct.quick = 0
		q.withdrawOffer()
		return
	}
	q.direct.quick++
	if q.direct.quick == quickCalls {
		q.renewOffer()
	}
}

// receiveDirect takes a summon that no queue has, or the echo of a probe. It takes the lock.
func (q *queue) receiveDirect(m *nats.Msg) {
	d := &delivery{q: q, epoch: q.w.link.epoch(), heard: time.Now()}
	isSummon := m.Reply != "" && readSummon(m.Data, &d.call.Summon) == nil // the leader queues any other after a lease
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case isSummon:
		d.prepare()
		number := lastNumber(m.Reply)
		d.again, q.direct.last = number <= q.direct.last, max(number, q.direct.last)
		if !q.admit(d) {
			q.direct.quick, q.direct.offered = 0, false // the leader drops the offer of a worker that gives a summon back
		}
		if q.closed {
			_ = q.w.link.conn.Publish(d.writeTo, d.pack(&protocol.Write{Op: protocol.OpRelease, Again: d.again}))
		}
	case len(m.Data) == 0 && status(m) == "":
		q.direct.echoes++
		if q.direct.echoes == 2 {
			q.renewOffer()
		}
	}
}
