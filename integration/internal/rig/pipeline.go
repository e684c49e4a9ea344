//go:build unix

package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// Stages are the states of a [Pipeline], in order. Each adds its name to the run's text.
var Stages = []string{"wash", "dry", "fold"}

const pipelineYAML = `
fsm:
  name: laundry
  initialState: wash
  states:
    wash: { call: hand, transitions: [{ toState: dry }] }
    dry:  { call: hand, transitions: [{ toState: fold }] }
    fold: { call: hand, transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - { id: hand, type: command, command: [sh, stage.sh] }
`

const stageScript = `
note() { echo "$1 $STAGEBELL_RUN $STAGEBELL_STATE $STAGEBELL_KEY $PPID" >>ledger; }
text=$(cat)
note began
if [ -p "$STAGEBELL_STATE.gate" ]; then read -r _ <"$STAGEBELL_STATE.gate"; fi
echo "$text $STAGEBELL_STATE"
note finished
`

// Pipeline is a machine of command stages that keep a ledger outside the mesh, and that a test can hold up.
type Pipeline struct {
	Machine string
	// Dir has the definitions, for serve and worker.
	Dir string
	t   testing.TB
}

// NewPipeline writes a pipeline's files.
func NewPipeline(t testing.TB) *Pipeline {
	t.Helper()
	p := &Pipeline{Machine: "laundry", Dir: t.TempDir(), t: t}
	Write(t, p.Dir, "laundry.yaml", pipelineYAML)
	Write(t, p.Dir, "stage.sh", stageScript)
	Write(t, p.Dir, "ledger", "")
	return p
}

// Output is the right result for an input.
func (p *Pipeline) Output(input string) string { return input + " " + strings.Join(Stages, " ") }

// Hold makes calls wait in the middle of a stage, until release is called.
func (p *Pipeline) Hold(stage string) (release func()) {
	p.t.Helper()
	path := filepath.Join(p.Dir, stage+".gate")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		p.t.Fatal(err)
	}
	gate, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		p.t.Fatal(err)
	}
	p.t.Cleanup(func() { gate.Close() })
	return func() {
		p.t.Helper()
		// A line lets one call through. Closing the gate instead would strand a call that is about to open it.
		if _, err := gate.WriteString(strings.Repeat("\n", 4096)); err != nil {
			p.t.Fatal(err)
		}
	}
}

// Call is one execution of a stage.
type Call struct {
	Run, Stage string
	Key        string // for idempotency
	Worker     int    // its PID
}

// Began returns the calls that have begun, oldest first: those of the given stages, or else all.
func (p *Pipeline) Began(stages ...string) []Call { return p.ledger("began", stages) }

// Finished is like [Pipeline.Began], for the calls that have printed their output.
func (p *Pipeline) Finished(stages ...string) []Call { return p.ledger("finished", stages) }

// AwaitBegan returns once a stage has begun n times.
func (p *Pipeline) AwaitBegan(stage string, n int) []Call {
	p.t.Helper()
	Await(p.t, fmt.Sprintf("%d calls of %s to begin", n, stage), func() bool { return len(p.Began(stage)) >= n })
	return p.Began(stage)
}

func (p *Pipeline) ledger(kind string, stages []string) (calls []Call) {
	for line := range strings.Lines(Read(p.t, filepath.Join(p.Dir, "ledger"))) {
		var c Call
		_, err := fmt.Sscanf(line, kind+" %s %s %s %d\n", &c.Run, &c.Stage, &c.Key, &c.Worker)
		if err == nil && (len(stages) == 0 || slices.Contains(stages, c.Stage)) {
			calls = append(calls, c)
		}
	}
	return calls
}
