package door

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

func (d *Door) serveWorkers(l *service.Leader) error {
	err := bus.Serve(l.Term.Group, d.Conn, topology.Worker(d.Namespace, "*"), func(msg *nats.Msg) { d.welcome(l, msg) })
	// Before any claim is granted: a worker may be pulling by a welcome that is older than its agent's entry.
	l.Queues.AnnounceEntries(true)
	l.Term.Every(time.Second, func() { l.Queues.AnnounceEntries(false) })
	return errors.Join(err, bus.Serve(l.Term.Group, d.Conn, topology.Write(d.Namespace, "*", "*"), func(msg *nats.Msg) { d.write(l, msg) }), d.serveRelay(l))
}

// HearWorkers keeps the roster until the tasks end, whoever leads.
func (d *Door) HearWorkers(tasks *task.Group) error {
	return bus.Serve(tasks, d.Conn, topology.Worker(d.Namespace, "*"), func(msg *nats.Msg) { d.hear(msg) })
}

// hear returns a hello and its agent, which is "" if it cannot be read.
func (d *Door) hear(msg *nats.Msg) (agent string, hello protocol.Offer) {
	const maxHello = 1 << 10
	agent = topology.Unescape(topology.Split(msg.Subject)[1])
	if len(msg.Data) > maxHello || json.Unmarshal(msg.Data, &hello) != nil || naming.CheckCallee("agent", agent) != nil {
		return "", hello
	}
	d.Service.Roster.Note(agent, hello.Hello)
	return agent, hello
}

func (d *Door) welcome(l *service.Leader, msg *nats.Msg) {
	agent, offer := d.hear(msg)
	if agent == "" || !l.Term.Seated() {
		return
	}
	hello := offer.Hello
	if offer.Direct != "" || hello.Leaving {
		l.Queues.Offer(agent, offer, msg.Reply)
	}
	if d.Service.Roster.Overtakes(agent, hello, d.Service.Catalog.Entry(agent)) {
		l.Queues.AnnounceEntry(agent)
	}
	if offer.Direct != "" || hello.Leaving {
		return
	}
	ticket, ok := l.Admission.Admit("", 0)
	if !ok {
		return
	}
	l.Term.Go(func() {
		defer ticket.Release()
		welcome, err := l.Queues.Welcome(agent)
		if err == nil {
			welcome.Yield = d.Service.Roster.Yields(agent, hello, d.Service.Catalog.Entry(agent))
			bus.Reply(d.Conn, msg.Reply, nil, []byte(schemas.JSON(welcome)))
		} else if l.Term.Err() == nil {
			d.turnAway(msg, err)
		}
		l.Term.Setback(err, "making the queue of agent "+agent)
	})
}

// turnAway answers a hello with the cause, in place of a welcome.
func (d *Door) turnAway(hello *nats.Msg, cause error) {
	bus.Reply(d.Conn, hello.Reply, nil, []byte(schemas.JSON(map[string]any{"v": schemas.Version, "refused": cause.Error()})))
}

var packedDone = codec.Pack(&protocol.Reply{Verdict: protocol.VerdictDone})

func (d *Door) write(l *service.Leader, msg *nats.Msg) {
	if !l.Term.Seated() {
		return
	}
	w, err := readWrite(msg)
	answer := func(reply protocol.Reply, refusal error) {
		switch {
		case refusal != nil:
			d.refuse(l, msg, w.Run, refusal)
		case reply.Verdict == protocol.VerdictDone:
			bus.Reply(d.Conn, msg.Reply, nil, packedDone)
		default:
			bus.Reply(d.Conn, msg.Reply, nil, codec.Pack(&reply))
		}
	}
	if err != nil {
		answer(protocol.Reply{}, err)
	} else {
		d.Service.Write(l, w, answer)
	}
}

func readWrite(msg *nats.Msg) (*service.Write, error) {
	tokens := topology.Split(msg.Subject)
	w := &service.Write{Agent: topology.Unescape(tokens[1]), Size: len(msg.Data)}
	if err := naming.Check("run id", tokens[2]); err != nil {
		return w, err
	}
	w.Run = tokens[2]
	if err := codec.Unpack(msg.Data, &w.Write); err != nil {
		return w, fmt.Errorf("the write cannot be read: %w", err)
	}
	return w, w.Check()
}

// keepPatience bounds how long a wrong write holds its ticket, since each that is sent again takes another.
const keepPatience = 5 * time.Second

// refuse keeps a write that is wrong, and says so to its worker. Under overload, or if it cannot be kept soon,
// it says nothing, and the worker asks again.
func (d *Door) refuse(l *service.Leader, msg *nats.Msg, run string, cause error) {
	ticket, ok := l.Admission.Admit("", len(msg.Data))
	if !ok {
		return
	}
	l.Term.Go(func() {
		defer ticket.Release()
		refusal := schemas.Refusal{Time: d.Service.Clock.Now(), Subject: msg.Subject, Run: run, Body: msg.Data}
		ctx, cancel := context.WithTimeout(l.Term, keepPatience)
		defer cancel()
		if d.Service.Refusals.Keep(ctx, refusal, cause, "", false) == nil {
			bus.Reply(d.Conn, msg.Reply, nil, codec.Pack(new(service.Invalid(cause))))
		}
	})
}
