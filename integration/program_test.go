//go:build unix

package integration

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/workflow"
)

// With programVariable set, the test binary is a program that serves a Go workflow. Its arguments are a
// mesh's URL and the folder of a [rig.Pipeline], whose ledger and gates its functions use.
const programVariable = "STAGEBELL_TEST_PROGRAM"

func init() {
	if os.Getenv(programVariable) == "" {
		return
	}
	nc, err := client.Connect(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	log.Fatal(program(os.Args[2]).Serve(context.Background(), nc, stageworker.Config{}))
}

func program(dir string) *workflow.Workflow {
	pass := func(s *workflow.Step, name string) {
		ledger, err := os.OpenFile(filepath.Join(dir, "ledger"), os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			log.Fatal(err)
		}
		defer ledger.Close()
		fmt.Fprintln(ledger, "began", s.Call().Run, name, s.Call().Key, os.Getpid())
		if gate, err := os.Open(filepath.Join(dir, name+".gate")); err == nil {
			defer gate.Close()
			_, _ = gate.Read(make([]byte, 1)) // it ends with a release, or with the test
		}
	}
	w := workflow.New(sceneRun)
	trail := workflow.NewVar[[]string](w, "trail")
	hook := func(name string) workflow.Hook {
		return func(_ context.Context, s *workflow.Step) error {
			trail.Add(s, []string{name})
			pass(s, name)
			return nil
		}
	}
	action := func(name string) workflow.Action {
		return func(ctx context.Context, s *workflow.Step) (string, error) {
			return s.Input() + " " + name, hook(name)(ctx, s)
		}
	}
	condition := func(name string, verdict bool) workflow.Condition {
		return func(s *workflow.Step) bool {
			pass(s, name)
			return verdict
		}
	}
	w.State("work").OnEnter(hook("enter")).MapInput(action("input")).Do(action("do")).MapOutput(hook("output")).
		OnExit(hook("exit")).Undo(hook("undo")).
		When(condition("no", false), "wrong").
		When(condition("yes", true), "end")
	w.End("wrong")
	w.End("end").OnEnter(hook("end")).Fail("{{ output }}")
	return w
}

// What a function had set before it was killed is lost, so each is in the trail once.
func TestCrashInEveryKindOfGoFunction(t *testing.T) {
	t.Parallel()
	functions := strings.Fields("enter input do output exit no yes end undo")
	self, err := os.Executable()
	noError(t, err)
	for i, held := range functions {
		t.Run(held, func(t *testing.T) {
			t.Parallel()
			s := bareScene(t, rig.NewPipeline(t))
			s.worker = rig.Command{Path: self, Args: []string{s.mesh.URL, s.Dir}, Env: []string{programVariable + "=1"}}.Start(t, "the program")
			rig.Await(t, "the program to apply its workflow", func() bool {
				_, err := s.client.Source(s.ctx, sceneRun, 0)
				return !errors.As(err, new(*schemas.APIError))
			})
			release := s.Hold(held)
			s.start("a")
			s.crashIn(held)
			release()

			run := s.wantEnd(schemas.StatusFailed, "work", "end")
			if trail := fmt.Sprint(run.Context["trail"]); run.Error.Message != "a input do" || trail != "[enter input do output exit end undo]" {
				t.Errorf("it ended with %q and the trail %s", run.Error.Message, trail)
			}
			s.wantOrder(strings.Join(slices.Insert(slices.Clone(functions), i, held), " "))
		})
	}
}
