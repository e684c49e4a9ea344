package coordinator_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

const trees = `
fsm:
  name: split
  initialState: a
  states:
    a: { parallel: [{ call: split, name: left }, { call: split, name: right }], transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: relay
  initialState: a
  states:
    a: { call: step, compensate: line, transitions: [{ toState: b }] }
    b: { forEach: "lists.range(8)", call: spin, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm:
  name: spin
  initialState: a
  states:
    a: { forEach: "lists.range(8)", call: endless, transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - { id: endless, type: loop, max_iterations: 1000000, sub_agents: [step] }
  - { id: line, type: sequential, sub_agents: [step, step] }
`

func (r *rig) all() (runs []schemas.Summary) {
	r.t.Helper()
	for run, err := range r.List(r.ctx, client.Filter{}) {
		r.check(err)
		runs = append(runs, run)
	}
	return runs
}

func TestATreeWithoutEndFailsWhileItIsSmall(t *testing.T) {
	r := newRig(t)
	r.lead(trees)
	r.start("split", "root")
	if run := must(r.Wait(r.ctx, "root"))(t); run.Error == nil || !strings.Contains(run.Error.Message, "deep") {
		t.Errorf("the run is %s", schemas.JSON(run))
	}
	if runs := r.all(); len(runs) > schemas.MaxOpenRuns || slices.ContainsFunc(runs, func(run schemas.Summary) bool { return !run.Status.Ended() }) {
		t.Errorf("the tree had %d runs, or some have not ended", len(runs))
	}
}

func TestAfterACancelATreeOpensNothingButToUndo(t *testing.T) {
	r := newRig(t)
	r.lead(trees)
	r.serve("step", suffix(""))
	r.start("relay", "root")
	for len(r.all()) < 1+8+64 {
		r.check(task.Pause(r.ctx))
	}
	r.check(r.Cancel(r.ctx, "root"))
	acknowledged := schemas.TimeOf(time.Now())
	if run := must(r.Wait(r.ctx, "root"))(t); run.Status != schemas.StatusCancelled || run.Error != nil {
		t.Errorf("the run is %s", schemas.JSON(run))
	}
	for _, run := range r.all() {
		if (run.Machine == "line") != (run.Status == schemas.StatusCompleted) {
			t.Errorf("a run of %s is %s", run.Machine, run.Status)
		}
		for _, e := range r.history(run.ID, schemas.EventDelegate) {
			if e.Time > acknowledged && e.Undoes == "" && run.Machine != "line" {
				t.Errorf("%s called %s %s after the cancel", run.Machine, e.Agent, e.Time.Sub(acknowledged))
			}
		}
	}
}
