package provider

import (
	"testing"

	"github.com/stagebell/stagebell/internal/testkit/peertools"
	"github.com/stagebell/stagebell/schemas"
)

// aimock is someone else's reading of the three formats.
func TestAToolRoundAgainstAimock(t *testing.T) {
	address := peertools.Models(t, `{"fixtures":[
		{"match":{"toolCallId":"call_tide"},"response":{"content":"The tide is high at noon, and falls until evening."}},
		{"match":{"userMessage":"tide"},"response":{"toolCalls":[{"id":"call_tide","name":"tides","arguments":"{\"port\":\"Saint-Malo, the outer harbour\"}"}]}}
	]}`)
	t.Setenv("OPENAI_BASE_URL", address+"/v1")
	t.Setenv("OPENAI_API_KEY", "sk-mock")
	for name, entry := range map[string]schemas.Model{
		"responses": {Provider: "openai", Model: "any"},
		"chat":      {Provider: "openai", Model: "qwen3", BaseURL: address + "/v1"},
		"messages":  {Provider: "anthropic", Model: "any", BaseURL: address},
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
