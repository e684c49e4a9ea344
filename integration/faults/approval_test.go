//go:build unix

package faults

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/schemas"
)

const tellerDefinitions = `
fsm:
  name: desk
  initialState: serve
  context: { customer: { type: string, input: true, private: true } }
  states:
    serve: { call: teller, transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - id: teller
    type: react
    model: { provider: openai, model: scripted, api: chat, base_url: "%s" }
    tools:
      - { name: look, type: command, command: [sh, step.sh, look] }
      - { name: pay, type: command, command: [sh, step.sh, pay], needs_approval: true, with: { customer: "{{ context.customer }}" } }
      - { name: ship, type: agent, agent: shipper, needs_approval: true }
  - { id: shipper, type: command, command: [sh, step.sh, ship] }
`

// tellerStep notes its name, key and input, and then waits for a file of its name.
const tellerStep = `echo "$1 $STAGEBELL_KEY $(cat)" >> ledger
until [ -e "$1" ]; do sleep 0.02; done
echo "$1 is done"
`

// teller is a model that calls four tools in one reply, and then answers. It keeps the requests that it has replied to.
type teller struct {
	mu      sync.Mutex
	replied []string
	// Its answer waits for leave, and held has a signal for each request that waits, and cut for each that is cut off.
	leave, held, cut chan struct{}
}

func (m *teller) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	delta, finish := map[string]any{"content": "all done"}, "stop"
	if strings.Contains(string(body), "tool_call_id") {
		m.held <- struct{}{}
		select {
		case <-m.leave:
		case <-r.Context().Done():
			m.cut <- struct{}{}
			return
		}
	} else {
		var calls []any
		for i, call := range [][2]string{{"look", `{}`}, {"pay", `{"amount":900}`}, {"pay", `{"amount":700}`}, {"ship", `{"input":"a crate"}`}} {
			calls = append(calls, map[string]any{"index": i, "id": fmt.Sprint("c", i), "type": "function", "function": map[string]any{"name": call[0], "arguments": call[1]}})
		}
		delta, finish = map[string]any{"tool_calls": calls}, "tool_calls"
	}
	m.mu.Lock()
	m.replied = append(m.replied, string(body))
	m.mu.Unlock()
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprintf(w, "data: %s\n\ndata: [DONE]\n\n", schemas.JSON(map[string]any{"choices": []any{map[string]any{"delta": delta, "finish_reason": finish}}}))
}

// Every process is killed at each step: while a free tool runs, while the questions wait, between two answers, once the
// last is given, while the approved tool and then the approved agent run, and before the model's answer.
func TestAnApprovalOutlastsTheDeathOfEveryProcess(t *testing.T) {
	t.Parallel()
	model := &teller{leave: make(chan struct{}), held: make(chan struct{}, 8), cut: make(chan struct{}, 8)}
	provider := httptest.NewServer(model)
	t.Cleanup(provider.Close)
	dir := t.TempDir()
	definitions := rig.Write(t, dir, "desk.yaml", fmt.Sprintf(tellerDefinitions, provider.URL))
	rig.Write(t, dir, "step.sh", tellerStep)
	ledger := rig.Write(t, dir, "ledger", "")
	mesh := rig.Embedded(t, t.TempDir(), definitions, "--no-workers", "--lease", brisk.lease.String())
	worker := mesh.Worker(definitions)
	ctx, c := mesh.Client()

	crash := func() { killAll(mesh.Servers[0], worker)() }
	began := func(step string) (lines []string) {
		for line := range strings.Lines(rig.Read(t, ledger)) {
			if rest, found := strings.CutPrefix(strings.TrimSpace(line), step+" "); found {
				lines = append(lines, rest)
			}
		}
		return lines
	}
	crashDuring := func(step string) {
		rig.Await(t, step+" to begin", func() bool { return len(began(step)) > 0 })
		crash()
		rig.Await(t, step+" to begin again", func() bool { return len(began(step)) > 1 })
		check(t, os.WriteFile(filepath.Join(dir, step), nil, 0o600))
	}
	id := must(c.Start(ctx, client.Start{Machine: "desk", Input: "go", Context: map[string]any{"customer": "ann-4417"}}))(t)
	// questions returns the fields of those that wait, by their arguments.
	questions := func(n int) map[string]string {
		run := must(c.WaitParked(ctx, id))(t)
		var shown struct {
			Waiting []struct {
				Field     string
				Arguments json.RawMessage
			}
		}
		check(t, json.Unmarshal([]byte(schemas.JSON(run)), &shown))
		fields := map[string]string{}
		for _, q := range shown.Waiting {
			fields[string(q.Arguments)] = q.Field
		}
		if len(fields) != n || run.Status != schemas.StatusWaiting || began("pay") != nil || began("ship") != nil {
			t.Fatalf("want %d questions and no gated tool, got %s and\n%s", n, schemas.JSON(run), rig.Read(t, ledger))
		}
		return fields
	}
	answer := func(field, verdict string) {
		check(t, c.Answer(ctx, client.Answer{Run: id, Text: map[string]string{field: verdict}}))
	}

	crashDuring("look")
	fields := questions(3)
	crash()
	questions(3)
	answer(fields[`{"amount":900}`], `{"verdict": "approve", "arguments": {"amount": 90}}`)
	crash()
	questions(2)
	answer(fields[`{"amount":700}`], `{"verdict": "reject", "reason": "paid already"}`)
	crash()
	questions(1)
	worker.Kill()
	answer(fields[`{"input":"a crate"}`], "approve")
	crash()
	crashDuring("pay")
	crashDuring("ship")
	rig.Await(t, "the model's last request", func() bool { return len(model.held) > 0 })
	crash()
	rig.Await(t, "the model to miss the dead worker", func() bool { return len(model.cut) > 0 })
	close(model.leave)

	if run := must(c.Wait(ctx, id))(t); run.Output == nil || *run.Output != "all done" {
		t.Fatalf("the run is %s", schemas.JSON(run))
	}
	keys := map[string]bool{}
	for step, input := range map[string]string{"look": `{}`, "pay": `{"amount":90,"customer":"ann-4417"}`, "ship": "a crate"} {
		runs := began(step)
		key, given, _ := strings.Cut(runs[0], " ")
		if keys[key] = true; len(runs) != 2 || runs[0] != runs[1] || given != input {
			t.Errorf("%s was cut off once, and must have run twice with one key and %s: %q", step, input, runs)
		}
	}
	model.mu.Lock()
	defer model.mu.Unlock()
	if len(keys) != 3 || len(model.replied) != 2 {
		t.Fatalf("three uses had %d keys, and two model replies took %d requests: %q", len(keys), len(model.replied), model.replied)
	}
	told := model.replied[1]
	lacks := func(text string) bool { return !strings.Contains(told, text) }
	if slices.ContainsFunc([]string{"look is done", `{\"amount\":90}`, "pay is done", "paid already", "ship is done"}, lacks) || !lacks("ann-4417") {
		t.Errorf("the model was told %s", told)
	}
}
