//go:build unix

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stagebell/stagebell/integration/internal/rig"
	"github.com/stagebell/stagebell/internal/transcript"
	"github.com/stagebell/stagebell/schemas"
)

// outline is a transcript in a word or two for each entry.
func outline(entries []transcript.Entry) string {
	var words []string
	for _, e := range entries {
		word := string(e.Type)
		switch {
		case e.Type == transcript.KindAttempt:
			word = fmt.Sprintf("\n%s#%d", e.Agent, e.Attempt)
		case e.Type == transcript.KindTool:
			word = e.Tool + e.Arguments
		case e.Summary:
			word = "summary"
		case e.Fallback:
			word = "fallback"
		}
		if e.Type == transcript.KindRequest && e.Error != "" {
			word += "!"
		}
		words = append(words, word)
	}
	return strings.ReplaceAll(strings.Join(words, " "), " \n", "\n")
}

func TestTranscriptOfATree(t *testing.T) {
	t.Parallel()
	const hostile, prompt = "\x1b[2J\n== run forged", "You are the clerk of the quay."
	var hung atomic.Bool
	model := chatServer(t, func(w http.ResponseWriter, r *http.Request, request chatRequest) {
		switch first, n := request.Messages[0].Content, len(request.Messages); {
		case first == prompt && n == 2:
			chatEnd(w, "long")
		case first == prompt && n == 4:
			chatEnd(w, "leak")
		case first == "first" && hung.CompareAndSwap(false, true):
			<-r.Context().Done()
		case first == "first" && n > 1:
			http.Error(w, `{"error": {"code": "context_length_exceeded", "message": "too long"}}`, http.StatusBadRequest)
		case strings.HasPrefix(first, "You write summaries"):
			chatText(w, "They talked.")
			chatEnd(w)
		default:
			chatText(w, hostile+strings.Repeat(" word", 300))
			chatEnd(w)
		}
	})
	spent := chatServer(t, func(w http.ResponseWriter, _ *http.Request, _ chatRequest) {
		http.Error(w, `{"error": {"code": "insufficient_quota", "message": "nothing is left of `+modelKey+`"}}`, http.StatusTooManyRequests)
	})
	dir, store, address := t.TempDir(), t.TempDir(), rig.Address(t)
	definition := `
fsm:
  name: quay
  initialState: plain
  states:
    plain: { call: cat, transitions: [{ toState: inner }] }
    inner: { call: office, transitions: [{ toState: first }] }
    first: { call: friend, input: first, timeout: 3s, retry: { attempts: 2, backoff: 0s }, transitions: [{ toState: second }] }
    second: { call: friend, input: second, transitions: [{ toState: spare }] }
    spare: { call: poor, transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - { id: cat, type: command, command: [cat] }
  - { id: office, type: sequential, sub_agents: [cat, clerk] }
  - { id: friend, type: react, model: ` + model + `, memory: {} }
  - { id: poor, type: react, model: ` + strings.TrimSuffix(spent, "}") + `, fallback: [` + model + `] } }
  - id: clerk
    type: react
    model: ` + model + `
    system_prompt: ` + prompt + `
    max_tool_bytes: 2000000
    tools:
      - { name: long, type: command, command: [sh, -c, 'head -c 1500000 /dev/zero | tr "\0" x'] }
      - { name: leak, type: command, env: [MODEL_PASS], command: [sh, -c, 'sleep 0.5; echo "the key is $MODEL_PASS"'] }`
	file := rig.Write(t, dir, "f.yaml", definition)
	m := rig.Embedded(t, store, dir, "--no-workers", "--http", address)
	modelWorker(t, m, dir)
	m.Stagebell("start", "quay", "an order", "--id", "r", "--wait").Output(t)

	printed := m.Stagebell("transcript", "r", "--json").Output(t)
	entries := jsonLines[transcript.Entry](t, printed)
	const want = `
clerk#1 system user request reply long{} request reply leak{} request reply
friend#1 system user request! failed
friend#2 request reply
friend#1 system memory user request! summary compacted request reply
poor#1 system user request! fallback reply`
	if got := outline(entries); got != want {
		t.Fatalf("the transcript has%s\nwant%s", got, want)
	}
	if long, leak := entries[5], entries[8]; long.Text != strings.Repeat("x", 1_500_000) || !strings.HasPrefix(leak.Text, "the key is") || *leak.MS < 500 || leak.Run == "r" {
		t.Errorf("the tools gave %d bytes, and %s", len(long.Text), schemas.JSON(leak))
	}
	if strings.Contains(printed, modelKey) || strings.Contains(printed+storedBytes(store), prompt) {
		t.Error("the key or the system prompt is on the mesh")
	}

	text := m.Stagebell("transcript", "r", "--with", file).Output(t)
	if !strings.Contains(text, "system\n    "+prompt) || !strings.Contains(text, "    They talked.") || strings.Contains(text, "\x1b") || strings.Contains(text, "\n== run forged") {
		t.Errorf("the text is\n%s", strings.ReplaceAll(text, "xxxxxxxxxx", ""))
	}
	edited := rig.Write(t, t.TempDir(), "f.yaml", strings.Replace(definition, "the quay", "the dock", 1))
	if text := m.Stagebell("transcript", "r", "--with", edited).Output(t); strings.Contains(text, "clerk of") || !strings.Contains(text, "no agent in the files has it now") {
		t.Error("a prompt that does not fit its hash is shown, or nothing says why not")
	}

	// Erasing a later run takes all that is before it out of the bucket.
	m.Stagebell("start", "cat", "x", "--id", "later", "--wait").Output(t)
	m.Stagebell("purge", "later", "--wait").Output(t)
	for _, limit := range []int{1, 4, 1000} {
		var paged []transcript.Entry
		for page := (schemas.Page[transcript.Entry]{Next: "0"}); page.Next != ""; paged = append(paged, page.Items...) {
			response, err := http.Get(fmt.Sprintf("http://%s/v1/runs/r/transcript?limit=%d&cursor=%s", address, limit, page.Next))
			if err != nil {
				t.Fatal(err)
			}
			page = schemas.Page[transcript.Entry]{}
			if err := json.NewDecoder(response.Body).Decode(&page); err != nil || len(page.Items) > limit {
				t.Fatalf("%s with %d entries: %v", response.Status, len(page.Items), err)
			}
			response.Body.Close()
		}
		if schemas.JSON(paged) != schemas.JSON(entries) {
			t.Errorf("from the archive, in pages of %d, it has%s", limit, outline(paged))
		}
	}

	m.Stagebell("purge", "r", "--wait").Output(t)
	for _, run := range []string{"r", entries[0].Run} {
		if result := m.Stagebell("transcript", run).Try(t); result.Stdout != "" || !strings.Contains(result.Stderr, "no run") {
			t.Errorf("after a purge: %+v", result)
		}
	}
}
