package faults

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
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

const noSpace = "no space left on device"

// startUntilRefused returns the id of the first start that fails. The last page of a file may still have room for some.
func (s *site) startUntilRefused() (id string) {
	impatient := must(client.New(s.nc, client.Config{Patience: time.Second}))(s.t)
	rig.Await(s.t, "a start to be told that the disk is full", func() bool {
		id, _ = s.nextRun(mix)
		_, err := impatient.Start(s.t.Context(), client.Start{Machine: pipeline.machine, ID: id, Input: id})
		if err == nil {
			s.callers.acknowledge(id, pipeline)
			return false
		}
		rig.Await(s.t, "the cause", func() bool {
			if schemas.CodeOf(err) != schemas.CodeUnavailable {
				s.t.Fatalf("the caller should be told to try again, and got %v", err)
			}
			_, err = impatient.Start(s.t.Context(), client.Start{Machine: pipeline.machine, ID: id, Input: id})
			return err != nil && strings.Contains(err.Error(), noSpace)
		})
		return true
	})
	return id
}

func TestServeGoesOnByItselfAfterAFullDisk(t *testing.T) {
	t.Parallel()
	dir, fill := smallDisk(t)
	s := embeddedAt(t, brisk, filepath.Join(dir, "store"))
	serve := s.Servers[0]
	for _, meanwhile := range []func(){
		func() {},
		func() {
			serve.Expect("standing for leader failed") // from here on there is no leader to tell a caller
			if r := s.Stagebell("list").Try(t); r.Status != 1 || !strings.Contains(r.Stderr, noSpace) {
				t.Errorf("list gave %+v", r)
			}
		},
		func() { serve.Restart().Expect("waiting for room") },
		func() {
			serve.Stop()
			serve.Restart().Expect("waiting for room").Stop()
			serve.Restart().Expect("waiting for room")
		},
	} {
		s.load(120, 60, mix...)
		free := fill()
		id := s.startUntilRefused()
		serve.Expect(noSpace)
		meanwhile()
		free()
		s.call(id, pipeline)
		s.audit()
	}
}

func TestSIGTERMEndsAServeWhoseDiskIsFull(t *testing.T) {
	t.Parallel()
	dir, fill := smallDisk(t)
	gate := filepath.Join(t.TempDir(), "gate")
	flow := rig.Write(t, t.TempDir(), "m.yaml", "agents: [{ id: noise, type: command, command: [sh, -c, "+
		"'touch "+gate+".began; until [ -e "+gate+" ]; do sleep 0.02; done; yes | head -c 2000000'] }]")
	m := rig.Embedded(t, filepath.Join(dir, "store"), flow)
	serve := m.Servers[0]
	m.Stagebell("start", "noise", "--id", "loud").Output(t)
	rig.Await(t, "the call", func() bool {
		_, err := os.Stat(gate + ".began")
		return err == nil
	})
	free := fill()
	check(t, os.WriteFile(gate, nil, 0o600))
	serve.Expect(noSpace).Stop()
	free()
	serve.Restart().Expect(rig.Ready)
	if got := m.Stagebell("wait", "loud").Output(t); len(got) < 1_999_999 {
		t.Errorf("the output has %d bytes", len(got))
	}
}
