//go:build unix

package integration

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/subjects"
	"github.com/stagebell/stagebell/workflow"
)

func TestAccessAWorkflowsKeyServesFunctionsThatAreAddedLater(t *testing.T) {
	t.Parallel()
	for name, embedded := range map[string]bool{"serve": true, "nats-server": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			g := guard(t, embedded, "--worker", "desk")
			nc := g.conn("worker-desk")
			worker, stopped := stageworker.New(nc, stageworker.Config{}), make(chan error)
			go func() { stopped <- worker.Run(g.ctx) }()
			defer func() {
				worker.Abort()
				g.must(<-stopped)
			}()

			began, cancelled := make(chan struct{}, 1), make(chan struct{})
			w := workflow.New("desk")
			w.State("greet").Do(func(ctx context.Context, s *workflow.Step) (string, error) {
				if s.Input() == "hang" {
					began <- struct{}{}
					<-ctx.Done()
					close(cancelled)
				}
				return "hello", nil
			}).When(func(*workflow.Step) bool { return true }, "done")
			w.End("done")
			g.must(errors.Join(w.Apply(g.ctx, g.client("operator"), nil), w.Handle(worker)))
			if got := g.as("submitter", "start", "desk", "--wait").Output(t); got != "hello\n" {
				t.Errorf("the output is %q", got)
			}
			g.as("submitter", "start", "desk", "hang", "--id", "hung").Output(t)
			<-began
			g.as("operator", "cancel", "hung").Output(t)
			<-cancelled
			rig.Await(t, "each summon to be acknowledged", func() bool {
				left := 0
				for status, err := range g.client("observer").Workers(g.ctx) {
					g.must(err)
					left += status.Queued + status.Running
				}
				return left == 0
			})
			g.must(nc.LastError())

			const ns = subjects.Default
			for _, subject := range []string{
				topology.Via(ns, "desk") + topology.Worker(ns, "clerk"), topology.Via(ns, "desk") + topology.Worker(ns, "bank.pay.do"),
				topology.Via(ns, "bank") + topology.Worker(ns, "bank.pay.do"), topology.Relay(ns, "bank") + topology.Worker(ns, "bank.pay.do"),
			} {
				if _, err := nc.Request(subject, []byte(`{"worker":"w"}`), time.Second); !errors.Is(err, nats.ErrTimeout) && !errors.Is(err, nats.ErrNoResponders) {
					t.Errorf("a hello on %s gives %v", subject, err)
				}
			}
		})
	}
}
