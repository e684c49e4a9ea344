package coordinator_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// quickWorker returns once the agent's calls go straight to a worker, which holds those with the input "hold".
func (r *rig) quickWorker(agent string) (_ *nats.Conn, holding <-chan struct{}) {
	nc, held := natstest.Connect(r.t, r.url), make(chan struct{}, 1)
	w := stageworker.New(nc, stageworker.Config{})
	w.Handle(agent, stageworker.Text(func(ctx context.Context, in string) (string, error) {
		if in == "hold" {
			held <- struct{}{}
			<-ctx.Done()
		}
		return in, ctx.Err()
	}))
	go func() { _ = w.Run(r.ctx) }() // it ends with its connection
	receive(r, w.Ready())
	queue := must(r.js.Stream(r.ctx, topology.SummonStream(ns)))(r.t)
	for i, queued := 0, uint64(0); ; i++ {
		id := fmt.Sprint("quick", i)
		r.start(agent, id)
		r.wantOutput(id, id)
		last := must(queue.Info(r.ctx))(r.t).State.LastSeq
		if last == queued {
			return nc, held
		}
		queued = last
	}
}

func TestASummonForAQuickWorkerThatHasGoneIsNotLost(t *testing.T) {
	r := newRig(t)
	r.lead("agents: [{ id: quick, type: external }]")
	nc, _ := r.quickWorker("quick")
	nc.Close()
	r.start("quick", "next")
	var resent atomic.Bool
	r.serve("quick", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		resent.Store(call.Resent)
		return stageworker.Result{Output: "served"}, nil
	})
	r.wantOutput("next", "served")
	if lost := r.history("next", schemas.EventLost); lost != nil || resent.Load() {
		t.Errorf("a call that no worker had counts as lost: %s", schemas.JSON(lost))
	}
}

func TestAQuickWorkersCallGoesToAnotherWhenItDies(t *testing.T) {
	r := newRig(t)
	r.lead("agents: [{ id: quick, type: external }]")
	nc, holding := r.quickWorker("quick")
	r.start("quick", "hold")
	receive(r, holding)
	if status := r.agent("quick"); status.Running != 1 || status.Queued != 0 {
		t.Errorf("the agent is %+v", status)
	}
	nc.Close()
	r.serve("quick", suffix(" again"))
	r.wantOutput("hold", "hold again")
	if lost := r.history("hold", schemas.EventLost); len(lost) != 1 {
		t.Errorf("the losses are %s", schemas.JSON(lost))
	}
}
