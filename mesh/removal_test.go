package mesh_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/mesh"
	"github.com/stagebell/stagebell/mesh/internal/tally"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/subjects"
)

// The server here compacts its blocks all the time, and the files are checked after every step as if it had been killed.
func TestWhatIsRemovedIsNotMissed(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]jetstream.StreamConfig{
		"a log":       {Discard: jetstream.DiscardNew},
		"compressed":  {Discard: jetstream.DiscardNew, Compression: jetstream.S2Compression},
		"a bucket":    {Discard: jetstream.DiscardNew, MaxMsgsPerSubject: 1, AllowRollup: true},
		"rolled up":   {Discard: jetstream.DiscardNew, AllowRollup: true, AllowAtomicPublish: true},
		"the newest":  {MaxMsgs: 20},
		"short-lived": {Discard: jetstream.DiscardNew, MaxAge: 150 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			config.Name, config.Subjects, config.MaxBytes = "S", []string{"s.*"}, 127_000 // which makes its blocks small
			removeAtRandom(t, config)
		})
	}
}

func removeAtRandom(t *testing.T, config jetstream.StreamConfig) {
	dir, ctx := t.TempDir(), t.Context()
	s := must(server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, SyncAlways: true, SyncInterval: 20 * time.Millisecond, NoSigs: true, NoLog: true,
	}))(t)
	s.Start()
	defer s.WaitForShutdown()
	defer s.Shutdown()
	await(t, "the server", s.Running)
	await(t, "the server to listen", func() bool { return s.ReadyForConnections(time.Second) })
	js := must(jetstream.New(natstest.Connect(t, s.ClientURL())))(t)
	stream, claims := must(js.CreateStream(ctx, config))(t), must(tally.Open(filepath.Join(dir, tallyFile)))(t)
	defer claims.Close()
	count := func() {
		err := claims.Count(func() ([]server.StreamDetail, error) {
			info, err := s.Jsz(&server.JSzOptions{Accounts: true, Streams: true, Config: true})
			return info.AccountDetails[0].Streams, err
		})
		if errors.Is(err, tally.ErrShort) && config.AllowRollup && config.MaxMsgsPerSubject == 0 { // only the files show a rollup
			claims.Believe()
			return
		}
		check(t, err)
	}
	removing := func(from, through uint64, request func() error) {
		defer must(claims.Removing("S", from, through))(t)()
		_ = request() // it may be gone already
	}
	count()
	random := rand.New(rand.NewPCG(5, uint64(config.MaxMsgs)+uint64(config.Compression)))
	var last uint64
	for step := range 1200 {
		subject, some := fmt.Sprint("s.", random.IntN(12)), last-min(last, random.Uint64N(30))
		switch n := random.IntN(100); {
		case n < 62 || some == 0:
			msg := &nats.Msg{Subject: subject, Data: make([]byte, random.IntN(9000))}
			if config.AllowRollup && n < 4 {
				msg.Header = nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}
			}
			if ack, err := js.PublishMsg(ctx, msg); err == nil { // else it is full
				last = ack.Sequence
				claims.Stored("S", last)
			}
		case n < 80:
			removing(some, some, func() error { return stream.DeleteMsg(ctx, some) })
		case n < 85:
			removing(0, some, func() error { return stream.Purge(ctx, jetstream.WithPurgeSequence(some+1)) })
		case n < 88:
			removing(0, tally.Any, func() error { return stream.Purge(ctx, jetstream.WithPurgeSubject(subject)) })
		case n < 89:
			removing(0, tally.Any, func() error { return stream.Purge(ctx) })
		default:
			count()
		}
		// Unlike a server that is dead, this one may be rewriting a block just now.
		for try := 0; problems(t, dir) != nil; try++ {
			if try == 5 {
				t.Fatalf("step %d: %v, with %+v", step, problems(t, dir), must(tally.Read(filepath.Join(dir, tallyFile)))(t))
			}
			time.Sleep(5 * time.Millisecond)
		}
	}
}

func TestALossShowsAmongRemovals(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	m := meshtest.Start(t, mesh.Config{Dir: dir})
	js := must(jetstream.New(m.Conn()))(t)
	stream := must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "S", MaxBytes: 127_000, Discard: jetstream.DiscardNew}))(t)
	must(js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "GONE"}))(t)
	for range 120 {
		must(js.Publish(t.Context(), "S", make([]byte, 1000)))(t)
	}
	claim := func(name string) tally.Claim { return must(tally.Read(filepath.Join(dir, tallyFile)))(t)[name] }
	await(t, "a count", func() bool { return claim("S").Last == 120 })

	// Another program empties the second of four blocks, and deletes a stream.
	for seq := uint64(20); seq < 70; seq++ {
		check(t, stream.DeleteMsg(t.Context(), seq))
	}
	check(t, js.DeleteStream(t.Context(), "GONE"))
	await(t, "the mesh to hear of it", func() bool {
		_, deleting := os.Stat(in(dir, ".GONE"))
		return claim("S").Holes == tally.Any && claim("GONE").MayVanish && deleting != nil
	})
	if found := problems(t, asKilled(t, dir)); found != nil || slices.Contains(blocks(t, dir, "S"), in(dir, "S", "msgs", "2.blk")) {
		t.Fatalf("the blocks are %v, with the problems %v", blocks(t, dir, "S"), found)
	}
	await(t, "the next count", func() bool { return claim("S").Holes == 50 })
	killed := asKilled(t, dir)
	if found := problems(t, killed); found != nil {
		t.Fatal(found)
	}
	check(t, os.Remove(in(killed, "S", "msgs", "1.blk")))
	if found := problems(t, killed); len(found) == 0 {
		t.Error("a missing block is taken for a removal")
	}
}

func TestAKillAsARestoreDeletesTheBucketIsNoDamage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	m := meshtest.Start(t, keeping(t, dir))
	must(m.Client().Run(t.Context(), client.Start{Machine: "keep"}))(t)
	claim := func() tally.Claim { return must(tally.Read(filepath.Join(dir, tallyFile)))(t)[runs] }
	await(t, "a count", func() bool { return claim().Created != 0 })
	halfDeleted := func() string {
		killed := asKilled(t, dir)
		remove(t, in(killed, runs, "meta.inf"))
		return killed
	}
	if problems(t, halfDeleted()) == nil {
		t.Error("the bucket's settings are not missed")
	}
	must(must(jetstream.New(m.Conn()))(t).Publish(t.Context(), topology.Meta(subjects.Default, "leader"), []byte(`{"holder":"restore","restoring":true}`)))(t)
	await(t, "the mesh to hear of the restore", func() bool { return claim().MayVanish })
	if found := problems(t, halfDeleted()); found != nil {
		t.Error(found)
	}
}
