//go:build unix

package faults

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// These tests are of traps that other users of JetStream have fallen into.

// Replicated streams once let several writes with the same expected sequence through
// (nats-io/nats-server#4320). Here the stream's leader steps down in one round, and is killed in another.
func TestRivalCommitsOnThreeReplicasHaveOneWinner(t *testing.T) {
	t.Parallel()
	const rounds, rivals, run = 200, 16, "contested"
	s := cluster(t, brisk)
	killAll(s.coordinators...)
	var logs []*store.Log
	var last *store.Store
	tasks := task.NewGroup(t.Context(), zerolog.Nop())
	for range rivals {
		var opened *streams.Streams
		nc := s.Conn()
		rig.Await(t, "the store to open", func() bool {
			opened, _ = kvcontext.Open(t.Context(), nc, ns, kvcontext.Options{})
			return opened != nil
		})
		last = store.New(tasks, opened, ns)
		logs = append(logs, last.NewLog(tasks, streams.State{}, func() error { return nil }))
	}
	var base uint64
	var winners []string
	for round := range rounds {
		leader := s.nodeOf(topology.RunStream(ns))
		giveUp := time.AfterFunc(rig.Patience, func() { tasks.End(nil) })
		seqs, errs := make([]uint64, rivals), make([]error, rivals)
		var racing sync.WaitGroup
		for i, log := range logs {
			record := codec.Pack(&stored.Record{V: schemas.Version, ID: run, State: fmt.Sprint(round, "-", i)})
			racing.Add(1)
			err := log.Commit(store.Next{Run: run, Base: store.Base{Seq: base}, Record: record}, func(seq uint64, err error) {
				seqs[i], errs[i] = seq, err
				racing.Done()
			})
			if err != nil {
				t.Fatal(err)
			}
		}
		switch round {
		case rounds / 4, rounds / 2:
			s.moveStream(topology.RunStream(ns), (leader+1)%3)
		case 3 * rounds / 4:
			s.Servers[leader].Kill()
		}
		racing.Wait()
		giveUp.Stop()
		winner := slices.Index(errs, nil)
		if conflicts := slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return !errors.Is(err, streams.ErrConflict) }); winner < 0 || len(conflicts) != rivals-1 {
			t.Fatalf("round %d: %v", round, errs)
		}
		base, winners = seqs[winner], append(winners, fmt.Sprint(round, "-", winner))
	}
	var saved []string
	for revision, err := range last.Revisions(t.Context(), run, 1, base+rivals) {
		check(t, err)
		saved = append(saved, revision.Record.State)
	}
	if !slices.Equal(saved, winners) {
		t.Errorf("the winners are %v, and the bucket has %v", winners, saved)
	}
}

// A consumer counts a dead client's messages as taken until somebody pulls (nats-io/nats-server#6093).
func TestADeadWorkersCallsAreNotShownAsRunning(t *testing.T) {
	t.Parallel()
	p, m := rig.NewPipeline(t), rig.Single(t)
	m.Coordinator(p.Dir, "--lease", "1s")
	worker, release := m.Worker(p.Dir), p.Hold("wash")
	ctx, c := m.Client()
	ids := []string{"shirts", "socks", "towels"}
	for _, id := range ids {
		must(c.Start(ctx, client.Start{Machine: p.Machine, ID: id, Input: id}))(t)
	}
	await := func(running, queued int) {
		rig.Await(t, fmt.Sprint(running, " calls to be running and ", queued, " queued"), func() bool {
			for status, err := range c.Workers(ctx) {
				check(t, err)
				return status.Running == running && status.Queued == queued
			}
			return false
		})
	}
	p.AwaitBegan("wash", len(ids))
	await(len(ids), 0)
	worker.Kill()
	await(0, len(ids))

	release()
	m.Worker(p.Dir)
	for _, id := range ids {
		if run := must(c.Wait(ctx, id))(t); run.Output == nil || *run.Output != p.Output(id) {
			t.Errorf("got %s", schemas.JSON(run))
		}
	}
}

// A message that is put off keeps one of its consumer's places, by default one of 1,000 (the same report).
func TestParkedRunsTakeNoPlaceInAQueue(t *testing.T) {
	t.Parallel()
	const parked = 1100
	s := single(t, brisk)
	s.load(parked, parked, &kind{machine: "parked"})
	if queued := must(s.js.Stream(t.Context(), topology.SummonStream(ns)))(t).CachedInfo().State.Msgs; queued != 0 {
		t.Errorf("the queue has %d messages", queued)
	}
	s.call("short", nap)
	rig.Await(t, "the short timer", func() bool { return len(s.executions()["short"]) >= nap.calls })
	s.drain(parked)
}

// A consumer's backoff does not apply to a plain nak, so all attempts go at once (nats-io/nats-server#4726).
func TestRetriesKeepTheirDistance(t *testing.T) {
	t.Parallel()
	s := single(t, pace{})
	s.call("id", &kind{machine: "stubborn"})
	s.settle()
	if run := must(s.client.Show(t.Context(), "id"))(t); run.State != "given-up" {
		t.Errorf("got %s", schemas.JSON(run))
	}
	attempts := s.executions()["id"]
	if len(attempts) != 3 {
		t.Fatalf("the attempts are %+v", attempts)
	}
	var due []time.Duration
	for e, err := range s.client.History(t.Context(), "id") {
		check(t, err)
		if e.Type == schemas.EventRetrying {
			due = append(due, e.Due.Sub(e.Time))
		}
	}
	for i, backoff := range []time.Duration{time.Second, 2 * time.Second} {
		// A busy machine can only add to a wait, so the upper bound is on what was planned.
		if waited := attempts[i+1].Time.Sub(attempts[i].Time); due[i] < backoff || due[i] > backoff*5/4 || waited < due[i] {
			t.Errorf("retry %d was due after %s and came after %s, want about %s", i+1, due[i], waited, backoff)
		}
	}
}

// Whoever took such a replica's word would look for trimmed revisions in the bucket, and take an old index for whole.
func TestAReplicaWithNoLeaderIsNotBelieved(t *testing.T) {
	t.Parallel()
	s := cluster(t, brisk)
	killAll(s.coordinators...)
	name := topology.RunStream(ns)
	leader := s.nodeOf(name)
	nc := natstest.Connect(t, strings.Split(s.URL, ",")[(leader+1)%3])
	opened := must(kvcontext.Open(t.Context(), nc, ns, kvcontext.Options{}))(t)
	must(opened.Runs.State(t.Context()))(t)
	killAll(s.Servers[leader], s.Servers[(leader+2)%3])
	js := must(jetstream.New(nc, jetstream.WithDefaultTimeout(time.Second)))(t)
	rig.Await(t, "the last replica to answer for itself", func() bool {
		_, err := js.Stream(t.Context(), name)
		return err == nil
	})
	if state, err := opened.Runs.State(t.Context()); err == nil {
		t.Errorf("the bucket is said to stand at %+v", state)
	}
}

func TestReplicasChangeOnAMeshThatExists(t *testing.T) {
	t.Parallel()
	m := rig.Cluster(t)
	definitions := rig.Write(t, t.TempDir(), "m.yaml", "agents: [{ id: echo, type: command, command: [cat] }]")
	js := must(jetstream.New(m.Conn()))(t)
	ctx, c := m.Client()
	for _, step := range []struct {
		flags []string
		want  int
	}{{[]string{"--replicas", "1"}, 1}, {nil, 1}, {[]string{"--replicas", "3"}, 3}} {
		coordinator := m.Coordinator(append(step.flags, definitions)...)
		streams := js.ListStreams(ctx)
		for info := range streams.Info() {
			if info.Config.Replicas != step.want {
				t.Errorf("after %v, %s has %d replicas", step.flags, info.Config.Name, info.Config.Replicas)
			}
		}
		check(t, streams.Err())
		must(c.Start(ctx, client.Start{Machine: "echo", ID: "kept", Input: "whole"}))(t)
		if step.want == 1 {
			coordinator.Kill()
		}
	}
	m.Worker(definitions)
	if run := must(c.Wait(ctx, "kept"))(t); run.Output == nil || *run.Output != "whole" {
		t.Errorf("the run is %s", schemas.JSON(run))
	}
}
