package election

import (
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/topology"
)

// A standby whose index is up to date leads before one that is behind. Only the former listen at caughtUp, so if there
// is none, the server says so at once, and the latter leads as soon.
const (
	caughtUp = "caught-up" // no id is so short
	// giveWayFor is how long one that is behind leaves a free seat to one that is not.
	giveWayFor = 4 * standbyPoll
)

// showCaughtUp has the coordinator listen at caughtUp, or not.
func (e *Election) showCaughtUp(is bool) {
	if is && e.hide == nil {
		stop, err := e.conn.Listen(topology.Coordinator(e.ns, caughtUp), e.answer)
		if err == nil { // else the next look tries again
			e.hide = stop
		}
	} else if !is && e.hide != nil {
		e.hide()
		e.hide = nil
	}
}

func (e *Election) answer(msg *nats.Msg) { bus.Reply(e.conn, msg.Reply, nil, nil) }

// givesWay reports whether a free seat is to be left to another for now. Since is when it was first left.
func (e *Election) givesWay(since *time.Time) bool {
	if e.hide != nil {
		return false
	}
	if since.IsZero() {
		*since = time.Now()
	}
	if time.Since(*since) > giveWayFor {
		return false
	}
	_, err := bus.Request(e.tasks, e.conn, topology.Coordinator(e.ns, caughtUp), nil, rollTime)
	return err == nil
}
