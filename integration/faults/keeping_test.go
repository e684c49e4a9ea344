//go:build unix

package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/archive"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// A moment is known by a message that passes through the server just then.
type moment struct{ name, subject, text string }

var (
	archiving = moment{"archiving", topology.Archive(ns), ""}
	trimming  = moment{"trimming", "$JS.API.STREAM.PURGE." + topology.RunStream(ns), ""}
	erasing   = moment{"erasing", "$JS.API.STREAM.MSG.DELETE." + topology.OutboxStream(ns), ""}
	replacing = moment{"replacing a segment", "$JS.API.STREAM.MSG.DELETE." + topology.ArchiveStream(ns), ""}
	backingUp = moment{"backing up", topology.Meta(ns, "upkeep"), "holds"}
	loading   = moment{"restoring the definitions", topology.Catalog(ns), ""}
	resetting = moment{"making the bucket anew", "$JS.API.STREAM.DELETE." + topology.RunStream(ns), ""}
)

// killAt has cause bring a moment about, and kills the process that it returns just then.
func (s *site) killAt(m moment, cause func() *rig.Process) *rig.Process {
	s.t.Helper()
	pid, killed := make(chan int, 1), make(chan struct{})
	strike := sync.OnceFunc(func() {
		_ = syscall.Kill(<-pid, syscall.SIGKILL) // a command may have ended by itself
		close(killed)
	})
	nc := s.Conn()
	defer nc.Close()
	must(nc.Subscribe(m.subject, func(msg *nats.Msg) {
		if bytes.Contains(msg.Data, []byte(m.text)) {
			strike()
		}
	}))(s.t)
	s.awaitInterest(nc)
	p := cause()
	pid <- p.PID()
	select {
	case <-killed:
	case <-time.After(rig.Patience):
		s.t.Fatalf("it never came to %s", m.name)
	}
	p.Kill()
	return p
}

// awaitInterest returns once every node knows of a connection's subscriptions.
func (s *site) awaitInterest(nc *nats.Conn) {
	probe := nats.NewInbox()
	must(nc.Subscribe(probe, func(msg *nats.Msg) { _ = msg.Respond(nil) }))(s.t)
	for url := range strings.SplitSeq(s.URL, ",") {
		other := rig.At(s.t, url).Conn()
		rig.Await(s.t, url+" to know of a subscription", func() bool {
			_, err := other.Request(probe, nil, time.Second)
			return err == nil
		})
		other.Close()
	}
}

// revive starts a killed process again, and returns once the site is whole.
func (s *site) revive(p *rig.Process) {
	p.Restart()
	if s.network != nil && slices.Contains(s.Servers, p) {
		rig.Await(s.t, "the nodes to catch up", func() bool { return s.current() || s.suspended() }) // a restore may have left no bucket
		return
	}
	rig.Await(s.t, "serve to start", func() bool {
		if p.Gone() {
			s.t.Fatal("serve has ended")
		}
		return strings.Contains(p.Log(), rig.Ready) || strings.Contains(p.Log(), "must be run again")
	})
}

// secret is in the runs that are purged, and in no others.
const secret = "to be forgotten"

// purgeSome has a few trees come and go, and returns their ids. Their text is in records, small values and the outbox.
func (s *site) purgeSome() (ids []string) {
	for _, k := range []*kind{family, bulky} {
		id, _ := s.nextRun([]*kind{k})
		must(s.client.Run(s.t.Context(), client.Start{Machine: k.machine, ID: id, Input: secret + k.padding}))(s.t)
		check(s.t, s.client.Purge(s.t.Context(), id))
		ids = append(ids, id)
	}
	return ids
}

// hasten has what is purged erased now, which takes a trim of all that is before it.
func (s *site) hasten() {
	s.callers.running.Go(func() {
		if err := s.client.AwaitErased(s.t.Context()); err != nil && s.t.Context().Err() == nil {
			s.t.Errorf("waiting for the erasure: %v", err)
		}
	})
}

// checkForgotten looks for purged runs as a user does, and for their text in every message.
func (s *site) checkForgotten(ids []string) {
	ctx := s.t.Context()
	check(s.t, s.client.AwaitErased(ctx))
	for _, id := range ids {
		if _, err := s.client.Show(ctx, id); schemas.CodeOf(err) != schemas.CodeNotFound {
			s.t.Errorf("the purged run %s is shown: %v", id, err)
		}
	}
	for _, name := range []string{topology.RunStream(ns), topology.ArchiveStream(ns), topology.ValueStream(ns), topology.OutboxStream(ns), topology.SummonStream(ns)} {
		stream := must(s.js.Stream(ctx, name))(s.t)
		for seq := uint64(1); ; {
			msg, err := stream.GetMsg(ctx, seq, jetstream.WithGetMsgSubject(">"))
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				break
			}
			check(s.t, err)
			seq = msg.Sequence + 1
			if name == topology.ArchiveStream(ns) {
				for _, e := range must(archive.Decode(msg.Data))(s.t) {
					msg.Data = append(msg.Data, e.Data...)
				}
			}
			if bytes.Contains(msg.Data, []byte(secret)) {
				s.t.Errorf("message %d of %s has a purged run's text", msg.Sequence, name)
			}
		}
	}
}

type victim func(*site) *rig.Process

var keepers = []struct {
	name    string
	build   func(testing.TB, pace) *site
	victims []victim
}{
	{"one node", embedded, []victim{func(s *site) *rig.Process { return s.Servers[0] }}},
	{"three nodes", cluster, []victim{(*site).leader, func(s *site) *rig.Process { return s.Servers[s.nodeOf(topology.RunStream(ns))] }}},
}

func TestKillsWhileRunsAreArchivedTrimmedAndErased(t *testing.T) {
	t.Parallel()
	for _, c := range keepers {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := c.build(t, brisk)
			var purged []string
			for _, m := range []moment{archiving, trimming, erasing, replacing} {
				for _, find := range c.victims {
					s.callers.running.Wait()
					s.load(2*len(mix), len(mix), mix...)
					purged = append(purged, s.purgeSome()...)
					p := find(s)
					s.revive(s.killAt(m, func() *rig.Process {
						s.load(len(mix), 1, mix...)
						s.hasten()
						return p
					}))
				}
			}
			s.audit()
			s.checkForgotten(purged)
		})
	}
}

func TestKillsDuringBackupAndRestore(t *testing.T) {
	t.Parallel()
	for _, c := range keepers {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			old, file := c.build(t, brisk), filepath.Join(t.TempDir(), "backup")
			old.load(4*len(mix), 1, mix...)
			purged := old.purgeSome()
			old.hasten()
			old.settle()
			ended := maps.Clone(old.callers.acked)
			var kept map[string]*kind
			for _, find := range c.victims {
				purged = append(purged, old.purgeSome()...)
				kept = old.backUpThrough(find(old), file)
			}
			// This one must leave the file as it is, or else whole.
			old.killAt(backingUp, func() *rig.Process { return old.Stagebell("backup", file).Start(t, "a backup") })
			old.audit()
			killAll(slices.Concat(old.Servers, old.coordinators, old.workers)...)

			heir := c.build(t, brisk)
			heir.restoreThrough(c.victims[len(c.victims)-1], file)
			heir.checkRestored(kept)
			for id := range heir.executions() {
				if ended[id] != nil {
					t.Errorf("run %s had ended before the backup, and has made a call since", id)
				}
			}
			heir.checkForgotten(purged)
		})
	}
}

// backUpThrough kills a process during a backup under load, and goes on until one succeeds. It returns what was acknowledged before.
func (s *site) backUpThrough(p *rig.Process, file string) map[string]*kind {
	s.load(2*len(mix), 2*len(mix), mix...)
	s.callers.running.Wait()
	acked := maps.Clone(s.callers.acked)
	s.load(4*len(mix), 1, mix...)
	_ = os.Remove(file) // there may be none
	var backup *rig.Process
	s.revive(s.killAt(backingUp, func() *rig.Process {
		backup = s.Stagebell("backup", file).Start(s.t, "a backup")
		return p
	}))
	rig.Await(s.t, "the backup to end", backup.Gone)
	rig.Await(s.t, "a backup to succeed", func() bool {
		_, err := os.Stat(file)
		return err == nil || s.Stagebell("backup", file).Try(s.t).Status == 0
	})
	return acked
}

// restoreThrough kills a restore at each of its stages, then a server during the next, and goes on until one has finished.
func (s *site) restoreThrough(find victim, file string) {
	var restore *rig.Process
	start := func() *rig.Process {
		restore = s.Stagebell("restore", file).Start(s.t, "a restore")
		return restore
	}
	p := find(s) // now, while there is sure to be a bucket
	s.killAt(loading, start)
	if s.suspended() {
		s.revive(s.killAt(resetting, func() *rig.Process {
			start()
			return p
		}))
		rig.Await(s.t, "the restore to end", restore.Gone)
	}
	if s.suspended() {
		s.killAt(archiving, start)
	}
	rig.Await(s.t, "a restore to finish", func() bool { return !s.suspended() || s.Stagebell("restore", file).Try(s.t).Status == 0 })
}

// suspended reports whether a restore has been cut short. A kill may come too late for that.
func (s *site) suspended() (is bool) {
	rig.Await(s.t, "the seat", func() bool {
		meta, err := s.js.Stream(s.t.Context(), topology.MetaStream(ns))
		if err != nil {
			return false
		}
		seat, err := meta.GetLastMsgForSubject(s.t.Context(), topology.Meta(ns, "leader"))
		is = err == nil && bytes.Contains(seat.Data, []byte("restoring"))
		return err == nil
	})
	return is
}

// checkRestored is the audit of runs whose calls and endings were partly another mesh's.
func (s *site) checkRestored(runs map[string]*kind) {
	ctx, cancel := context.WithTimeout(s.t.Context(), 2*rig.Patience)
	defer cancel()
	for id, k := range runs {
		run, err := s.client.Wait(ctx, id)
		if err == nil {
			err = errors.Join(k.checkResult(run, nil), s.checkHistory(ctx, k, id))
		}
		if err != nil {
			s.t.Fatalf("run %s: %v", id, err)
		}
	}
}

// A server keeps one coordinator from listing the archive, so its new index is never done.
func TestLiveRunsMoveAndNoKeptIDStartsWhileTheIndexIsBuilt(t *testing.T) {
	t.Parallel()
	s := &site{t: t, Mesh: rig.Server(t, fmt.Sprintf(`jetstream { STORE }
		no_auth_user: anybody
		authorization { users: [
			{ user: anybody, password: none }
			{ user: slow, password: slow, permissions: { publish: { deny: "$JS.API.CONSUMER.CREATE.%s.>" } } }
		] }`, topology.ArchiveStream(ns)))}
	ctx := t.Context()
	s.staff(brisk, 1)
	for range 5 { // more segments than are read one by one
		s.load(1, 1, pipeline)
		s.settle()
	}
	must(s.client.Start(ctx, client.Start{Machine: "ballot", ID: "live", Input: "live"}))(t)
	s.purgeSome()
	check(t, s.client.AwaitErased(ctx))
	mend := killAll(s.workers...)
	s.call("tree", family)
	s.coordinators[0].Kill()

	slow := rig.At(t, strings.Replace(s.URL, "//", "//slow:slow@", 1)).Coordinator("--lease", "2s")
	mend()
	for id, k := range s.callers.acked {
		if k == pipeline {
			must(s.js.Publish(ctx, ns.Input(k.machine, id), []byte(id)))(t)
		}
	}
	for _, answer := range []map[string]string{{"votes": "aye"}, {"verdict": "carried"}} {
		check(t, s.client.Answer(ctx, client.Answer{Run: "live", Text: answer}))
	}
	s.callers.acknowledge("live", ballot)
	for _, id := range []string{"live", "tree"} {
		if run := must(s.client.Wait(ctx, id))(t); run.Status != schemas.StatusCompleted {
			t.Errorf("got %s", schemas.JSON(run))
		}
	}
	hasty := must(client.New(s.nc, client.Config{Patience: 3 * time.Second}))(t)
	if _, err := hasty.Start(ctx, client.Start{Machine: "pipeline", ID: "pipeline-1", Input: "another"}); schemas.CodeOf(err) != schemas.CodeUnavailable {
		t.Errorf("a start of a kept id ends with %v", err)
	}

	slow.Kill()
	s.coordinators[0] = s.Coordinator(brisk.serveArgs()...)
	s.audit()
}
