//go:build unix

package integration

import (
	"strings"
	"syscall"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

// victims each set up a mesh with a coordinator, and return the processes to kill.
var victims = map[string]func(t *testing.T, args ...string) (*rig.Mesh, []*rig.Process){
	"coordinator": func(t *testing.T, args ...string) (*rig.Mesh, []*rig.Process) {
		m := rig.Single(t)
		return m, []*rig.Process{m.Coordinator(args...)}
	},
	"server": func(t *testing.T, args ...string) (*rig.Mesh, []*rig.Process) {
		m := rig.Single(t)
		m.Coordinator(args...)
		return m, m.Servers
	},
	"embedded server": func(t *testing.T, args ...string) (*rig.Mesh, []*rig.Process) {
		m := rig.Embedded(t, t.TempDir(), append(args, "--no-workers")...)
		return m, m.Servers
	},
	"whole cluster": func(t *testing.T, args ...string) (*rig.Mesh, []*rig.Process) {
		m := rig.Cluster(t)
		m.Coordinator(args...)
		return m, m.Servers
	},
}

func each(processes []*rig.Process, do func(*rig.Process)) {
	for _, p := range processes {
		do(p)
	}
}

func restart(p *rig.Process) { p.Restart() }

// The worker outlives the crash, so even the stage that it finishes during the outage runs only once.
func TestKillInTheMiddleOfAStage(t *testing.T) {
	t.Parallel()
	for name, setUp := range victims {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := rig.NewPipeline(t)
			m, doomed := setUp(t, p.Dir)
			m.Worker(p.Dir)
			release := p.Hold("dry")
			ids := startRuns(t, m, p, 5)
			p.AwaitBegan("dry", len(ids))

			each(doomed, (*rig.Process).Kill)
			release()
			rig.Await(t, "the stage to finish", func() bool { return len(p.Finished("dry")) >= len(ids) })
			each(doomed, restart)

			wantCompleted(t, m, p, ids...)
			wantCalls(t, p, len(ids), rig.Stages...)
		})
	}
}

// Here the kill lands among commits, summons and acks, wherever they happen to be.
func TestKillUnderLoad(t *testing.T) {
	t.Parallel()
	for name, setUp := range victims {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := rig.NewPipeline(t)
			m, doomed := setUp(t, p.Dir, "--lease", "2s")
			m.Worker(p.Dir)
			m.Worker(p.Dir)
			release := p.Hold("wash")
			ids := startRuns(t, m, p, 100)
			release()
			p.AwaitBegan("dry", 10)

			each(doomed, (*rig.Process).Kill)
			t.Logf("%d of %d stages had finished", len(p.Finished()), len(ids)*len(rig.Stages))
			each(doomed, restart)

			wantCompleted(t, m, p, ids...)
		})
	}
}

func TestKillOfServeWithItsOwnWorkers(t *testing.T) {
	t.Parallel()
	p := rig.NewPipeline(t)
	m := rig.Embedded(t, t.TempDir(), p.Dir, "--lease", "2s")
	release := p.Hold("dry")
	ids := startRuns(t, m, p, 1)
	p.AwaitBegan("dry", 1)

	m.Servers[0].Restart()
	p.AwaitBegan("dry", 2)
	release()

	wantCompleted(t, m, p, ids...)
	wantCalls(t, p, 1, "wash", "fold")
	wantCalls(t, p, 2, "dry")
}

func TestStandbyTakesOver(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "stopped": syscall.SIGTERM, "frozen": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p, m := rig.NewPipeline(t), rig.Single(t)
			leader := m.Coordinator(p.Dir).Expect(rig.Leading)
			standby := m.Coordinator(p.Dir)
			m.Worker(p.Dir)
			release := p.Hold("dry")
			ids := startRuns(t, m, p, 5)
			p.AwaitBegan("dry", len(ids))
			if strings.Contains(standby.Log(), rig.Leading) {
				t.Fatal("the standby leads beside a live leader")
			}

			leader.Signal(signal)
			release()
			standby.Expect(rig.Leading)
			if signal == syscall.SIGSTOP {
				p.AwaitBegan("fold", len(ids))
				leader.Signal(syscall.SIGCONT)
				leader.Expect("no longer leading")
			}

			wantCompleted(t, m, p, ids...)
			wantCalls(t, p, len(ids), rig.Stages...)
		})
	}
}
