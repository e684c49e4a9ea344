//go:build unix

package faults

import (
	"context"
	"flag"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/faults/internal/ledger"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for leases and elections. A -parallel on the command line still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		panic(err)
	}
	rig.Main(m)
}

const (
	ns       = subjects.Default
	machines = "integration/faults/testdata/machines.yaml"
	programs = "github.com/stagebell/stagebell/integration/faults/internal/"
)

// pace is how quickly a site's processes go.
type pace struct {
	lease, step time.Duration
}

// brisk makes a dead worker's calls come back soon, and keeps some calls with workers at any moment.
var brisk = pace{lease: 2 * time.Second, step: 10 * time.Millisecond}

func (p pace) serveArgs() []string {
	if p.lease == 0 {
		return []string{machines}
	}
	return []string{machines, "--lease", p.lease.String()}
}

// site is a mesh with all its processes, and the ledgers of its callers and workers.
type site struct {
	*rig.Mesh
	t            testing.TB
	coordinators []*rig.Process // none if the server is embedded
	workers      []*rig.Process
	network      *rig.Network // of a cluster
	store        string       // of an embedded server
	oldSummons   string       // a copy of the queue from the last power cut

	nc         *nats.Conn
	js         jetstream.JetStream
	client     *client.Client
	ledgerPath string
	callers    callers
}

func embedded(t testing.TB, p pace) *site { return embeddedAt(t, p, t.TempDir()) }

func embeddedAt(t testing.TB, p pace, store string) *site {
	s := &site{t: t, store: store, Mesh: rig.Embedded(t, store, append(p.serveArgs(), "--no-workers")...)}
	return s.staff(p, 0)
}

func single(t testing.TB, p pace) *site { return (&site{t: t, Mesh: rig.Single(t)}).staff(p, 2) }

func cluster(t testing.TB, p pace) *site {
	s := &site{t: t}
	s.Mesh, s.network = rig.Partitionable(t)
	return s.staff(p, 2)
}

func (s *site) staff(p pace, coordinators int) *site {
	for range coordinators {
		s.coordinators = append(s.coordinators, s.Coordinator(p.serveArgs()...))
	}
	s.ledgerPath = rig.Write(s.t, s.t.TempDir(), "ledger", "")
	worker := rig.Command{Path: rig.Build(s.t, programs+"worker"), Args: []string{"-server", s.URL, "-ledger", s.ledgerPath, "-takes", p.step.String()}}
	for i := range 2 {
		s.workers = append(s.workers, worker.Start(s.t, fmt.Sprint("worker ", i+1)).Expect(rig.Ready))
	}
	s.nc = s.Conn()
	s.js = must(jetstream.New(s.nc, jetstream.WithDefaultTimeout(2*time.Second)))(s.t)
	s.client = must(client.New(s.nc, client.Config{Patience: rig.Patience}))(s.t)
	s.t.Cleanup(s.callers.running.Wait)
	return s
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *site) executions() map[string][]ledger.Entry {
	return must(ledger.Parse(rig.Read(s.t, s.ledgerPath)))(s.t)
}

// leader returns the coordinator that leads, once there is just one.
func (s *site) leader() (leader *rig.Process) {
	rig.Await(s.t, "one coordinator to lead", func() bool {
		leading := slices.DeleteFunc(slices.Clone(s.coordinators), func(p *rig.Process) bool {
			log := p.Log()
			return strings.LastIndex(log, rig.Leading) <= strings.LastIndex(log, "no longer leading")
		})
		if len(leading) == 1 {
			leader = leading[0]
		}
		return leader != nil
	})
	return leader
}

// nodeOf returns the index of the node that leads a stream, once one does.
func (s *site) nodeOf(stream string) (node int) {
	rig.Await(s.t, "a leader of "+stream, func() bool {
		found, err := s.js.Stream(s.t.Context(), stream)
		for node = range s.Servers {
			if err == nil && found.CachedInfo().Cluster.Leader == rig.NodeName(node) {
				return true
			}
		}
		return false
	})
	return node
}

// moveStream has a node lead a stream.
func (s *site) moveStream(stream string, node int) {
	rig.Await(s.t, stream+" to move", func() bool {
		if s.nodeOf(stream) == node {
			return true
		}
		s.stepDown("STREAM", stream, node)
		return false
	})
}

// stepDown asks the leader of a STREAM or CONSUMER to hand over to a node. It may not.
func (s *site) stepDown(what, name string, node int) {
	_, _ = s.nc.Request("$JS.API."+what+".LEADER.STEPDOWN."+name, fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, rig.NodeName(node)), time.Second)
}

func (s *site) summonsDir() string {
	return filepath.Join(s.store, "jetstream", "$G", "streams", topology.SummonStream(ns))
}

// open returns up to limit runs that have not ended. Unlike a wait, a listing does not wake a run, and
// so cannot hide that it was stuck.
func (s *site) open(limit int) (runs []schemas.Summary) {
	ctx, cancel := context.WithTimeout(s.t.Context(), rig.Patience)
	defer cancel()
	for _, status := range []schemas.Status{schemas.StatusRunning, schemas.StatusWaiting} {
		for run, err := range s.client.List(ctx, client.Filter{Status: status, Limit: limit}) {
			check(s.t, err)
			runs = append(runs, run)
		}
	}
	return runs
}
