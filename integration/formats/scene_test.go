//go:build unix

package formats

import (
	"archive/zip"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/subjects"
)

func TestMain(m *testing.M) { rig.Main(m) }

const ns = subjects.Default

// Each of the large values has more than one part, or more than one chunk.
var (
	essay = strings.Repeat("All work and no play. ", 30_000)
	words = strings.Fields(strings.Repeat("one two three ", 1000))
	scan  = strings.Repeat("\x00\xff\r\n", 150_000)
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func archiveOf(version int) string {
	return filepath.Join("testdata", fmt.Sprintf("store-%d.zip", version))
}

func backupOf(version int) string {
	return filepath.Join("testdata", fmt.Sprintf("backup-%d.gz", version))
}

// unpack returns a copy of the store of a format.
func unpack(t *testing.T, version int) string {
	t.Helper()
	archive, err := zip.OpenReader(archiveOf(version))
	check(t, err)
	defer archive.Close()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, archive))
	return dir
}

// bare serves a store with no coordinator.
func bare(t *testing.T, dir string) (*rig.Mesh, jetstream.JetStream) {
	t.Helper()
	address := rig.Address(t)
	config := rig.Write(t, t.TempDir(), "nats.conf", fmt.Sprintf("listen: %q\njetstream { store_dir: %q }\n", address, dir))
	server := rig.Command{Path: rig.Built(t, "nats-server"), Args: []string{"--config", config}}
	m := rig.At(t, "nats://"+address, server.Start(t, "the server").Expect(rig.ServerReady))
	js, err := jetstream.New(m.Conn())
	check(t, err)
	return m, js
}

// scene is `stagebell serve` on a store, with agents whose outputs say in which era they worked: "old"
// while the store was written, and "new" since.
type scene struct {
	*client.Client
	t    *testing.T
	ctx  context.Context
	mesh *rig.Mesh
	// held gets a value for each call that the old era leaves open, and undone what is compensated.
	held, undone chan string
	stopWorker   func()
	// keys has the idempotency key of each call that has come, by its run and token.
	keys sync.Map
}

func open(t *testing.T, era, dir string, args ...string) *scene {
	s := &scene{t: t, mesh: rig.Embedded(t, dir, append(args, "--lease", "2s")...), held: make(chan string, 10), undone: make(chan string, 10)}
	s.ctx, s.Client = s.mesh.Client()
	hold := func(ctx context.Context, what string) error {
		if era == "new" {
			return nil
		}
		s.held <- what
		<-ctx.Done()
		return ctx.Err()
	}
	stamp := stageworker.Text(func(ctx context.Context, in string) (_ string, err error) {
		if in == "hold" {
			err = hold(ctx, "an item")
		}
		return in + ":" + era, err
	})
	undo := stageworker.Text(func(ctx context.Context, in string) (_ string, err error) {
		s.undone <- in
		if in == "room:old" {
			err = hold(ctx, "a compensation")
		}
		return "", err
	})
	w := stageworker.New(s.mesh.Conn(), stageworker.Config{})
	handle := func(agent string, handler stageworker.Handler) {
		w.Handle(agent, func(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
			s.keys.Store(call.Run+" "+call.Token, call.Key)
			return handler(ctx, call)
		})
	}
	handle("stamp", stamp)
	handle("unbook", undo)
	handle("refund", undo)
	if era == "new" {
		handle("absent", stamp)
		handle("mended", stamp)
	} else {
		handle("mended", stageworker.Text(func(context.Context, string) (string, error) { return "", errors.New("not yet") }))
	}
	// This one says what it remembers of its thread, and what was saved of its call.
	handle("diarist", func(ctx context.Context, call *stageworker.Call) (result stageworker.Result, err error) {
		in, errInput := call.Input()
		entries, errRecall := call.Recall("diary", 10)
		saved, errSaved := call.Checkpoints()
		for _, entry := range entries {
			result.Output += entry.Input + "=" + entry.Output + " "
		}
		result.Output += fmt.Sprintf("%s", saved)
		if err = errors.Join(errInput, errRecall, errSaved, call.Checkpoint([]byte(era))); err != nil {
			return result, err
		}
		if in == "hold" {
			return result, hold(ctx, "a checkpoint")
		}
		return result, call.Remember("diary", in, era)
	})
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(s.ctx) }) // it is aborted
	s.stopWorker = func() {
		w.Abort()
		running.Wait()
	}
	t.Cleanup(s.stopWorker)
	return s
}

func (s *scene) answer(run, field, text string) {
	s.t.Helper()
	check(s.t, s.Answer(s.ctx, client.Answer{Run: run, Text: map[string]string{field: text}}))
}

func (s *scene) wait(id string) *schemas.Run {
	s.t.Helper()
	run, err := s.Wait(s.ctx, id)
	check(s.t, err)
	return run
}

// trim leaves the ended runs in the archive alone, and has the live ones copied.
func (s *scene) trim() {
	s.t.Helper()
	_, err := s.Start(s.ctx, client.Start{Machine: "event", ID: "purged"})
	check(s.t, errors.Join(err, s.Cancel(s.ctx, "purged"), s.Purge(s.ctx, "purged"), s.AwaitErased(s.ctx)))
}
