//go:build unix

package integration

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

const sceneAgents = `
agents:
  - { id: mark, type: command, command: [sh, mark.sh] }
  - { id: undo, type: command, command: [sh, mark.sh, undo-] }
`

// markScript adds a "+" to its input. In the ledger and to Hold, a call is known by that input, and the
// PID is its own. An input that starts with "bad" fails, and one that starts with "flaky" does so once.
const markScript = `
name=$1$(cat)
echo "began $STAGEBELL_RUN $name $STAGEBELL_KEY $$" >>ledger
if [ -p "$name.gate" ]; then read -r _ <"$name.gate"; fi
case $name/$STAGEBELL_ATTEMPT in bad*|flaky*/1) echo "no $name today" >&2; exit 1; esac
echo "$name+"
`

// sceneRun is the id of a scene's run, and its machine's name.
const sceneRun = "play"

// scene is a mesh of real processes, with one run of a machine that calls mark and undo.
type scene struct {
	*rig.Pipeline
	t      *testing.T
	mesh   *rig.Mesh
	worker *rig.Process
	ctx    context.Context
	client *client.Client
}

func newScene(t *testing.T, definition string) *scene {
	t.Helper()
	p := rig.NewPipeline(t)
	writeScene(t, p, definition)
	s := bareScene(t, p, p.Dir)
	s.worker = s.mesh.Worker(p.Dir)
	return s
}

func writeScene(t *testing.T, p *rig.Pipeline, definition string) {
	t.Helper()
	rig.Write(t, p.Dir, "agents.yaml", sceneAgents)
	rig.Write(t, p.Dir, "mark.sh", markScript)
	rig.Write(t, p.Dir, "play.yaml", definition)
}

// bareScene has no worker yet.
func bareScene(t *testing.T, p *rig.Pipeline, paths ...string) *scene {
	t.Helper()
	s := &scene{Pipeline: p, t: t, mesh: rig.Embedded(t, t.TempDir(), append(paths, "--no-workers", "--lease", "2s")...)}
	s.ctx, s.client = s.mesh.Client()
	return s
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *scene) start(input string) {
	s.t.Helper()
	_, err := s.client.Start(s.ctx, client.Start{Machine: sceneRun, ID: sceneRun, Input: input})
	noError(s.t, err)
}

func (s *scene) answer(field string, value any) {
	s.t.Helper()
	noError(s.t, s.client.Answer(s.ctx, client.Answer{Run: sceneRun, Context: map[string]any{field: value}}))
}

// kill is kill -9 to every process.
func (s *scene) kill() {
	s.worker.Kill()
	s.mesh.Servers[0].Kill()
}

// restart kills whatever still runs, and starts new processes on the same store.
func (s *scene) restart() {
	s.t.Helper()
	s.kill()
	s.mesh.Servers[0].Restart().Expect(rig.Ready)
	s.worker.Restart()
}

// crashIn restarts in the middle of calls that are held, and returns once each has begun again.
func (s *scene) crashIn(calls ...string) {
	s.t.Helper()
	for _, name := range calls {
		s.AwaitBegan(name, 1)
	}
	s.restart()
	for _, name := range calls {
		if tries := s.AwaitBegan(name, 2); tries[0].Key != tries[1].Key {
			s.t.Errorf("%s came back with another key: %v", name, tries)
		}
	}
}

// events returns those of one type in the run's history.
func (s *scene) events(kind schemas.EventType) (events []schemas.Event) {
	s.t.Helper()
	for e, err := range s.client.History(s.ctx, sceneRun) {
		noError(s.t, err)
		if e.Type == kind {
			events = append(events, e)
		}
	}
	return events
}

// await returns the run's nth event of a type, once it is stored.
func (s *scene) await(kind schemas.EventType, n int) schemas.Event {
	s.t.Helper()
	rig.Await(s.t, fmt.Sprintf("%d events of type %s", n, kind), func() bool { return len(s.events(kind)) >= n })
	return s.events(kind)[n-1]
}

func (s *scene) wantEnd(status schemas.Status, path ...string) *schemas.Run {
	s.t.Helper()
	run, err := s.client.Wait(s.ctx, sceneRun)
	noError(s.t, err)
	if run.Status != status || !slices.Equal(run.Path, path) {
		s.t.Fatalf("want it %s by way of %v, got %s", status, path, schemas.JSON(run))
	}
	return run
}

func (s *scene) wantOutput(output string, path ...string) {
	s.t.Helper()
	if run := s.wantEnd(schemas.StatusCompleted, path...); run.Output == nil || *run.Output != output {
		s.t.Errorf("the output is %s, want %q", schemas.JSON(run.Output), output)
	}
}

// began says how often each call has begun.
type began map[string]int

func (s *scene) wantBegan(want began) {
	s.t.Helper()
	got := began{}
	for _, call := range s.Began() {
		got[call.Stage]++
	}
	if !maps.Equal(got, want) {
		s.t.Errorf("the calls began %v times, want %v", got, want)
	}
}
