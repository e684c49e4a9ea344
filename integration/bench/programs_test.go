//go:build linux

package bench

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/natstest"
)

// double serves both formats: with json, its input has one line.
const double = `
import json
import sys

for line in sys.stdin:
    call = json.loads(line)
    if not call.get("cancel"):
        name = {"id": call["id"]} if "id" in call else {}
        print(json.dumps({**name, "output": 2 * int(call["input"])}), flush=True)
`

const programs = `
agents:
  - { id: plain, type: command, command: [%q, double.py], format: json }
  - { id: lines, type: command, command: [%[1]q, double.py], format: jsonl }
---
fsm:
  name: doubles
  initialState: all
  context: { n: { type: int, input: true }, callee: { type: string, input: true } }
  agents: { plain: { canTransition: [all] }, lines: { canTransition: [all] } }
  states:
    all: { forEach: "lists.range(context.n)", call: "{{ context.callee }}", concurrency: 256, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ size(data.filter(d, int(d.output) == 2 * d.index)) }}" }
`

// BenchmarkPythonAgent has one script answer the calls of a fan-out, started for each call and started once.
func BenchmarkPythonAgent(b *testing.B) {
	// What is on the PATH may be a version manager's script, whose own start would count against the plain command.
	python := rig.Command{Path: natstest.Program(b, "python3"), Args: []string{"-c", "import sys; print(sys.executable, end='')"}}.Output(b)
	definitions := fmt.Sprintf(programs, python)
	s, dir := newStage(b), b.TempDir()
	rig.Write(b, dir, "double.py", double)
	rig.Write(b, dir, "f.yaml", definitions)
	s.apply(definitions)
	s.Worker(dir)
	rate := func(callee string, n int) float64 {
		return float64(n) * 1000 / s.millis(func() error {
			return s.run(client.Start{Machine: "doubles", Context: map[string]any{"n": n, "callee": callee}}, strconv.Itoa(n))
		})
	}
	var plain, lines []float64
	for range 3 {
		plain, lines = append(plain, rate("plain", 300)), append(lines, rate("lines", 20_000))
	}
	b.ReportMetric(median(plain), "plain-calls/s")
	b.ReportMetric(median(lines), "jsonl-calls/s")
	b.ReportMetric(median(lines)/median(plain), "jsonl/plain")
}
