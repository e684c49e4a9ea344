//go:build unix

package integration

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
)

// llamaAPIs has the keys of a model entry that choose each API.
var llamaAPIs = map[string]string{
	"chat": "provider: openai, api: chat", "responses": "provider: openai, api: responses", "messages": "provider: anthropic",
}

// runOnLlama runs a machine whose output is the hour in an agent's data. Keys are more keys of the agent's entry.
func runOnLlama(t *testing.T, url, model, keys, input string) (run schemas.Run, dir string) {
	t.Helper()
	dir = t.TempDir()
	command := rig.Stagebell(t, "run", "--json", rig.Write(t, dir, "f.yaml", `
fsm:
  name: harbour
  initialState: ask
  states:
    ask: { call: pilot, transitions: [{ toState: done }] }
    done: { terminal: true, output: "leave at {{ data.hour + 1 }}" }
agents:
  - id: pilot
    type: react
    model: { `+model+`, model: tiny, base_url: "${LLAMA}/v1", price: { input: 3, cache_read: 0.3, output: 15 } }
    output_schema: { type: object, properties: { hour: { type: integer } }, required: [hour], additionalProperties: false }
    `+keys), input)
	command.Env = []string{"LLAMA=" + url}
	result := command.Try(t)
	runs := jsonLines[schemas.Run](t, result.Stdout)
	if len(runs) != 1 {
		t.Fatalf("got %+v", result)
	}
	return runs[0], dir
}

// tideTool notes its arguments in the file "asked", and gives the marker at its third use.
const tideTool = `tools:
      - name: tide
        type: command
        command: [sh, -c, 'cat >> asked; [ $(wc -l < asked) -lt 3 ] && echo rising || echo HIGH-WATER']
        parameters:
          type: object
          properties: { port: { $ref: "#/$defs/name" }, buoys: { type: array } }
          anyOf: [{ required: [port] }, { required: [buoys] }]
          $defs: { name: { type: string, pattern: '^[A-Z]\w+$' } }`

func TestAgainstLlamaServer(t *testing.T) {
	t.Parallel()
	url := peertools.Llama(t, peertools.TinyModel{Tool: "tide", Arguments: `{"port":"Brest"}`, Until: "HIGH-WATER", Answer: `{"hour": 7}`})
	for name, api := range llamaAPIs {
		t.Run(name+"/tool calls, and then a structured answer", func(t *testing.T) {
			run, dir := runOnLlama(t, url, api, tideTool, "When can we leave?")
			if run.Output == nil || *run.Output != "leave at 8" || run.Usage.Requests != 4 {
				t.Fatalf("got %s", schemas.JSON(run))
			}
			if asked := rig.Read(t, filepath.Join(dir, "asked")); asked != strings.Repeat(`{"port":"Brest"}`+"\n", 3) {
				t.Errorf("the tool was asked %q", asked)
			}
			u := run.Usage
			tenMillionths := (u.InputTokens-u.CacheReadTokens)*30 + u.CacheReadTokens*3 + u.OutputTokens*150
			if u.CacheReadTokens < u.InputTokens/2 || u.Cost != float64(tenMillionths)/1e7 {
				t.Errorf("it used %+v", u)
			}
		})
		t.Run(name+"/an answer that the server holds to its schema", func(t *testing.T) {
			if run, _ := runOnLlama(t, url, api, "", "When?"); run.Output == nil || *run.Output != "leave at 8" || run.Usage.Requests != 1 {
				t.Errorf("got %s", schemas.JSON(run))
			}
		})
		t.Run(name+"/a full window is named", func(t *testing.T) {
			short, _ := runOnLlama(t, url, api, "", "x")
			room := 4096 - int(short.Usage.InputTokens)
			for input, want := range map[int]string{room: "context window is full", room + 100: "exceeds the available context size"} {
				run, _ := runOnLlama(t, url, api+", max_tokens: 500", "", strings.Repeat("x", input))
				if run.Error == nil || !strings.Contains(run.Error.Message, want) || strings.Contains(run.Error.Message, "max_tokens") {
					t.Errorf("want an error with %q, got %s", want, schemas.JSON(run.Error))
				}
			}
		})
		t.Run(name+"/so is the limit on a reply", func(t *testing.T) {
			if run, _ := runOnLlama(t, url, api+", max_tokens: 1", "", "When?"); run.Error == nil || !strings.Contains(run.Error.Message, "max_tokens") {
				t.Errorf("got %s", schemas.JSON(run))
			}
		})
	}
}
