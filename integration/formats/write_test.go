//go:build unix

package formats

import (
	"archive/zip"
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

var write = flag.Bool("write", false, "write the samples of the present format")

var personStart = client.Start{
	Machine: "person", ID: "person", Context: map[string]any{"words": words}, Text: map[string]string{"essay": essay, "scan": scan},
}

// TestWriteStore keeps its samples only if this release can finish them.
func TestWriteStore(t *testing.T) {
	if !*write {
		t.Skip("it runs with -write")
	}
	dir := t.TempDir()
	s := open(t, "old", dir, filepath.Join("integration", "formats", "testdata", "flows.yaml"))
	start := func(starts ...client.Start) {
		for _, start := range starts {
			_, err := s.Start(s.ctx, start)
			check(t, err)
		}
	}
	start(client.Start{Machine: "diary", ID: "ended", Input: "monday", Thread: "week"}, client.Start{Machine: "shaky", ID: "failed", Input: "x"})
	if ended, failed := s.wait("ended"), s.wait("failed"); ended.Status != schemas.StatusCompleted || failed.Status != schemas.StatusFailed {
		t.Fatalf("the runs are %s and %s", schemas.JSON(ended), schemas.JSON(failed))
	}
	start(personStart,
		client.Start{Machine: "event", ID: "event"},
		client.Start{Machine: "event", ID: "cancelled"},
		client.Start{Machine: "line", ID: "agent", Input: "x"},
		client.Start{Machine: "spread", ID: "fan-out"},
		client.Start{Machine: "parent", ID: "parent", Input: "x"},
		client.Start{Machine: "saga", ID: "undo"},
		client.Start{Machine: "diary", ID: "checkpoint", Input: "hold", Thread: "week"},
	)
	check(t, s.Cancel(s.ctx, "cancelled"))
	rig.Await(t, "the runs to park", func() bool {
		parent, errParent := s.Show(s.ctx, "parent")
		agent, errAgent := s.Show(s.ctx, "agent")
		return errParent == nil && errAgent == nil && len(s.held) == 3 &&
			parent.Status == schemas.StatusWaiting && len(agent.Waiting) == 1 && agent.Waiting[0].Agent == "absent"
	})
	s.answer("event", "notes", "applied")
	s.answer("parent", "notes", "child")
	check(t, s.mesh.Conn().Publish(ns.Input("nonesuch", ""), []byte("refused")))
	rig.Await(t, "the refusal", func() bool {
		for _, err := range s.Refused(s.ctx) {
			return err == nil
		}
		return false
	})
	s.trim()
	s.stopWorker()
	start(client.Start{Machine: "timer", ID: "timer"}, client.Start{Machine: "timer", ID: "in-time"})
	timer, err := s.Show(s.ctx, "in-time")
	check(t, err)
	s.mesh.Servers[0].Stop()

	m, js := bare(t, dir)
	for _, message := range [][2]string{
		{ns.Answer("in-time", "ok"), "yes"}, {ns.Answer("event", "notes"), "queued"}, {ns.Input("line", "inbox"), "y"},
	} {
		_, err := js.Publish(s.ctx, message[0], []byte(message[1]))
		check(t, err)
	}
	if time.Now().After(timer.Due.Std()) {
		t.Fatal("the timers ran out before the store was written: try again")
	}
	m.Servers[0].Signal(syscall.SIGINT)
	m.Servers[0].Wait()

	check(t, os.RemoveAll(filepath.Join(dir, "index")))
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	check(t, archive.AddFS(os.DirFS(dir)))
	check(t, archive.Close())
	backup := backUp(t, dir)
	finish(t, dir)
	finishBackup(t, backup)
	if *write && !t.Failed() {
		check(t, os.WriteFile(archiveOf(stored.Format), packed.Bytes(), 0o644))
		check(t, os.WriteFile(backupOf(stored.Format), []byte(rig.Read(t, backup)), 0o644))
	}
}

// backUp returns the file with a backup of a store, which it leaves as it is.
func backUp(t *testing.T, store string) string {
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "backup")
	check(t, os.CopyFS(dir, os.DirFS(store)))
	rig.Embedded(t, dir).Stagebell("backup", file).Output(t)
	return file
}
