//go:build unix

package faults

import (
	"flag"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var (
	soakRuns   = flag.Int("runs", 0, "how many runs TestSoak has acknowledged; 0 skips it")
	soakFaults = flag.Int("faults", 200, "how many faults TestSoak strikes")
)

var clusterFaults = []fault{
	killRecordsNode, killLeader, partition, killWorker, freezeRecordsNode, deleteSummons, killNode, freezeLeader, killServers, freezeWorker, purgeSummons,
}

// soakSites go at once, since each spends much of its time down. Their shares are of runs and of faults, in percent.
var soakSites = []struct {
	name         string
	build        func(testing.TB, pace) *site
	runs, faults int
	repertoire   []fault
}{
	{"embedded", embedded, 40, 35, []fault{killServers, powerCut, killWorker, freezeServer, powerCut, freezeWorker, deleteSummons, killSite, purgeSummons}},
	{"single", single, 40, 35, []fault{killLeader, killServers, freezeLeader, killWorker, freezeServer, deleteSummons, freezeWorker, killSite, purgeSummons}},
	{"cluster 1", cluster, 10, 15, clusterFaults},
	{"cluster 2", cluster, 10, 15, clusterFaults},
}

// TestSoak strikes each fault in the middle of a wave of runs, while earlier waves are still recovering.
func TestSoak(t *testing.T) {
	if *soakRuns == 0 {
		t.Skip("make soak runs this, with -runs and -faults")
	}
	share := func(of, parts, whole int) int { return (of*parts + whole - 1) / whole }
	var acknowledged, struck atomic.Int64
	var sites sync.WaitGroup
	for _, plan := range soakSites {
		sites.Go(func() {
			t.Run(plan.name, func(t *testing.T) {
				s, began := plan.build(t, brisk), time.Now()
				faults := share(*soakFaults, plan.faults, 100)
				wave, first := share(*soakRuns, plan.runs, 100*faults), rand.IntN(len(plan.repertoire))
				for i := range faults {
					s.load(wave, 1+rand.IntN(wave), mix...)
					f, lasts := plan.repertoire[(first+i)%len(plan.repertoire)], outage()
					t.Logf("%s: %s, for %s", time.Now().Format(time.TimeOnly), f.name, lasts)
					mend := f.strike(s)
					time.Sleep(lasts)
					mend()
					struck.Add(1)
					s.drain(2 * wave)
				}
				t.Logf("%d faults took %s", faults, time.Since(began).Round(time.Second))
				s.audit()
				acknowledged.Add(int64(s.callers.count()))
			})
		})
	}
	sites.Wait()
	if acknowledged.Load() < int64(*soakRuns) || struck.Load() < int64(*soakFaults) {
		t.Errorf("want %d runs and %d faults", *soakRuns, *soakFaults)
	}
	t.Logf("%d acknowledged runs went through %d faults", acknowledged.Load(), struck.Load())
}

// outage is mostly brief, but can outlast a worker's lease, the leader's, or an election.
func outage() time.Duration {
	longest := pick([]time.Duration{time.Second, time.Second, time.Second, 4 * time.Second, 4 * time.Second, 11 * time.Second})
	return (longest/2 + rand.N(longest/2)).Round(10 * time.Millisecond)
}
