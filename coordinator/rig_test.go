package coordinator_test

import (
	"context"
	"encoding/json"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/subjects"
)

const ns = subjects.Default

// rig is a server with coordinators that come and go.
type rig struct {
	*client.Client
	t   *testing.T
	ctx context.Context
	url string
	nc  *nats.Conn
	js  jetstream.JetStream
	// These are settings of each coordinator that starts from now on.
	index      string
	maxBytes   int64
	acceptLoss bool
}

func newRig(t *testing.T) *rig {
	t.Helper()
	t.Parallel()
	return openRig(t)
}

func openRig(t *testing.T) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, url: natstest.Server(t).ClientURL()}
	r.nc = natstest.Connect(t, r.url)
	r.js = must(jetstream.New(r.nc))(t)
	r.Client = must(client.New(r.nc, client.Config{Patience: time.Minute}))(t)
	return r
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func (r *rig) check(err error) {
	r.t.Helper()
	must(0, err)(r.t)
}

func (r *rig) sources(yaml string) []schemas.Source {
	r.t.Helper()
	if yaml == "" {
		return nil
	}
	set, findings := machine.Parse(machine.File{Name: "test.yaml", Data: []byte(yaml)})
	r.check(findings.Err())
	return set.Sources
}

func (r *rig) standBy(yaml string) *coordinator.Coordinator {
	r.t.Helper()
	c := must(coordinator.Start(r.ctx, natstest.Connect(r.t, r.url), coordinator.Config{
		TrustSync: true, Index: r.index, MaxBytes: r.maxBytes, AcceptLoss: r.acceptLoss,
		Sources: r.sources(yaml), Lease: time.Second, Log: zerolog.New(zerolog.NewTestWriter(r.t)),
	}))(r.t)
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) lead(yaml string) *coordinator.Coordinator {
	r.t.Helper()
	c := r.standBy(yaml)
	receive(r, c.Leading())
	return c
}

func receive[T any](r *rig, c <-chan T) (v T) {
	r.t.Helper()
	select {
	case v = <-c:
	case <-r.ctx.Done():
		r.t.Fatal("nothing came")
	}
	return v
}

func (r *rig) serve(agent string, handler stageworker.Handler) {
	r.t.Helper()
	w := stageworker.New(natstest.Connect(r.t, r.url), stageworker.Config{})
	w.Handle(agent, handler)
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(r.ctx) })
	r.t.Cleanup(func() {
		w.Abort()
		running.Wait()
	})
	receive(r, w.Ready())
}

func suffix(text string) stageworker.Handler {
	return stageworker.Text(func(_ context.Context, in string) (string, error) { return in + text, nil })
}

func (r *rig) events(eventType schemas.EventType) <-chan schemas.Event {
	r.t.Helper()
	events := make(chan schemas.Event, 10_000)
	must(r.nc.Subscribe(ns.Event("*", "*", eventType), func(msg *nats.Msg) {
		var e schemas.Event
		if err := json.Unmarshal(msg.Data, &e); err != nil {
			r.t.Errorf("event %q: %v", msg.Data, err)
		}
		events <- e
	}))(r.t)
	r.check(r.nc.Flush())
	return events
}

func (r *rig) publish(subject, body string) {
	r.t.Helper()
	must(r.js.Publish(r.ctx, subject, []byte(body)))(r.t)
}

func (r *rig) start(machine, id string) {
	r.t.Helper()
	must(r.Start(r.ctx, client.Start{Machine: machine, ID: id, Input: id}))(r.t)
}

func (r *rig) wantOutput(id, want string) {
	r.t.Helper()
	run := must(r.Wait(r.ctx, id))(r.t)
	if run.Output == nil || *run.Output != want {
		r.t.Fatalf("run %s is %s, want the output %q", id, schemas.JSON(run), want)
	}
}

func (r *rig) history(id string, eventType schemas.EventType) (events []schemas.Event) {
	r.t.Helper()
	for e, err := range r.History(r.ctx, id) {
		r.check(err)
		if e.Type == eventType {
			events = append(events, e)
		}
	}
	return events
}

// write speaks as a worker.
func (r *rig) write(agent, run string, w protocol.Write) protocol.Reply {
	r.t.Helper()
	w.V = schemas.Version
	var reply protocol.Reply
	r.check(codec.Unpack(must(r.nc.RequestWithContext(r.ctx, topology.Write(ns, agent, run), codec.Pack(&w)))(r.t).Data, &reply))
	return reply
}

const pipeline = `
agents:
  - { id: line, type: sequential, sub_agents: [first, second] }
`

const gate = `
fsm:
  name: gate
  initialState: ask
  context:
    verdict: { type: enum, values: [go, again] }
    notes: { type: list }
  states:
    ask:
      requires:
        - { name: verdict, from: user }
        - { name: notes, from: event, required: false }
      transitions:
        - { toState: done, guards: ["context.verdict == 'go'"] }
        - { toState: ask, onTransition: [{ assign: { verdict: "" } }] }
    done: { terminal: true, output: "{{ visits.ask }} {{ context.notes }}" }
`
