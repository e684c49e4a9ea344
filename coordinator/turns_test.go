package coordinator_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// counter is an agent whose calls end when the test says so.
type counter struct {
	r     *rig
	began chan string
	mu    sync.Mutex
	ends  map[string]chan error
}

func (r *rig) counter(agent string, slots int) *counter {
	c := &counter{r: r, began: make(chan string, 10_000), ends: map[string]chan error{}}
	w := stageworker.New(natstest.Connect(r.t, r.url), stageworker.Config{Concurrency: slots})
	w.Handle(agent, stageworker.Text(func(ctx context.Context, in string) (string, error) {
		c.began <- in
		select {
		case err := <-c.end(in):
			return in, err
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}))
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(r.ctx) })
	r.t.Cleanup(func() {
		w.Abort()
		running.Wait()
	})
	receive(r, w.Ready())
	return c
}

func (c *counter) end(input string) chan error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ends[input] == nil {
		c.ends[input] = make(chan error, 100)
	}
	return c.ends[input]
}

// next waits for a call to begin, which must have some input.
func (c *counter) next(want string) {
	c.r.t.Helper()
	if got := receive(c.r, c.began); got != want {
		c.r.t.Fatalf("the call for %s begins, want %s", got, want)
	}
}

// serve ends each of the next calls at once, and returns their inputs.
func (c *counter) serve(n int) (inputs []string) {
	for range n {
		inputs = append(inputs, receive(c.r, c.began))
		c.end(inputs[len(inputs)-1]) <- nil
	}
	return inputs
}

func (r *rig) agent(name string) schemas.AgentStatus {
	for status, err := range r.Workers(r.ctx) {
		r.check(err)
		if status.Agent == name {
			return status
		}
	}
	return schemas.AgentStatus{}
}

func (r *rig) wantDelay(id string, want schemas.Delay) {
	r.t.Helper()
	run := must(r.Show(r.ctx, id))(r.t)
	got := run.Delay
	for _, w := range run.Waiting {
		got += w.Delay
	}
	if got != want {
		r.t.Fatalf("run %s is held back by %q, want %q: %s", id, got, want, schemas.JSON(run))
	}
}

const desk = `
agents:
  - { id: clerk, type: external }
  - { id: errand, type: sequential, sub_agents: [clerk] }
---
fsm:
  name: urgent
  initialState: a
  policy: { priority: high }
  states: { a: { call: errand, transitions: [{ toState: done }] }, done: { terminal: true } }
`

func TestPriorityGoesFirstAndEachBatchIsAShare(t *testing.T) {
	r := newRig(t)
	r.lead(desk)
	clerk := r.counter("clerk", 1)
	r.check(r.Pause(r.ctx, "clerk"))
	for i, start := range []client.Start{
		{Machine: "urgent", Input: "low", Priority: schemas.PriorityLow},
		{Machine: "errand", Input: "a", Batch: "a"}, {Machine: "errand", Input: "a", Batch: "a"}, {Machine: "errand", Input: "a", Batch: "a"},
		{Machine: "errand", Input: "b", Batch: "b"}, {Machine: "errand", Input: "none"}, {Machine: "errand", Input: "none"},
		{Machine: "urgent", Input: "high"},
	} {
		id := must(r.Start(r.ctx, start))(t)
		must(r.Until(r.ctx, id, func(*schemas.Run) bool { return r.agent("clerk").Queued > i }))(t)
	}
	r.check(r.Resume(r.ctx, "clerk"))
	if got, want := clerk.serve(8), []string{"high", "a", "b", "none", "a", "none", "a", "low"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if _, err := r.Start(r.ctx, client.Start{Machine: "errand", Priority: "top"}); schemas.CodeOf(err) != schemas.CodeInvalid {
		t.Errorf("an unknown priority gives %v", err)
	}
}

func TestAPausedAgentBeginsNothingThroughATakeover(t *testing.T) {
	r := newRig(t)
	leader := r.lead(desk)
	r.start("clerk", "first")
	r.wantDelay("first", schemas.DelayWorker)
	clerk := r.counter("clerk", 1)
	clerk.next("first")
	r.start("clerk", "in-the-queue")
	r.start("clerk", "held-back")
	r.wantDelay("held-back", schemas.DelayTurn)
	r.check(r.Pause(r.ctx, "clerk"))
	clerk.end("first") <- nil
	r.wantOutput("first", "first")
	leader.Close()
	r.lead("")
	r.start("clerk", "later")
	r.wantDelay("later", schemas.DelayPause)
	if status := r.agent("clerk"); len(clerk.began) > 0 || status.Running > 0 || status.Delay != schemas.DelayPause {
		t.Fatalf("%d calls have begun, and the agent is %+v", len(clerk.began), status)
	}
	r.check(r.Resume(r.ctx, "clerk"))
	clerk.serve(3)
	for _, id := range []string{"in-the-queue", "held-back", "later"} {
		r.wantOutput(id, id)
	}
	if err := r.Pause(r.ctx, "clerc"); schemas.CodeOf(err) != schemas.CodeNotFound {
		t.Errorf("pausing a misspelt name gives %v", err)
	}
}

func TestCallsThatALimitHoldsBackAreQueuedUntilItIsLifted(t *testing.T) {
	for _, limit := range []string{"rate: 1/h", "tokens: 100/h"} {
		t.Run(limit, func(t *testing.T) {
			r := newRig(t)
			r.lead(fmt.Sprintf("agents: [{ id: model, type: external, limit: { %s } }]", limit))
			r.serve("model", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
				return stageworker.Result{Output: "done"}, call.Spend(schemas.Usage{InputTokens: 100, OutputTokens: 1})
			})
			r.start("model", "first")
			r.wantOutput("first", "done")
			for i := range 5 {
				r.start("model", fmt.Sprint("r", i))
			}
			r.wantDelay("r0", schemas.DelayLimit)
			if status := r.agent("model"); status.Queued != 5 || status.Running != 0 || status.Delay != schemas.DelayLimit {
				t.Errorf("the agent is %+v", status)
			}
			must(r.Apply(r.ctx, r.sources("agents: [{ id: model, type: external }]")...))(t)
			for i := range 5 {
				r.wantOutput(fmt.Sprint("r", i), "done")
			}
		})
	}
}

func TestCancelledCallsLeaveNoSummons(t *testing.T) {
	r := newRig(t)
	r.lead(`
fsm:
  name: fan
  initialState: a
  states: { a: { forEach: "lists.range(1000)", call: nobody, concurrency: 1000, transitions: [{ toState: done }] }, done: { terminal: true } }`)
	for i := range 30 {
		r.start("fan", fmt.Sprint("r", i))
	}
	if queued := r.agent("nobody").Queued; queued < 29_998 { // two are on their way to the queue
		t.Errorf("%d calls are queued", queued)
	}
	for i := range 30 {
		r.check(r.Cancel(r.ctx, fmt.Sprint("r", i)))
	}
	queue := must(r.js.Stream(r.ctx, topology.SummonStream(ns)))(t)
	for must(queue.Info(r.ctx))(t).State.Msgs > 0 { // a withdrawal has no reply
		continue
	}
	if queued := r.agent("nobody").Queued; queued != 0 {
		t.Errorf("%d calls are left", queued)
	}
}

func TestACallThatNeverHadItsTurnIsNotUndone(t *testing.T) {
	r := newRig(t)
	r.lead(strings.Replace(orders("max: 1"), "call: clerk", "call: clerk, compensate: nobody", 1))
	r.check(r.Pause(r.ctx, "clerk"))
	r.start("order", "a")
	r.check(r.Cancel(r.ctx, "a"))
	if run := must(r.Show(r.ctx, "a"))(t); run.Status != schemas.StatusCancelled {
		t.Errorf("the run is %s", schemas.JSON(run))
	}
}

func TestCancellingATreeUndoesOnlyTheCallsThatWereSent(t *testing.T) {
	r := newRig(t)
	r.lead(`
fsm:
  name: item
  initialState: a
  states: { a: { call: clerk, compensate: refund, transitions: [{ toState: done }] }, done: { terminal: true } }
---
fsm:
  name: fan
  initialState: a
  states: { a: { forEach: "lists.range(300)", call: item, concurrency: 300, transitions: [{ toState: done }] }, done: { terminal: true } }`)
	r.counter("clerk", 2)
	var undone atomic.Int32
	r.serve("refund", func(context.Context, *stageworker.Call) (stageworker.Result, error) {
		undone.Add(1)
		return stageworker.Result{}, nil
	})
	r.start("fan", "f")
	must(r.Until(r.ctx, "f", func(*schemas.Run) bool { return r.agent("clerk").Queued == 298 }))(t)
	r.check(r.Cancel(r.ctx, "f"))
	r.await("f", schemas.StatusCancelled)
	if n := undone.Load(); n != 4 {
		t.Errorf("%d calls are undone; two were with the worker, and two in its queue", n)
	}
}
