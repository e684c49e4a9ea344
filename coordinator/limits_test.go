package coordinator_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

func TestConcurrencyHoldsOverAllWorkersAndFollowsTheNewestEntry(t *testing.T) {
	r := newRig(t)
	entry := func(n int) string {
		return fmt.Sprintf("agents: [{ id: slow, type: external, limit: { concurrency: %d } }]", n)
	}
	r.lead(entry(2))
	began, finish := make(chan struct{}, 100), make(chan struct{})
	for range 3 {
		r.serve("slow", stageworker.Text(func(ctx context.Context, in string) (string, error) {
			began <- struct{}{}
			select {
			case <-finish:
			case <-ctx.Done():
			}
			return in, nil
		}))
	}
	const runs = 10
	for i := range runs {
		r.start("slow", fmt.Sprint("r", i))
	}
	wantRunning := func(more, running int) {
		t.Helper()
		for range more {
			receive(r, began)
		}
		for status, err := range r.Workers(r.ctx) {
			r.check(err)
			if status.Running != running || len(began) > 0 {
				t.Fatalf("%d calls run and %d more have begun, want %d", status.Running, len(began), running)
			}
		}
	}
	wantRunning(2, 2)
	finish <- struct{}{}
	wantRunning(1, 2)
	must(r.Apply(r.ctx, r.sources(entry(5))...))(t)
	wantRunning(3, 5)
	close(finish)
	for i := range runs {
		r.wantOutput(fmt.Sprint("r", i), fmt.Sprint("r", i))
	}
}

func TestARateHoldsOverAllWorkers(t *testing.T) {
	r := newRig(t)
	const runs, interval = 12, 50 * time.Millisecond
	r.lead("agents: [{ id: paced, type: external, limit: { rate: 20/s } }]")
	var mu sync.Mutex
	var times []time.Time
	for range 3 {
		r.serve("paced", stageworker.Text(func(_ context.Context, in string) (string, error) {
			mu.Lock()
			defer mu.Unlock()
			times = append(times, time.Now())
			return in, nil
		}))
	}
	first := time.Now()
	for i := range runs {
		r.start("paced", fmt.Sprint("r", i))
	}
	for i := range runs {
		r.wantOutput(fmt.Sprint("r", i), fmt.Sprint("r", i))
	}
	for i, at := range times {
		if since := at.Sub(first); since < time.Duration(i)*interval {
			t.Errorf("call %d began after only %v", i, since)
		}
	}
}

func TestAScheduleStartsOneRunATickAndSkipsWhileOneIsUnfinished(t *testing.T) {
	r := newRig(t)
	started := r.events(schemas.EventStarted)
	leader := r.lead(gate + `  schedule: { cron: "* * * * * *", input: tick }
---
fsm:
  name: pulse
  initialState: end
  states: { end: { terminal: true } }
  schedule: { cron: "* * * * * *" }
`)
	var gates, pulses []string
	await := func(more func() bool) {
		for more() {
			if e := receive(r, started); e.Machine == "gate" {
				gates = append(gates, e.Run)
			} else {
				pulses = append(pulses, e.Run)
			}
		}
	}
	await(func() bool { return len(pulses) < 2 })
	leader.Close()
	r.lead("")
	await(func() bool { return len(pulses) < 4 })
	if len(gates) != 1 || !strings.HasPrefix(gates[0], "gate-20") {
		t.Fatalf("while its first run waited, the gate had the runs %v", gates)
	}
	r.check(r.Answer(r.ctx, client.Answer{Run: gates[0], Text: map[string]string{"verdict": "go"}}))
	await(func() bool { return len(gates) < 2 })
	if !slices.IsSorted(pulses) || len(slices.Compact(slices.Clone(pulses))) != len(pulses) {
		t.Errorf("the pulses are %v", pulses)
	}
}
