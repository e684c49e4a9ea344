package faults

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/schemas"
)

// smallDisk returns a folder on a file system of its own, and a way to take up all its free space.
func smallDisk(t *testing.T) (dir string, fill func() (free func())) {
	dir = t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=64m"); err != nil {
		natstest.Missing(t, "mounting a tmpfs needs root: "+err.Error())
	}
	t.Cleanup(func() { check(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir, func() func() {
		ballast := must(os.Create(filepath.Join(dir, "ballast")))(t)
		defer ballast.Close()
		var err error
		for chunk := make([]byte, 1<<20); err == nil; {
			_, err = ballast.Write(chunk)
		}
		if !errors.Is(err, syscall.ENOSPC) {
			t.Fatal(err)
		}
		return func() { check(t, os.Remove(ballast.Name())) }
	}
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	dir, fill := smallDisk(t)
	s := embeddedAt(t, brisk, filepath.Join(dir, "store"))
	serve := s.Servers[0]
	impatient := must(client.New(s.nc, client.Config{Patience: time.Second}))(t)
	for _, restartWhileFull := range []bool{false, true} {
		s.load(200, 80, mix...)
		free := fill()
		// The last page of a file may still have room, so some starts can succeed.
		var id string
		var err error
		rig.Await(t, "a start to fail", func() bool {
			id, _ = s.nextRun(mix)
			if _, err = impatient.Start(t.Context(), client.Start{Machine: pipeline.machine, ID: id, Input: id}); err == nil {
				s.callers.acknowledge(id, pipeline)
			}
			return err != nil
		})
		if refusal, ok := errors.AsType[*schemas.APIError](err); !ok || refusal.Code != schemas.CodeUnavailable {
			t.Fatalf("the caller should be told to try again, and got %v", err)
		}
		serve.Expect("no space left on device")
		if restartWhileFull {
			serve.Restart().Expect("no space left on device")
		}
		free()
		serve.Restart().Expect(rig.Ready) // the server writes no more to a stream that has failed once
		s.call(id, pipeline)
		s.audit()
	}
}
