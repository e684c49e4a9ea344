//go:build unix

// Package telemetry tests metrics, probes and traces on real processes.
package telemetry

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
)

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() { // so that nothing goes to the user's own collector
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			os.Unsetenv(name)
		}
	}
	rig.Main(m)
}

func must[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func with(command rig.Command, env ...string) rig.Command {
	command.Env = append(command.Env, env...)
	return command
}

// Each text that must stay out of telemetry has this in it.
const private = "hush-hush"

// shop writes a machine with a child, a model agent with a tool, and a command that fails once. A run
// makes two model requests, each of 90 tokens in and 10 out.
func shop(t *testing.T) (dir string) {
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		delta := `{"tool_calls":[{"index":0,"id":"call-7","function":{"name":"stock","arguments":"{}"}}]}`
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "call-7") {
			delta = `{"content":"` + private + ` answer"}`
		}
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":%s}]}\n\n", delta)
		fmt.Fprint(w, `data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":90,"prompt_tokens_details":{"cached_tokens":50,"cache_write_tokens":20},"completion_tokens":10}}`+"\n\ndata: [DONE]\n\n")
	}))
	t.Cleanup(provider.Close)
	dir = t.TempDir()
	rig.Write(t, dir, "order.yaml", `
fsm:
  name: order
  initialState: quote
  states:
    quote: { call: pricing, transitions: [{ toState: pack }] }
    pack: { call: packer, retry: { attempts: 2, backoff: 1ms }, transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - id: packer
    type: command
    command: [sh, -c, 'echo $TRACEPARENT > packer.parent; [ $STAGEBELL_ATTEMPT = 2 ] || { echo `+private+` >&2; exit 1; }; cat']`)
	rig.Write(t, dir, "pricing.yaml", `
fsm:
  name: pricing
  initialState: ask
  states:
    ask: { call: clerk, transitions: [{ toState: priced }] }
    priced: { terminal: true }
agents:
  - id: clerk
    type: react
    system_prompt: `+private+` prompt
    model: { provider: openai, model: small-1, base_url: "`+provider.URL+`", api_key_env: MODEL_PASS, price: { input: 1000, output: 5000 } }
    tools:
      - { name: stock, type: command, command: [sh, -c, 'echo $TRACEPARENT > stock.parent; echo `+private+` result'] }`)
	return dir
}

const modelPass = "MODEL_PASS=" + private + "-key"

// gate writes a machine whose one stage fails while its folder has a file named "shut".
func gate(t *testing.T) (dir string) {
	dir = t.TempDir()
	rig.Write(t, dir, "gate.yaml", `
fsm:
  name: gate
  initialState: knock
  states:
    knock: { call: porter, transitions: [{ toState: inside }] }
    inside: { terminal: true }
agents:
  - { id: porter, type: command, command: [sh, -c, '[ ! -e shut ] && echo welcome'] }`)
	return dir
}
