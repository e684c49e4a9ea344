package door

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
)

// relay sends on what a worker says of a function, if its key has that function's workflow, and sends the replies
// back. Whatever it loses is lost as on the network, which the protocol allows.
type relay struct {
	*Door
	leader *service.Leader
	// replies is followed, in a reply's subject, by that to which it goes back.
	replies string
	told    map[string]bool // the functions whose cancels are passed on

	mu      sync.Mutex
	pullers map[pullerID]*puller
}

type pullerID struct{ agent, worker string }

// puller is the way back for one worker's summons, whose subjects do not say which pull they answer.
type puller struct {
	replies string
	latest  atomic.Pointer[string] // reply subject
	used    time.Time
	stop    func()
}

// pullerIdle outlasts any pull of a worker with a key.
const pullerIdle = 10 * time.Second

func (d *Door) serveRelay(l *service.Leader) error {
	r := &relay{Door: d, leader: l, replies: d.Conn.NewInbox() + ".", told: map[string]bool{}, pullers: map[pullerID]*puller{}}
	l.Term.Every(pullerIdle, func() { r.forget(time.Now().Add(-pullerIdle)) })
	context.AfterFunc(l.Term, func() { r.forget(time.Now().Add(pullerIdle)) })
	return errors.Join(
		bus.Serve(l.Term.Group, d.Conn, r.replies+">", func(msg *nats.Msg) {
			bus.Reply(d.Conn, strings.TrimPrefix(msg.Subject, r.replies), msg.Header, msg.Data)
		}),
		bus.Serve(l.Term.Group, d.Conn, topology.Relay(d.Namespace, "*")+">", r.pass),
	)
}

func (r *relay) pass(msg *nats.Msg) {
	ns := r.Namespace
	subject, agent := topology.Relayed(ns, msg.Subject)
	if agent == "" || !r.leader.Term.Seated() {
		return
	}
	if !r.told[agent] {
		via := topology.Via(ns, topology.WorkflowOf(agent))
		err := bus.Serve(r.leader.Term.Group, r.Conn, topology.Cancel(ns, agent, "*", "*"), func(cancel *nats.Msg) { _ = r.Conn.Publish(via+cancel.Subject, nil) })
		r.told[agent] = err == nil
	}
	switch {
	case msg.Reply == "":
		_ = r.Conn.Publish(subject, msg.Data)
	case subject != topology.Pull(ns, agent):
		_ = r.Conn.PublishRequest(subject, r.replies+msg.Reply, msg.Data)
	default:
		if p := r.puller(pullerID{agent, msg.Header.Get(protocol.PullerHeader)}, msg.Reply); p != nil {
			_ = r.Conn.PublishRequest(topology.PullIn(ns, r.Service.Store.Domain, agent), p.replies+msg.Reply, msg.Data)
		}
	}
}

// puller returns nil if there is no way back.
func (r *relay) puller(id pullerID, reply string) *puller {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.pullers[id]
	if p == nil && r.leader.Term.Err() == nil {
		p = &puller{replies: r.Conn.NewInbox() + "."}
		var err error
		if p.stop, err = r.Conn.Listen(p.replies+">", func(msg *nats.Msg) { r.deliver(p, msg) }); err != nil {
			return nil
		}
		r.pullers[id] = p
	}
	if p != nil {
		p.used = time.Now()
		p.latest.Store(&reply)
	}
	return p
}

// deliver puts a summon's reply subject in a header, since only the server may send with such a one.
func (r *relay) deliver(p *puller, msg *nats.Msg) {
	if to, isStatus := strings.CutPrefix(msg.Subject, p.replies); isStatus {
		bus.Reply(r.Conn, to, msg.Header, msg.Data)
	} else {
		bus.Reply(r.Conn, *p.latest.Load(), nats.Header{protocol.AckHeader: {msg.Reply}}, msg.Data)
	}
}

func (r *relay) forget(unusedSince time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.pullers, func(_ pullerID, p *puller) bool {
		if p.used.Before(unusedSince) {
			p.stop()
		}
		return p.used.Before(unusedSince)
	})
}
