//go:build unix

package faults

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stagebell/stagebell/integration/faults/internal/ledger"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/topology"
)

// BenchmarkResume measures how long a fault that nobody mends holds up work, with default settings.
// Twenty pipelines start each second, and each of their three steps takes 0.2 s. By the workers' ledger:
//
//   - resumed-s is the time until a run that was started after the fault reaches its second step, so a
//     start and a result have been committed, and two summons delivered;
//   - recovered-s is the time until every run that was under way has begun its last step for the last time.
//
// Each is the worst of the rounds. Run it with -benchtime 5x or so.
func BenchmarkResume(b *testing.B) {
	for _, victim := range []struct {
		name  string
		build func(testing.TB, pace) *site
		find  func(*site) *rig.Process
	}{
		{"worker", single, func(s *site) *rig.Process { return s.workers[0] }},
		{"coordinator", single, (*site).leader},
		{"node", cluster, (*site).leadEverything},
	} {
		for _, f := range []struct {
			name   string
			strike func(*rig.Process) func()
		}{{"kill", kill}, {"stop", freeze}} {
			b.Run(victim.name+"/"+f.name, func(b *testing.B) {
				var resumed, recovered []time.Duration
				for b.Loop() {
					s := victim.build(b, pace{step: 200 * time.Millisecond})
					doomed := victim.find(s)
					first, all := s.timeResume(func() func() { return f.strike(doomed) })
					resumed, recovered = append(resumed, first), append(recovered, all)
					killAll(slices.Concat(s.Servers, s.coordinators, s.workers)...)
				}
				b.Log("resumed", resumed, "recovered", recovered)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(slices.Max(resumed).Seconds(), "resumed-s")
				b.ReportMetric(slices.Max(recovered).Seconds(), "recovered-s")
			})
		}
	}
}

// leadEverything has one node lead every stream and the agent's queue, which makes its loss the worst.
func (s *site) leadEverything() *rig.Process {
	rig.Await(s.t, "the nodes to catch up", s.current)
	node := s.nodeOf(topology.RunStream(ns))
	for stream := range s.js.StreamNames(s.t.Context()).Name() {
		s.moveStream(stream, node)
	}
	rig.Await(s.t, "the queue to move", func() bool {
		queue, err := s.js.Consumer(s.t.Context(), topology.SummonStream(ns), naming.Escape("step"))
		if err == nil && queue.CachedInfo().Cluster.Leader == rig.NodeName(node) {
			return true
		}
		s.stepDown("CONSUMER", topology.SummonStream(ns)+"."+naming.Escape("step"), node)
		return false
	})
	return s.Servers[node]
}

func (s *site) timeResume(strike func() (mend func())) (resumed, recovered time.Duration) {
	var before, after []string
	start := func(runs *[]string) {
		id := fmt.Sprint("run-", len(before)+len(after))
		*runs = append(*runs, id)
		s.callers.running.Go(func() { s.call(id, pipeline) })
		time.Sleep(50 * time.Millisecond)
	}
	// The moment varies, so that the rounds meet leases and pings at different points.
	for range 60 + rand.IntN(70) {
		start(&before)
	}
	mend := strike()
	struck := time.Now()
	since := func(e ledger.Entry) time.Duration { return e.Time.Sub(struck).Round(10 * time.Millisecond) }
	for resumed = rig.Patience; resumed == rig.Patience && time.Since(struck) < rig.Patience; {
		start(&after)
		executions := s.executions()
		for _, id := range after {
			if i := slices.IndexFunc(executions[id], func(e ledger.Entry) bool { return e.State == "two" }); i >= 0 {
				resumed = min(resumed, since(executions[id][i]))
			}
		}
	}
	s.settle()
	mend()
	s.audit()
	executions := s.executions()
	for _, id := range before {
		recovered = max(recovered, since(executions[id][len(executions[id])-1]))
	}
	return resumed, recovered
}
