package coordinator_test

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func (r *rig) stored(stream string) uint64 {
	r.t.Helper()
	return must(r.js.Stream(r.ctx, stream))(r.t).CachedInfo().State.Msgs
}

func (r *rig) count() (runs int) {
	r.t.Helper()
	for _, err := range r.List(r.ctx, client.Filter{}) {
		r.check(err)
		runs++
	}
	return runs
}

const family = `
fsm:
  name: family
  initialState: each
  states:
    each: { forEach: "[input, input + 'b']", call: line, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ size(output) }}" }
`

func TestPurgeRemovesAWholeTreeAndNothingElse(t *testing.T) {
	r := newRig(t)
	r.lead(family + pipeline + "---" + gate)
	r.serve("first", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		input, _ := call.Input()
		if err := call.Checkpoint([]byte("a transcript")); err != nil {
			return stageworker.Result{}, err
		}
		return stageworker.Result{Output: input}, call.Remember("notes", "in", "out")
	})
	r.serve("second", suffix(""))
	large := client.Start{Machine: "family", ID: "kept", Input: strings.Repeat("x", 5000)}
	must(r.Run(r.ctx, large))(t)
	r.start("gate", "live")
	streams := []string{ns.RunStream(), ns.ValueStream(), ns.MemoryStream()}
	before := map[string]uint64{}
	for _, stream := range streams {
		before[stream] = r.stored(stream)
	}

	large.ID = "gone"
	for range 2 { // the id is free again, and its values are stored again
		must(r.Run(r.ctx, large))(t)
		r.wantOutput("gone", "10003")
		r.wantRefusal(r.Purge(r.ctx, r.history("gone", schemas.EventDelegate)[0].ChildRun), "purge its root, gone")
		r.check(r.Purge(r.ctx, "gone"))
		for _, stream := range streams {
			if now := r.stored(stream); now != before[stream] {
				t.Errorf("%s has %d messages, want %d", stream, now, before[stream])
			}
		}
	}
	r.wantRefusal(r.Purge(r.ctx, "gone"), "no run")
	r.wantRefusal(r.Purge(r.ctx, "live"), "cancel it first")
	if r.wantOutput("kept", "10003"); r.count() != 4 {
		t.Errorf("%d runs are listed, want 4", r.count())
	}
}

func TestRetentionPurgesThroughAChangeOfLeader(t *testing.T) {
	r := newRig(t)
	leader := r.lead(family + "  policy: { retention: 1s }" + pipeline)
	r.serve("first", suffix(""))
	r.serve("second", suffix(""))
	if run := must(r.Run(r.ctx, client.Start{Machine: "family"}))(t); run.Status != schemas.StatusCompleted {
		t.Fatalf("the run is %s", run.Status)
	}
	leader.Close()
	r.lead("")
	for r.stored(ns.RunStream()) > 0 || r.count() > 0 {
		r.check(task.Pause(r.ctx))
	}
}

func TestABackupUnderLoadRestoresEveryRunAcknowledgedBeforeIt(t *testing.T) {
	r := newRig(t)
	r.lead(family + pipeline + "---" + gate)
	r.serve("first", suffix("1"))
	r.serve("second", suffix("2"))
	r.start("gate", "parked")
	r.publish(ns.Answer("parked", "notes"), strings.Repeat("n", 3000))

	var acknowledged atomic.Int32
	var load sync.WaitGroup
	loading, stop := context.WithCancel(r.ctx)
	defer stop()
	going := make(chan struct{})
	load.Go(func() {
		for i := 0; loading.Err() == nil; i++ {
			if _, err := r.js.Publish(loading, ns.Input("family", fmt.Sprint("r", i)), []byte("a")); err != nil {
				return
			}
			if acknowledged.Add(1) == 200 {
				close(going)
			}
			if i%10 == 0 { // so that the inbox does not outrun the mesh
				_, _ = r.Wait(loading, fmt.Sprint("r", max(i-10, 0)))
			}
		}
	})
	receive(r, going)
	runs := int(acknowledged.Load())
	var backup bytes.Buffer
	r.check(coordinator.Backup(r.ctx, r.nc, coordinator.Config{}, &backup))
	stop()
	load.Wait()
	r.wantRefusal(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes())), "empty mesh")

	t.Run("restored", func(t *testing.T) {
		r := newRig(t)
		r.lead(strings.Replace(gate, "{{ visits.ask }}", "another revision", 1))
		r.wantRefusal(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes()[:backup.Len()-5])), "cut short")
		r.wantRefusal(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, strings.NewReader("notes")), "not a Stagebell backup")
		r.check(coordinator.Restore(r.ctx, r.nc, coordinator.Config{}, bytes.NewReader(backup.Bytes())))
		r.serve("first", suffix("1"))
		r.serve("second", suffix("2"))
		for i := range runs {
			r.wantOutput(fmt.Sprint("r", i), "9")
		}
		r.publish(ns.Answer("parked", "verdict"), "go")
		r.wantOutput("parked", `1 ["`+strings.Repeat("n", 3000)+`"]`)
		if events := r.history("parked", schemas.EventWritten); len(events) != 2 {
			t.Errorf("the history has %+v", events)
		}
	})
}
