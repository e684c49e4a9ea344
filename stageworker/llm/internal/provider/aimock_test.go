package provider

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stagebell/stagebell/internal/natstest"
	"github.com/stagebell/stagebell/schemas"
)

// aimock is someone else's reading of the three formats.
func TestAToolRoundAgainstAimock(t *testing.T) {
	fixtures := filepath.Join(t.TempDir(), "fixtures.json")
	if err := os.WriteFile(fixtures, []byte(`{"fixtures":[
		{"match":{"toolCallId":"call_tide"},"response":{"content":"The tide is high at noon, and falls until evening."}},
		{"match":{"userMessage":"tide"},"response":{"toolCalls":[{"id":"call_tide","name":"tides","arguments":"{\"port\":\"Saint-Malo, the outer harbour\"}"}]}}
	]}`), 0o600); err != nil {
		t.Fatal(err)
	}
	mock := exec.CommandContext(t.Context(), natstest.Program(t, "llmock"), "-h", "127.0.0.1", "-p", "0", "-f", fixtures, "--strict")
	output, err := mock.StdoutPipe()
	if err == nil {
		err = mock.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = mock.Wait() })
	var address string
	for lines := bufio.NewScanner(output); address == "" && lines.Scan(); {
		address = regexp.MustCompile(`http://127\.0\.0\.1:\d+`).FindString(lines.Text())
	}
	if address == "" {
		t.Fatal("llmock printed no address")
	}

	t.Setenv("OPENAI_BASE_URL", address+"/v1")
	t.Setenv("OPENAI_API_KEY", "sk-mock")
	for name, entry := range map[string]schemas.Model{
		"responses": {Provider: "openai", Model: "gpt-5"},
		"chat":      {Provider: "openai", Model: "qwen3", BaseURL: address + "/v1"},
		"messages":  {Provider: "anthropic", Model: "claude-sonnet-5", BaseURL: address},
	} {
		t.Run(name, func(t *testing.T) {
			m, request := mustNew(t, entry), question()
			reply := complete(t, m, request)
			if calls := reply.Message.Calls; len(calls) != 1 || calls[0].Arguments != `{"port":"Saint-Malo, the outer harbour"}` {
				t.Fatalf("got %+v", reply)
			}
			extend(t, request, reply)
			if got := complete(t, m, request); got.Message.Text != "The tide is high at noon, and falls until evening." {
				t.Errorf("got %+v", got)
			}
		})
	}
}
