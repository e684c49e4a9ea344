package door

import (
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
)

// excuse is why nobody can lead, and the subscriptions that say so.
type excuse struct {
	cause error
	tasks *task.Group
}

// Excuse answers what only a leader can with the cause of there being none, until it is called with nil.
// Callers would otherwise take the coordinator for dead. Two must not run at once.
func (d *Door) Excuse(tasks *task.Group, cause error) {
	switch {
	case d.excuse == nil && cause != nil:
		d.excuse = &excuse{cause, task.NewGroup(tasks, tasks.Log)}
		tasks.Setback(d.serveExcuse(d.excuse), "telling callers why nobody leads")
	case d.excuse != nil && cause == nil:
		d.excuse.tasks.End(nil)
		d.excuse = nil
	}
}

func (d *Door) serveExcuse(e *excuse) (err error) {
	serve := func(subject string, handle func(*nats.Msg)) {
		err = errors.Join(err, bus.Serve(e.tasks, d.Conn, subject, handle))
	}
	for name := range d.leaderEndpoints() {
		for _, subject := range []string{topology.API(d.Namespace, name), topology.SubmitterAPI(d.Namespace, "*", name), topology.Forwarded(d.Namespace, name)} {
			serve(subject, func(msg *nats.Msg) { d.reply(msg.Reply, nil, e.cause) })
		}
	}
	stalled := codec.Pack(new(service.Stalled(e.cause)))
	serve(topology.Write(d.Namespace, "*", "*"), func(msg *nats.Msg) { bus.Reply(d.Conn, msg.Reply, nil, stalled) })
	serve(topology.Worker(d.Namespace, "*"), func(msg *nats.Msg) { d.turnAway(msg, e.cause) })
	return err
}
