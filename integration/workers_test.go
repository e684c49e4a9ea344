//go:build unix

package integration

import (
	"maps"
	"syscall"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

func TestThreeWorkersShareAnAgent(t *testing.T) {
	t.Parallel()
	p, m := rig.NewPipeline(t), rig.Single(t)
	m.Coordinator(p.Dir)
	want := map[int]int{}
	for range 3 {
		want[m.Worker(p.Dir, "--concurrency", "2").PID()] = 2
	}
	release := p.Hold("wash")
	ids := startRuns(t, m, p, 12)

	held := map[int]int{}
	for _, call := range p.AwaitBegan("wash", 6) {
		held[call.Worker]++
	}
	if !maps.Equal(held, want) {
		t.Errorf("the workers hold %v calls, want %v", held, want)
	}
	release()
	wantCompleted(t, m, p, ids...)
	wantCalls(t, p, len(ids), rig.Stages...)
}

func TestKilledWorkersCallGoesToAnother(t *testing.T) {
	t.Parallel()
	p, m := rig.NewPipeline(t), rig.Single(t)
	m.Coordinator(p.Dir, "--lease", "2s")
	first, release := m.Worker(p.Dir), p.Hold("dry")
	ids := startRuns(t, m, p, 1)
	p.AwaitBegan("dry", 1)
	second := m.Worker(p.Dir)

	first.Kill()
	calls := p.AwaitBegan("dry", 2)
	release()

	wantCompleted(t, m, p, ids...)
	wantCalls(t, p, 1, "wash", "fold")
	wantCalls(t, p, 2, "dry")
	if calls[1].Worker != second.PID() || calls[1].Key != calls[0].Key {
		t.Errorf("want the same key again on worker %d, got %v", second.PID(), calls)
	}
}

func TestFrozenWorkerChangesNothingWhenItWakes(t *testing.T) {
	t.Parallel()
	p, m := rig.NewPipeline(t), rig.Single(t)
	m.Coordinator(p.Dir, "--lease", "2s")
	frozen, release := m.Worker(p.Dir, "--concurrency", "1"), p.Hold("dry")
	ids := startRuns(t, m, p, 1)
	p.AwaitBegan("dry", 1)
	m.Worker(p.Dir)

	frozen.Signal(syscall.SIGSTOP)
	p.AwaitBegan("dry", 2)
	release()
	wantCompleted(t, m, p, ids...)
	frozen.Signal(syscall.SIGCONT)
	frozen.Stop()

	wantCompleted(t, m, p, ids...)
	wantCalls(t, p, 1, "wash", "fold")
}

func TestStoppedWorkerFinishesItsCall(t *testing.T) {
	t.Parallel()
	p, m := rig.NewPipeline(t), rig.Single(t)
	m.Coordinator(p.Dir)
	leaving, release := m.Worker(p.Dir), p.Hold("dry")
	ids := startRuns(t, m, p, 1)
	p.AwaitBegan("dry", 1)

	leaving.Signal(syscall.SIGTERM)
	leaving.Expect("stopping")
	release()
	leaving.Wait()
	m.Worker(p.Dir)

	wantCompleted(t, m, p, ids...)
	wantCalls(t, p, 1, rig.Stages...)
}
