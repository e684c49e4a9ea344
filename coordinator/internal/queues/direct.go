package queues

import (
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
)

// Offer takes a worker's offer to be sent summons on a subject of its own.
func (q *Queues) Offer(agent string, offer protocol.Offer, to string) {
	p := &q.parts
	taker := admission.Taker{Worker: offer.Worker, To: to, Until: time.Now().Add(p.Lease / 2)}
	switch {
	case to == "" || topology.Reserved(to):
	case offer.Direct == protocol.DirectProbe:
		bus.Reply(p.Conn, to, nil, nil)
		bus.Reply(p.Conn, to, nil, nil)
	case offer.Direct == protocol.DirectOn && !offer.Leaving:
		taker.Slots = min(max(offer.Slots, 0), maxSlots)
	}
	p.Calls.Offer(agent, taker)
}

// HearBounces listens for the server's word that a worker has gone, so that its summon need not wait out a lease.
func (q *Queues) HearBounces() error {
	p := &q.parts
	return bus.Serve(p.Tasks, p.Conn, q.bounces+"*", func(m *nats.Msg) {
		if number, err := strconv.ParseUint(strings.TrimPrefix(m.Subject, q.bounces), 10, 64); err == nil && m.Header.Get("Status") == "503" {
			p.Calls.Bounced(number)
		}
	})
}

// Send sends a first summon to a worker's own subject or, with none, to the queue. It does not wait to hear that it has arrived.
func (q *Queues) Send(s *admission.Summon, to string, number uint64) {
	switch {
	case s.Data == nil:
	case to == "":
		_ = q.parts.Store.Queue.Send(q.subject(s), s.Data) // it is confirmed later
	default:
		_ = q.parts.Conn.PublishRequest(to, q.bounces+strconv.FormatUint(number, 10), s.Data) // its worker's silence tells
	}
}
