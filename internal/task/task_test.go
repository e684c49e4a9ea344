package task_test

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/task"
)

func TestATaskThatBlocksHoldsUpNoOther(t *testing.T) {
	g := task.NewGroup(t.Context(), zerolog.Nop())
	for range 3 { // the later times, on goroutines that have been idle
		const tasks = 3000
		var begun, ended sync.WaitGroup
		begun.Add(tasks)
		ended.Add(tasks)
		for range tasks {
			g.Go(func() {
				defer ended.Done()
				begun.Done()
				begun.Wait()
			})
		}
		ended.Wait()
	}
	g.End(nil)
	g.Wait()
}

func TestAGroupRunsExactlyTheTasksThatItTakes(t *testing.T) {
	for range 200 {
		g := task.NewGroup(t.Context(), zerolog.Nop())
		var taken, run atomic.Int64
		var givers sync.WaitGroup
		for range 4 {
			givers.Go(func() {
				for g.Go(func() { run.Add(1) }) {
					if taken.Add(1) == 100 {
						g.End(nil)
					}
				}
			})
		}
		g.Wait()
		byTheEnd := run.Load()
		if givers.Wait(); byTheEnd != taken.Load() {
			t.Fatalf("%d were taken, and %d had run by the end", taken.Load(), byTheEnd)
		}
	}
}
