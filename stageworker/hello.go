package stageworker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// welcome is the coordinator's last answer to a hello.
type welcome struct {
	protocol.Welcome
	asked time.Time
	// The queue's consumer may have been replaced if either count has moved on since.
	epoch, rechecks uint64
}

func (w *welcome) lease() time.Duration { return time.Duration(w.LeaseMS) * time.Millisecond }

// clock converts to the mesh's time, erring late.
func (w *welcome) clock(now time.Time) schemas.Time { return w.Now.Add(now.Sub(w.asked)) }

var (
	errNewer   = errors.New("upgrade this worker")
	errRefused = errors.New("the agent has no queue")
)

func newer(what string, version int) error {
	return fmt.Errorf("the %s has protocol version %d, and this worker knows only %d: %w",
		what, version, schemas.Version, errNewer)
}

// greet says hello for as long as ctx lasts, and then goodbye.
func (q *queue) greet(ctx context.Context) {
	pause, answered, warned, refused := minPause, time.Now(), false, false
	for ctx.Err() == nil {
		wait := pause
		switch every, err := q.hello(ctx); {
		case err == nil:
			if warned || refused {
				q.log.Info().Msg("a coordinator answers again")
				q.w.link.expire(time.Now(), true) // what the last one left unanswered need not sit out its wait
			}
			wait, pause, answered, warned, refused = every, minPause, time.Now().Add(every), false, false
		case errors.Is(err, errNewer):
			q.w.fail(err)
			return
		case errors.Is(err, errRefused):
			if !refused && time.Since(answered) > minPatience {
				refused = true
				q.log.Warn().Err(err).Msg("the coordinator turns this worker away; still trying")
			}
			pause = min(2*pause, maxPause)
		default:
			pause = min(2*pause, maxPause)
			if !warned && time.Since(answered) > minPatience {
				warned = true
				q.log.Warn().Err(err).Str("namespace", string(q.w.ns)).Msg("no coordinator answers; still trying")
			}
			q.w.link.leaveIfStranded(answered)
		}
		select {
		case <-time.After(wait):
		case <-q.greetNow:
		case <-ctx.Done():
		}
	}
	// Unheard, the worker is forgotten after a lease.
	_ = q.w.link.conn.Publish(q.via+topology.Worker(q.w.ns, q.agent), q.greeting(true))
}

func (q *queue) greeting(leaving bool) []byte {
	q.mu.Lock()
	defer q.mu.Unlock()
	hello := q.aboutItself()
	hello.Leaving = leaving
	return []byte(schemas.JSON(hello))
}

// aboutItself is called with q.mu held.
func (q *queue) aboutItself() schemas.Hello {
	hello := schemas.Hello{Worker: q.w.id, Host: q.w.host, Slots: q.w.slots, Running: q.busy}
	if !q.closing {
		hello.Entry = q.entry
	}
	if q.welcome.Yield { // the leader queues calls by the slots that it is told of
		hello.Slots = 0
	}
	return hello
}

// relay returns the prefix through which a key for a workflow reaches its functions' subjects, or "" for any other agent.
func (q *queue) relay() string {
	if workflow := topology.WorkflowOf(q.agent); workflow != "" {
		return topology.Via(q.w.ns, workflow)
	}
	return ""
}

// ask sends a hello, and returns the way by which it was answered. Only a key for a workflow leads anywhere through the
// relay, so that is tried first, until one way has brought a welcome. Only the greeter changes q.via.
func (q *queue) ask(ctx context.Context) (reply *nats.Msg, via string, err error) {
	ways := []string{q.via}
	if q.welcome.LeaseMS == 0 && q.relay() != "" {
		ways = []string{q.relay(), ""}
	}
	for _, via = range ways {
		if reply, err = bus.Request(ctx, q.w.link.conn, via+topology.Worker(q.w.ns, q.agent), q.greeting(false), minPatience); err == nil {
			break
		}
	}
	return reply, via, err
}

// hello returns how soon the next is due.
func (q *queue) hello(ctx context.Context) (every time.Duration, err error) {
	if !q.w.link.conn.IsConnected() {
		return 0, errors.New("not connected to NATS")
	}
	q.mu.Lock()
	next := welcome{asked: time.Now(), epoch: q.w.link.epoch(), rechecks: q.rechecks}
	q.mu.Unlock()
	reply, via, err := q.ask(ctx)
	if err != nil {
		return 0, err
	}
	err = json.Unmarshal(reply.Data, &next.Welcome)
	if next.V > schemas.Version {
		return 0, newer("mesh", next.V)
	}
	if next.Refused != "" {
		return 0, fmt.Errorf("%w: %s", errRefused, next.Refused)
	}
	if err != nil || next.LeaseMS <= 0 {
		return 0, fmt.Errorf("the reply to a hello is no welcome: %q", codec.Cut(string(reply.Data), 200))
	}
	q.mu.Lock()
	first := q.welcome.LeaseMS == 0
	q.follow(next)
	q.via = via
	q.welcome, q.pullTo = next, q.pullSubject(next.Welcome)
	q.pull()
	q.renewOffer()
	q.mu.Unlock()
	if first {
		q.w.welcomed()
	}
	if next.Yield {
		return next.lease() / 10, nil // so that calls do not wait long for a worker that has gone
	}
	return next.lease() / 3, nil
}

// recheck notes that the consumer may be gone or new, and asks. It is called with q.mu held.
func (q *queue) recheck() {
	q.rechecks++
	task.Signal(q.greetNow)
}

// served follows a pull that a consumer has answered. If the last was not, the consumer may have been made since the
// welcome: a leader takes a moment to notice that the old one is gone. It is called with q.mu held.
func (q *queue) served() {
	if q.unserved {
		q.unserved = false
		q.recheck()
	}
}
