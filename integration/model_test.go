//go:build unix

package integration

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
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
)

const modelKey = "sk-stage-0f3a9c77d1e2"

var modelProviders = []string{"openai", "anthropic"}

// modelEnv points both providers at a server of the test's own.
func modelEnv(url string) []string {
	return []string{"OPENAI_BASE_URL=" + url + "/v1", "ANTHROPIC_BASE_URL=" + url, "OPENAI_API_KEY=" + modelKey, "ANTHROPIC_API_KEY=" + modelKey}
}

// fixture is one of aimock's: the first whose match fits a request answers it.
type fixture struct {
	Match    map[string]any `json:"match"`
	Response map[string]any `json:"response"`
}

// whenTold matches a part of the system prompt, and a part of the last user message.
func whenTold(system, user string) fixture {
	return fixture{Match: map[string]any{"systemMessage": system, "userMessage": user}}
}

func whenToolGave(text string) fixture {
	return fixture{Match: map[string]any{"toolResultContains": text}}
}

func (f fixture) say(text string) fixture {
	f.Response = map[string]any{"content": text}
	return f
}

// call answers with pairs of a tool and its arguments.
func (f fixture) call(pairs ...string) fixture {
	var calls []map[string]string
	for pair := range slices.Chunk(pairs, 2) {
		calls = append(calls, map[string]string{"name": pair[0], "arguments": pair[1]})
	}
	f.Response = map[string]any{"toolCalls": calls}
	return f
}

// stage answers with pairs of a field and its value.
func (f fixture) stage(pairs ...string) fixture {
	var calls []string
	for pair := range slices.Chunk(pairs, 2) {
		calls = append(calls, "updateContext", schemas.JSON(map[string]any{"field": pair[0], "value": pair[1]}))
	}
	return f.call(calls...)
}

func mockModels(t *testing.T, fixtures ...fixture) string {
	return peertools.Models(t, schemas.JSON(map[string]any{"fixtures": fixtures}))
}

// runModels runs `stagebell run`, which must complete after so many model requests.
func runModels(t *testing.T, url string, requests int64, args ...string) schemas.Run {
	t.Helper()
	command := rig.Stagebell(t, append([]string{"run", "--json"}, args...)...)
	command.Env = modelEnv(url)
	run := jsonLines[schemas.Run](t, command.Output(t))[0]
	if run.Usage.Requests != requests || run.Usage.Tokens() == 0 {
		t.Errorf("it used %+v, want %d requests", run.Usage, requests)
	}
	return run
}

// publishedYAML cuts a definition out of one of the published designs that Stagebell follows.
func publishedYAML(t *testing.T, name, from, to string) string {
	data, err := os.ReadFile(filepath.Join(rig.Root(t), "..", "shared", "sources", name))
	if err != nil {
		t.Skipf("%s is not at hand", name)
	}
	_, rest, _ := strings.Cut(string(data), from)
	yaml, _, found := strings.Cut(rest, to)
	if !found {
		t.Fatalf("%s has no definition where it had one", name)
	}
	return yaml
}

func reactAgents(provider string, ids ...string) string {
	yaml := "agents:\n"
	for _, id := range ids {
		yaml += fmt.Sprintf("  - { id: %s, type: react, model: { provider: %s, model: m }, system_prompt: You are the %[1]s. }\n", id, provider)
	}
	return yaml
}

func ownPage(t *testing.T) *httptest.Server {
	page := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<html><body><p>High water is at <b>06:12</b>.</p></body></html>")
	}))
	t.Cleanup(page.Close)
	return page
}

func TestPublishedPipelineRunsOnModels(t *testing.T) {
	t.Parallel()
	published := publishedYAML(t, "sequential-agent.txt", "doc-processing pipeline:\n", "\nInvoke with")
	url := mockModels(t,
		// The entry allows no host, so the test's own page is refused, and the model is told so.
		whenToolGave("127.0.0.1").say(`{"enriched":[{"fact":"tides turn","source":"none"}]}`),
		whenTold("Extract the", "About tides").say(`{"facts":["tides turn"]}`),
		whenTold("citation source", `{"facts":["tides turn"]}`).call("web-fetch", `{"url":"`+ownPage(t).URL+`"}`),
		whenTold("400-word", `"source":"none"`).say("# Tides\nThey turn."))
	for _, swap := range []*strings.Replacer{
		strings.NewReplacer(), strings.NewReplacer("provider: openai", "provider: anthropic", "provider: anthropic", "provider: openai"),
	} {
		run := runModels(t, url, 4, rig.Write(t, t.TempDir(), "f.yaml", swap.Replace(published)), "About tides")
		if *run.Output != "# Tides\nThey turn." {
			t.Errorf("got %s", schemas.JSON(run))
		}
	}
}

func TestPublishedMachineRunsOnModels(t *testing.T) {
	t.Parallel()
	published := "fsm:\n" + publishedYAML(t, "reactive-reducer.txt", "\nfsm:\n", "\nSequential Pipeline work flow:")
	url := mockModels(t,
		whenToolGave("Staged review").say("Nothing to add."),
		whenTold("researcher", "A kite").stage("research", "Wind lifts it."),
		whenTold("designer", `"Wind lifts it."`).stage("design", "A diamond."),
		whenTold("engineer", `"It lacks a tail."`).stage("implemented", "With a tail."),
		whenTold("engineer", "design: A diamond.").stage("implemented", "Bare."),
		whenTold("reviewer", "implemented: Bare.").stage("review", "changes", "review_notes", "It lacks a tail."),
		whenTold("reviewer", "implemented: With a tail.").stage("review", "approved"))
	for _, provider := range modelProviders {
		dir := t.TempDir()
		rig.Write(t, dir, "machine.yaml", published)
		rig.Write(t, dir, "agents.yaml", reactAgents(provider, "researcher", "designer", "engineer", "reviewer"))
		run := runModels(t, url, 7, dir, "A kite")
		if strings.Join(run.Path, " ") != "research design implement review rework review done" || run.Context["implemented"] != "With a tail." {
			t.Errorf("%s gave %s", provider, schemas.JSON(run))
		}
	}
}

func TestModelsNestInPresets(t *testing.T) {
	t.Parallel()
	page := ownPage(t)
	url := mockModels(t,
		whenToolGave("**06:12**").say("The tide peaks at 06:12."),
		whenToolGave("Leave at five.").say("Sail at five."),
		whenTold("lookout", "When do we sail?").call("tide_table", `{"url":"`+page.URL+`"}`),
		whenTold("skipper", "peaks at 06:12").call("delegate", `{"agent":"pilot","task":"Find the hour"}`),
		whenTold("pilot", "Find the hour").say(`{"steps":["Subtract an hour"]}`),
		whenTold("pilot", "Subtract an hour").say("That is five."),
		whenTold("pilot", "whole answer").say("Leave at five."))
	for _, provider := range modelProviders {
		run := runModels(t, url, 7, rig.Write(t, t.TempDir(), "f.yaml", fmt.Sprintf(`
x-model: &model { provider: %s, model: m }
agents:
  - id: voyage
    type: sequential
    sub_agents:
      - id: lookout
        type: react
        model: *model
        system_prompt: You are the lookout.
        tools: [{ name: tide.table, type: function, function: web.fetch, allow: [%q] }]
      - id: skipper
        type: supervisor
        model: *model
        system_prompt: You are the skipper.
        sub_agents: [{ id: pilot, type: plan-execute, model: *model, system_prompt: You are the pilot. }]
      - { id: crier, type: command, command: [tr, a-z, A-Z] }`, provider, page.Listener.Addr())), "When do we sail?")
		if *run.Output != "SAIL AT FIVE." {
			t.Errorf("%s gave %s", provider, schemas.JSON(run))
		}
	}
}

func TestREADMEsReviewRunsOnModels(t *testing.T) {
	t.Parallel()
	const wordy, plain = "We utilize the nightly build.", "We use the nightly build."
	url := mockModels(t,
		whenTold("You prepare", wordy).stage("draft", wordy),
		whenTold("You review", "draft: "+wordy).stage("verdict", "rework", "notes", "Say use."),
		whenTold("You edit", "notes: Say use.").stage("draft", plain),
		whenTold("You review", "draft: "+plain).stage("verdict", "approve", "notes", ""),
		whenTold("You typeset", plain).say(plain))
	block := fencedBlock.FindAllStringSubmatch(rig.Read(t, filepath.Join(rig.Root(t), "README.md")), 4)[3][1]
	shell := rig.Command{
		Path: "sh", Args: []string{"-c", strings.Replace(block, "go run ./cmd/stagebell", rig.Built(t, "stagebell"), 1)}, Env: modelEnv(url),
	}
	if got := shell.Output(t); got != plain+"\n" {
		t.Errorf("it prints %q", got)
	}
	agents := strings.Replace(rig.Read(t, filepath.Join(rig.Root(t), "examples/review/models/agents.yaml")), "anthropic", "openai", 1)
	run := runModels(t, url, 5, "examples/review/machine.yaml", "--with", rig.Write(t, t.TempDir(), "f.yaml", agents), wordy)
	if run.State != "approved" || *run.Output != plain {
		t.Errorf("openai gave %s", schemas.JSON(run))
	}
}

func TestWhatModelsLackIsReportedBeforeAnyStage(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	file := rig.Write(t, dir, "f.yaml", `
agents:
  - id: line
    type: sequential
    sub_agents:
      - { id: first, type: command, command: [touch, began] }
      - { id: a, type: react, model: { provider: openai, model: m }, tools: [{ name: t, type: function, function: web.fecth }] }
      - { id: b, type: plan-execute, model: { provider: anthropic, model: m } }`)
	try := func(args ...string) rig.Result {
		command := rig.Stagebell(t, args...)
		command.Env = append(modelEnv(ownPage(t).URL), "OPENAI_API_KEY=", "ANTHROPIC_API_KEY=")
		return command.Try(t)
	}
	result := try("run", file, "x")
	for _, part := range []string{"agent line.a: ", "OPENAI_API_KEY", "web.fecth", "agent line.b: ", "ANTHROPIC_API_KEY"} {
		if result.Status != 2 || !strings.Contains(result.Stderr, part) {
			t.Errorf("want status 2 and %q, got %+v", part, result)
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "began")); err == nil {
		t.Error("the first stage ran")
	}
	if result := try("check", file); result.Status != 0 {
		t.Errorf("check needs no keys, but gave %+v", result)
	}
}

// chatRequest is what the tests read of a Chat Completions request.
type chatRequest struct {
	Messages []struct {
		Role, Content string
		CallID        string                `json:"tool_call_id"`
		Calls         []struct{ ID string } `json:"tool_calls"`
	}
}

// chatServer is a compatible server, for tests that must decide when it answers. It returns an entry's model.
func chatServer(t testing.TB, answer func(http.ResponseWriter, *http.Request, chatRequest)) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var request chatRequest
		body, _ := io.ReadAll(r.Body)
		if err := json.Unmarshal(body, &request); err == nil {
			w.Header().Set("Content-Type", "text/event-stream")
			answer(w, r, request)
		}
	}))
	t.Cleanup(server.Close)
	return fmt.Sprintf("{ provider: openai, model: m, base_url: %q, api_key_env: MODEL_PASS }", server.URL)
}

func chatText(w http.ResponseWriter, text string) {
	fmt.Fprintf(w, `data: {"choices":[{"delta":{"content":%s}}]}`+"\n\n", schemas.JSON(text))
	w.(http.Flusher).Flush()
}

// chatEnd ends a reply of 100 tokens, which calls the tools. Each call's id is the tool's name.
func chatEnd(w http.ResponseWriter, tools ...string) {
	for i, name := range tools {
		fmt.Fprintf(w, `data: {"choices":[{"delta":{"tool_calls":[{"index":%d,"id":%q,"function":{"name":%[2]q,"arguments":"{}"}}]}}]}`+"\n\n", i, name)
	}
	fmt.Fprint(w, `data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":90,"completion_tokens":10}}`+"\n\ndata: [DONE]\n\n")
}

func modelWorker(t testing.TB, m *rig.Mesh, args ...string) *rig.Process {
	command := m.Stagebell(append([]string{"worker"}, args...)...)
	command.Env = []string{"MODEL_PASS=" + modelKey}
	return command.Start(t, "the worker").Expect(rig.Ready)
}
