//go:build linux

package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const delegators = `
agents:
  - { id: echo, type: external }
  - { id: plain, type: external, calls: [echo] }
  - { id: journal, type: external, calls: [echo] }
  - { id: python, type: command, command: [%q, delegate.py], env: [%q], format: jsonl, calls: [echo] }
  - id: model
    type: react
    model: { provider: openai, model: m, base_url: %q }
    budget: { steps: 2000 }
    tools: [{ name: echo, type: agent, agent: echo, description: Repeats. }]
`

const delegate = `
import stagebell

@stagebell.agent
def delegate(input: str, call: stagebell.Call) -> str:
    return str(sum(call.call("echo", str(i)).output == str(i) for i in range(int(input))))

stagebell.serve(delegate)
`

// BenchmarkResumed has one call suspend n times, each for a call of its own. Its agent is a Go function that keeps nothing,
// one that reads and adds to its checkpoints, a Python function, which runs again from its start, and a model agent.
func BenchmarkResumed(b *testing.B) {
	eachSize(b, 100, func(b *testing.B, n int) {
		model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			request, _ := io.ReadAll(r.Body)
			results := bytes.Count(request, []byte(`"tool_call_id"`))
			delta := fmt.Sprintf(`{"content": "%d"}`, results)
			if results < n {
				arguments := fmt.Sprintf(`{"input": %q}`, noise())
				delta = fmt.Sprintf(`{"tool_calls": [{"index": 0, "id": "c%d", "function": {"name": "echo", "arguments": %q}}]}`, results, arguments)
			}
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, `data: {"choices": [{"delta": %s, "finish_reason": "stop"}]}`+"\n\ndata: [DONE]\n\n", delta)
		}))
		defer model.Close()
		dir, python := b.TempDir(), rig.Python(b)
		rig.Write(b, dir, "delegate.py", delegate)
		s := newServed(b, rig.Write(b, dir, "agents.yaml", fmt.Sprintf(delegators, python.Path, python.Env[1], model.URL)))
		next := func(done int) stageworker.Result {
			if done == n {
				return stageworker.Result{Output: strconv.Itoa(done)}
			}
			return stageworker.Result{Needs: []schemas.Need{{ID: strconv.Itoa(done), Call: "echo", Input: schemas.Value{Inline: noise()}}}}
		}
		s.worker.Handle("plain", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
			return next(call.Resumed), nil
		})
		s.worker.Handle("journal", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
			saved, err := call.Checkpoints()
			if err == nil {
				err = call.Checkpoint([]byte(noise()))
			}
			return next(len(saved)), err
		})
		for _, agent := range []string{"plain", "journal", "python", "model"} {
			s.timed(agent, func() error { return s.run(client.Start{Machine: agent, Input: strconv.Itoa(n)}, strconv.Itoa(n)) })
		}
	})
}
