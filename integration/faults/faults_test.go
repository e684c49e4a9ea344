//go:build unix

package faults

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
)

// fault strikes a site, and returns what puts it right.
type fault struct {
	name   string
	strike func(*site) (mend func())
}

func kill(p *rig.Process) func() {
	p.Kill()
	return func() { p.Restart() }
}

func freeze(p *rig.Process) func() {
	p.Signal(syscall.SIGSTOP)
	return func() { p.Signal(syscall.SIGCONT) }
}

func killAll(processes ...*rig.Process) func() {
	for _, p := range processes {
		p.Kill()
	}
	return func() {
		for _, p := range processes {
			p.Restart()
		}
	}
}

func pick[T any](from []T) T { return from[rand.IntN(len(from))] }

var (
	killWorker   = fault{"kill -9 of a worker", func(s *site) func() { return kill(pick(s.workers)) }}
	freezeWorker = fault{"SIGSTOP of a worker", func(s *site) func() { return freeze(pick(s.workers)) }}
	killLeader   = fault{"kill -9 of the leading coordinator", func(s *site) func() { return kill(s.leader()) }}
	freezeLeader = fault{"SIGSTOP of the leading coordinator", func(s *site) func() { return freeze(s.leader()) }}
	killServers  = fault{"kill -9 of every server", func(s *site) func() { return killAll(s.Servers...) }}
	freezeServer = fault{"SIGSTOP of a server", func(s *site) func() { return freeze(pick(s.Servers)) }}
	killSite     = fault{"kill -9 of every process", func(s *site) func() {
		return killAll(slices.Concat(s.Servers, s.coordinators, s.workers)...)
	}}
	deleteSummons = fault{"loss of the summon stream", func(s *site) func() {
		rig.Await(s.t, "the summons to be deleted", func() bool { return s.js.DeleteStream(s.t.Context(), topology.SummonStream(ns)) == nil })
		return func() {}
	}}
	purgeSummons = fault{"purge of the summon stream", func(s *site) func() {
		rig.Await(s.t, "the summons to be purged", func() bool {
			stream, err := s.js.Stream(s.t.Context(), topology.SummonStream(ns))
			return err == nil && stream.Purge(s.t.Context()) == nil
		})
		return func() {}
	}}
	powerCut = fault{"power cut that rolls back the summons", (*site).cutPower}

	killRecordsNode   = fault{"kill -9 of the node that leads the records", func(s *site) func() { return kill(s.Servers[s.nodeOf(topology.RunStream(ns))]) }}
	freezeRecordsNode = fault{"SIGSTOP of the node that leads the records", func(s *site) func() { return freeze(s.Servers[s.nodeOf(topology.RunStream(ns))]) }}
	killNode          = fault{"kill -9 of a node", func(s *site) func() { return kill(pick(s.Servers)) }}
	partition         = fault{"partition from the node that leads the records", func(s *site) func() {
		return s.isolate(s.nodeOf(topology.RunStream(ns)))
	}}
)

// isolate cuts a node off, with any coordinator or worker that is connected to it, but not the callers.
func (s *site) isolate(node int) func() {
	rig.Await(s.t, "the callers to be on another node", func() bool {
		name := s.nc.ConnectedServerName()
		if name == rig.NodeName(node) {
			check(s.t, s.nc.ForceReconnect())
		}
		return name != "" && name != rig.NodeName(node)
	})
	s.network.Isolate(node)
	return s.network.Heal
}

// cutPower kills the embedded server, and takes its one unsynced stream back to how the last cut found
// it. After the first cut the stream is gone.
func (s *site) cutPower() func() {
	s.Servers[0].Kill()
	found := s.t.TempDir() + "/summons"
	if err := os.Rename(s.summonsDir(), found); !errors.Is(err, fs.ErrNotExist) { // else it has not been made again yet
		check(s.t, err)
		if s.oldSummons != "" {
			check(s.t, os.Rename(s.oldSummons, s.summonsDir()))
		}
		s.oldSummons = found
	}
	return func() { s.Servers[0].Restart() }
}

// current reports whether every replica of every stream has caught up.
func (s *site) current() bool {
	opened, count := s.js.ListStreams(s.t.Context()), 0
	for info := range opened.Info() {
		if info.Cluster != nil && info.Cluster.Leader != "" && len(info.Cluster.Replicas) == 2 &&
			info.Cluster.Replicas[0].Current && info.Cluster.Replicas[1].Current {
			count++
		}
	}
	for field := range reflect.TypeFor[streams.Streams]().Fields() {
		if field.Type.Kind() == reflect.Interface && !slices.Contains([]string{"Triggers", "Early", "Choices", "Receipts", "App"}, field.Name) { // it has no triggers
			count--
		}
	}
	return opened.Err() == nil && count == 0
}

// Every run that was acknowledged ends while the fault lasts: nothing waits for it to be mended.
func TestWorkGoesOnDuring(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		build func(testing.TB, pace) *site
		fault
	}{
		{cluster, killRecordsNode}, {cluster, freezeRecordsNode}, {cluster, partition},
		{single, freezeWorker}, {single, freezeLeader},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := c.build(t, brisk)
			s.load(200, 80, mix...)
			mend := c.strike(s)
			s.audit()
			mend()
			s.load(40, 1, mix...)
			s.audit()
		})
	}
}

// The other nodes are down for a moment, so that every process is connected to the one that is then cut off.
// They come back without the queue's consumer, which was in their memory.
func TestProcessesLeaveAnIsolatedNode(t *testing.T) {
	t.Parallel()
	s := cluster(t, brisk)
	s.load(100, 50, mix...)
	mend := killAll(s.Servers[1:]...)
	for _, p := range slices.Concat(s.coordinators, s.workers) {
		rig.Await(t, "a process to be on the first node", func() bool {
			urls := serverURL.FindAllString(p.Log(), -1)
			return urls[len(urls)-1] == "url="+strings.Split(s.URL, ",")[0]
		})
	}
	s.network.Isolate(0)
	mend()
	heal := s.isolate(0)
	s.settle()
	heal()
	s.audit()
}

var serverURL = regexp.MustCompile(`url=\S+`)

// The server stays frozen until workers and coordinators have all given it up.
func TestFrozenServer(t *testing.T) {
	t.Parallel()
	s := single(t, brisk)
	s.load(200, 80, mix...)
	mend := freezeServer.strike(s)
	for _, coordinator := range s.coordinators {
		coordinator.Expect("lost the server")
	}
	mend()
	s.audit()
}

func TestRollingRestart(t *testing.T) {
	t.Parallel()
	s := cluster(t, brisk)
	for _, node := range s.Servers {
		s.load(80, 40, mix...)
		node.Stop()
		node.Restart().Expect(rig.ServerReady)
		rig.Await(t, "the node to catch up", s.current)
	}
	s.audit()
}

func TestPowerCutsRollBackTheSummons(t *testing.T) {
	t.Parallel()
	s := embedded(t, brisk)
	for range 4 {
		s.load(150, 100, mix...)
		s.cutPower()()
	}
	s.audit()
}

// Timers are pending and summons are queued, with no worker to take them, when the stream goes.
func TestLostSummonStream(t *testing.T) {
	t.Parallel()
	for _, loss := range []fault{deleteSummons, purgeSummons} {
		t.Run(loss.name, func(t *testing.T) {
			t.Parallel()
			s := single(t, brisk)
			s.load(20, 20, nap)
			rig.Await(t, "the naps to begin", func() bool { return len(s.executions()) == 20 })
			mend := killAll(s.workers...)
			s.load(40, 40, mix...)
			rig.Await(t, "summons to queue up", func() bool {
				return must(s.js.Stream(t.Context(), topology.SummonStream(ns)))(t).CachedInfo().State.Msgs >= 20
			})
			loss.strike(s)
			mend()
			s.audit()
		})
	}
}
