//go:build unix

package faults

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
)

// The server, each coordinator, one worker and the callers are hours apart, and the lead changes hands.
func TestClocksThatDisagree(t *testing.T) {
	t.Parallel()
	s := single(t, brisk)
	s.Servers[0].Skew(2 * time.Hour).Expect(rig.ServerReady)
	killAll(s.coordinators...)
	bare := rig.Command{Path: rig.Build(t, programs+"coordinator"), Args: []string{"-server", s.URL, "-lease", brisk.lease.String()}}
	for i, offset := range []time.Duration{5 * time.Hour, -3 * time.Hour} {
		s.coordinators[i] = bare.Start(t, "a coordinator off by "+offset.String()).Skew(offset).Expect(rig.Ready)
	}
	s.workers[0].Skew(-time.Hour).Expect(rig.Ready)
	s.workers[1].Skew(7 * time.Hour).Expect(rig.Ready)
	offsets := map[int]time.Duration{s.workers[0].PID(): -time.Hour, s.workers[1].PID(): 7 * time.Hour}
	began := time.Now()
	for range 2 {
		s.load(150, 100, mix...)
		mend := killLeader.strike(s)
		s.drain(100) // with the other coordinator
		mend()
	}
	s.audit()

	for id, executions := range s.executions() {
		var times []time.Time // by the test's clock
		for _, e := range executions {
			at := e.Time.Add(-offsets[e.Worker])
			times = append(times, at)
			if at.Before(began) || at.After(time.Now()) {
				t.Fatalf("the worker's clock is not as it was set: %+v", e)
			}
			if e.State == "awake" && at.Sub(times[0]) < 900*time.Millisecond {
				t.Errorf("run %s slept for %s of its second", id, at.Sub(times[0]))
			}
		}
	}
}

// The mesh's clock is that of the node that leads the inbox, so here it jumps both ways. For as long as it
// has jumped back, a person's answer can seem older than its question. It must then be refused, not lost.
func TestNodesWhoseClocksDisagree(t *testing.T) {
	t.Parallel()
	s := cluster(t, brisk)
	for node, offset := range map[int]time.Duration{0: 3 * time.Second, 2: -3 * time.Second} {
		s.Servers[node].Skew(offset).Expect(rig.ServerReady)
		rig.Await(t, "the node to catch up", s.current)
	}
	stubborn := *ballot
	stubborn.drive = func(ctx context.Context, s *site, id string) error {
		err := vote(ctx, s, id)
		for err != nil && strings.Contains(err.Error(), "was sent before the run asked") {
			time.Sleep(200 * time.Millisecond)
			err = s.client.Answer(ctx, client.Answer{Run: id, Text: map[string]string{"verdict": "carried"}})
		}
		return err
	}
	for _, node := range []int{0, 2, 1} {
		s.load(80, 30, pipeline, fanout, family, nap, &stubborn, mail, saga)
		s.moveStream(topology.InboxStream(ns), node)
		s.moveStream(topology.RunStream(ns), node)
	}
	s.audit()
}
