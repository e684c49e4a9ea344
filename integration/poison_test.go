//go:build unix

package integration

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

// poisoned writes two agents that kill their worker if the input is "poison". Deaths counts how often.
func poisoned(t *testing.T) (dir string, deaths func() int) {
	dir = t.TempDir()
	rig.Write(t, dir, "agents.yaml", `
agents:
  - { id: resize, type: command, command: [sh, work.sh] }
  - { id: caption, type: command, command: [sh, work.sh] }
`)
	rig.Write(t, dir, "work.sh", `
sleep 0.2
if [ "$(cat)" = poison ]; then echo >>deaths; kill -9 $PPID; fi
sleep 0.4
echo fine
`)
	rig.Write(t, dir, "deaths", "")
	return dir, func() int { return strings.Count(rig.Read(t, filepath.Join(dir, "deaths")), "\n") }
}

func wantWorkerLost(t *testing.T, run *schemas.Run, deaths int) {
	t.Helper()
	if run.Error == nil || run.Error.Kind != schemas.KindWorkerLost || deaths < 1 || deaths > 5 {
		t.Errorf("want worker_lost after 1 to 5 deaths; after %d got %s", deaths, schemas.JSON(run))
	}
}

func TestInputThatKillsItsWorkerFailsAlone(t *testing.T) {
	t.Parallel()
	dir, deaths := poisoned(t)
	m := rig.Single(t)
	m.Coordinator(dir, "--lease", "1s")
	worker := m.Worker(dir)
	ctx, c := m.Client()
	start := func(agent, id, input string) {
		if _, err := c.Start(ctx, client.Start{Machine: agent, ID: id, Input: input}); err != nil {
			t.Fatal(err)
		}
	}
	start("resize", "bad", "poison")

	var bad *schemas.Run
	var healthy []string
	for arrivals := time.Tick(150 * time.Millisecond); bad == nil || !bad.Status.Ended(); <-arrivals {
		if worker.Gone() {
			worker.Restart()
		}
		healthy = append(healthy, fmt.Sprint("good-", len(healthy)))
		start([]string{"resize", "caption"}[len(healthy)%2], healthy[len(healthy)-1], "a photo")
		var err error
		if bad, err = c.Show(ctx, "bad"); err != nil {
			t.Fatal(err)
		}
	}

	wantWorkerLost(t, bad, deaths())
	for _, id := range healthy {
		run, err := c.Wait(ctx, id)
		if err != nil || run.Status != schemas.StatusCompleted {
			t.Errorf("run %s of %d: %v, %s", id, len(healthy), err, schemas.JSON(run))
		}
	}
}

func TestRunThatKillsServeFailsAfterFiveCrashesAtMost(t *testing.T) {
	t.Parallel()
	dir, deaths := poisoned(t)
	m := rig.Embedded(t, t.TempDir(), dir, "--lease", "1s")
	serve := m.Servers[0]
	ctx, c := m.Client()
	if _, err := c.Start(ctx, client.Start{Machine: "resize", ID: "bad", Input: "poison"}); err != nil {
		t.Fatal(err)
	}

	ended := make(chan *schemas.Run, 1)
	go func() {
		run, _ := c.Wait(ctx, "bad") // it fails only when the test has waited too long
		ended <- run
	}()
	rig.Await(t, "the run to end", func() bool {
		if serve.Gone() {
			serve.Restart()
		}
		return len(ended) > 0 || deaths() > 5
	})
	if deaths() > 5 {
		t.Fatalf("serve has died %d times", deaths())
	}

	run := <-ended
	if run == nil {
		t.Fatal("the run has not ended")
	}
	wantWorkerLost(t, run, deaths())
	good, err := c.Run(ctx, client.Start{Machine: "resize", Input: "a photo"})
	if err != nil || good.Status != schemas.StatusCompleted {
		t.Errorf("afterwards: %v, %s", err, schemas.JSON(good))
	}
}
