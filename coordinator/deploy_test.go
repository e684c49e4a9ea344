package coordinator_test

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// calling is a machine that makes one call.
func calling(name, callee string, more ...string) string {
	return fmt.Sprintf("---\nfsm: {name: %s, initialState: a, states: {a: {call: %s, transitions: [{toState: z}]}, z: {terminal: true}}, %s}\n",
		name, callee, strings.Join(more, ", "))
}

func giving(name, output string) string {
	return fmt.Sprintf("---\nfsm: {name: %s, initialState: z, states: {z: {terminal: true, output: %s}}}\n", name, output)
}

const format = "---\nagents: [{id: format, type: command, command: [cat]}]\n"

// hashed gives every agent that workers serve the same hash.
func (r *rig) hashed(entry, yaml string) []schemas.Source {
	sources := r.sources(yaml)
	for i, source := range sources {
		if strings.Contains(source.Text, `"type":"command"`) {
			sources[i].Entry = entry
		}
	}
	return sources
}

func (r *rig) startWith(sources []schemas.Source) *coordinator.Coordinator {
	r.t.Helper()
	c := must(coordinator.Start(r.ctx, natstest.Connect(r.t, r.url), coordinator.Config{TrustSync: true, Sources: sources}))(r.t)
	r.t.Cleanup(c.Close)
	return c
}

func (r *rig) wantRevisions(want string) {
	r.t.Helper()
	var got []string
	for d, err := range r.Definitions(r.ctx) {
		r.check(err)
		got = append(got, fmt.Sprint(d.Name, d.Revision, d.Entry))
	}
	if strings.Join(got, " ") != want {
		r.t.Fatalf("the definitions are %v, want %s", got, want)
	}
}

func (r *rig) wantRefused(change client.Change, cause string) {
	r.t.Helper()
	if _, err := r.Deploy(r.ctx, change); schemas.CodeOf(err) != schemas.CodeRefused || !strings.Contains(err.Error(), cause) {
		r.t.Fatalf("got %v, want a refusal with %q", err, cause)
	}
}

func TestAStartUpAppliesOnlyWhatDiffersFromTheLast(t *testing.T) {
	r := newRig(t)
	files := giving("a", "one") + giving("b", "one") + giving("c", "one")
	r.lead(files)
	must(r.Apply(r.ctx, r.sources(giving("a", "two"))...))(t)
	must(r.Deploy(r.ctx, client.Change{Remove: []string{"c"}}))(t)
	r.standBy(files)
	r.standBy("")
	r.standBy(files)
	r.wantRevisions("a2 b1")
	r.standBy(giving("a", "one") + giving("b", "two"))
	r.wantRevisions("a2 b2")
	r.standBy(giving("a", "two")) // which changes nothing, but is the last start-up
	r.standBy(files)
	r.wantRevisions("a1 b1")
}

func TestAnAgentStaysWithTheMachinesThatItCameWith(t *testing.T) {
	r := newRig(t)
	r.lead("")
	apply := func(entry, yaml string) { t.Helper(); must(r.Apply(r.ctx, r.hashed(entry, yaml)...))(t) }
	billing, blog := calling("billing", "format")+format, calling("blog", "format")+format
	apply("a", format)
	apply("", calling("guest", "format"))
	apply("b", billing) // guest calls it, but has not come with it
	apply("b", blog)
	r.wantRefused(client.Change{Sources: r.hashed("c", billing)}, "format came with blog")
	r.wantRefused(client.Change{Sources: r.hashed("c", blog)}, "format came with billing")
	r.wantRefused(client.Change{Sources: r.sources(giving("format", "x"))}, "format came with billing")
	apply("", calling("blog", "other"))
	apply("c", billing)

	replacing := r.hashed("d", blog)
	replacing[1].Replace = true
	must(r.Apply(r.ctx, replacing...))(t)
	apply("e", blog)
	r.wantRefused(client.Change{Sources: r.hashed("c", billing)}, "format came with blog")

	const preset = "---\nagents: [{id: p, type: sequential, sub_agents: [{id: inner, type: command, command: [cat]}]}]\n"
	apply("a", calling("one", "p")+preset)
	r.wantRefused(client.Change{Sources: r.hashed("b", calling("two", "p")+preset)}, "p.inner came with one")
	must(r.Deploy(r.ctx, client.Change{Remove: []string{"p", "one", "billing", "guest"}}))(t)
	r.wantRevisions("blog1 format5e")
}

func TestNoChangeLeavesAMachineCallingOneWithKeys(t *testing.T) {
	r := newRig(t)
	keyed, free := calling("inner", "x", "policy: {concurrency: {max: 1}}"), calling("inner", "x")
	r.lead(keyed)
	const cause = "outer would call inner"
	r.wantRefused(client.Change{Sources: r.sources(calling("outer", "inner"))}, cause)
	must(r.Apply(r.ctx, r.sources(free+calling("outer", "inner"))...))(t)
	r.wantRefused(client.Change{Sources: r.sources(keyed)}, cause)
	r.wantRefused(client.Change{Rollback: "inner"}, cause)
	must(r.Apply(r.ctx, r.sources(keyed+calling("outer", "x"))...))(t)
	r.wantRefused(client.Change{Rollback: "outer"}, cause)
}

func TestARemovedMachinesScheduleStops(t *testing.T) {
	r := newRig(t)
	ticking := func(name string) string {
		return "---\nfsm: {name: " + name + ", initialState: z, states: {z: {terminal: true}}, schedule: {cron: '@every 1s'}}\n"
	}
	r.lead(ticking("gone") + ticking("stays"))
	ends := r.events(schemas.EventCompleted)
	for ticked := false; !ticked; {
		ticked = receive(r, ends).Machine == "gone"
	}
	must(r.Deploy(r.ctx, client.Change{Remove: []string{"gone"}}))(t)
	for ticks := 0; ticks < 4; {
		if e := receive(r, ends); e.Machine == "stays" {
			ticks++
		} else if ticks > 1 {
			t.Fatalf("run %s began after the removal", e.Run)
		}
	}
}

// applyBare stores what the release before hashes did.
func (r *rig) applyBare(yaml string) {
	hold := func(v any) schemas.Ref {
		data := codec.Pack(v)
		sum := sha256.Sum256(data)
		ref := schemas.Ref{ID: "d" + hex.EncodeToString(sum[:16]), Size: int64(len(data)), Format: schemas.FormatPacked}
		must(r.js.Publish(r.ctx, topology.Value(ns, "=."+ref.ID+".0"), data))(r.t)
		return ref
	}
	var applied []schemas.Applied
	for _, source := range r.sources(yaml) {
		source.Entry = ""
		a := schemas.Applied{Name: source.Name, Machine: strings.HasPrefix(source.Text, `{"fsm"`), Revision: 1, Source: hold(&source)}
		if _, err := r.Source(r.ctx, source.Name, 0); err == nil {
			a.Revision++
		}
		applied = append(applied, a)
	}
	must(r.js.Publish(r.ctx, topology.Catalog(ns), codec.Pack(map[string]any{"v": 1, "definitions": hold(applied)})))(r.t)
}

func TestTheFirstStartOnAStoreWithoutHashesChangesNoRevision(t *testing.T) {
	r := newRig(t)
	r.lead("")
	files := calling("billing", "format") + format + giving("price", "faulty")
	r.applyBare(files)
	r.applyBare(giving("price", "mended"))
	must(r.Apply(r.ctx, r.hashed("blog", calling("blog", "format")+format)...))(t)
	r.wantRevisions("billing1 blog1 format1 price2")
	r.startWith(r.hashed("own", files))
	r.wantRevisions("billing1 blog1 format1own price2")
	if old := must(r.Source(r.ctx, "format", 1))(t); old.Entry != "own" {
		t.Errorf("to a run from before, the entry is %q", old.Entry)
	}
	r.wantRefused(client.Change{Sources: r.hashed("blog", calling("blog", "format")+format)}, "format came with billing")
}

// serveEntry returns how to stop a worker that answers with its hash.
func (r *rig) serveEntry(entry string) (stop func()) {
	w := stageworker.New(natstest.Connect(r.t, r.url), stageworker.Config{Entries: map[string]string{"format": entry}})
	w.Handle("format", stageworker.Text(func(context.Context, string) (string, error) { return "by " + entry, nil }))
	ctx, drain := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(ctx) })
	stop = func() {
		drain()
		running.Wait()
	}
	r.t.Cleanup(func() {
		w.Abort()
		stop()
	})
	receive(r, w.Ready())
	return stop
}

func (r *rig) wantAllBy(entry string) {
	r.t.Helper()
	var ids []string
	for range 30 {
		ids = append(ids, must(r.Start(r.ctx, client.Start{Machine: "format"}))(r.t))
	}
	for _, id := range ids {
		r.wantOutput(id, "by "+entry)
	}
}

func TestOnlyWorkersWithTheAppliedEntryGetCalls(t *testing.T) {
	r := newRig(t)
	leader := r.startWith(r.hashed("one", format))
	r.serveEntry("two") // before the one that it is behind has been heard of
	r.start("format", "first")
	r.serveEntry("one")
	r.wantOutput("first", "by one")
	r.wantAllBy("one")

	must(r.Apply(r.ctx, r.hashed("two", format)...))(t)
	r.wantAllBy("two")

	// The worker that pulls is still connected, and its next hello is seconds away.
	leader.Close()
	receive(r, r.startWith(r.hashed("three", format)).Leading())
	r.start("format", "after")
	stop := r.serveEntry("three")
	r.wantOutput("after", "by three")
	r.wantAllBy("three")

	stop()
	if run := must(r.Run(r.ctx, client.Start{Machine: "format"}))(t); run.Status != schemas.StatusCompleted {
		t.Errorf("with only workers that are behind, the run is %s", schemas.JSON(run))
	}
}

func TestAWorkerWithNoHashIsNeverBehind(t *testing.T) {
	r := newRig(t)
	receive(r, r.startWith(r.hashed("one", format)).Leading())
	r.serveEntry("one")
	for entry, want := range map[string]bool{"": false, "one": false, "two": true} {
		var welcome protocol.Welcome
		hello := &nats.Msg{Subject: topology.Worker(ns, "format"), Data: []byte(schemas.JSON(schemas.Hello{Worker: "w" + entry, Entry: entry}))}
		r.check(json.Unmarshal(must(r.nc.RequestMsg(hello, time.Minute))(t).Data, &welcome))
		if welcome.Yield != want {
			t.Errorf("with the entry %q, yield is %t", entry, welcome.Yield)
		}
	}
}
