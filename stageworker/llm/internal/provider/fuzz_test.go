package provider

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// canned gives every request the same reply, with no network.
type canned struct {
	status int
	body   string
}

func (c canned) RoundTrip(request *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: c.status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(c.body)), Request: request}, nil
}

// Whatever a server sends is a failure of one line without the key, or a reply that can be stored and sent back.
func FuzzReply(f *testing.F) {
	const key = "hush-hush-1234"
	f.Setenv("FUZZ_KEY", key)
	entries := []schemas.Model{{Provider: "openai", API: "chat"}, {Provider: "openai", API: "responses"}, {Provider: "anthropic"}}
	for api, events := range [][]string{{
		`{"choices":[{"delta":{"content":"<think>a</think>b","reasoning_details":[{"type":"reasoning.text","text":"c"}]}}]}`,
		`{"choices":[{"delta":{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":"{}"},"extra_content":{}}]}}],"usage":{"prompt_tokens":9}}`,
		chatStop, "[DONE]",
	}, {
		`{"type":"response.output_text.delta","delta":"a"}`,
		`{"type":"response.output_item.done","item":{"type":"reasoning","encrypted_content":"b"}}`,
		`{"type":"response.output_item.done","item":{"type":"function_call","call_id":"a","name":"f","arguments":"{}"}}`,
		`{"type":"response.completed","response":{"usage":{"input_tokens":9}}}`,
	}, {
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking"}}`,
		`{"type":"content_block_delta","index":0,"delta":{"thinking":"a","signature":"b"}}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"tool_use","id":"a","name":"f"}}`,
		`{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":9}}`, `{"type":"message_stop"}`,
	}} {
		f.Add(uint8(api), uint16(0), fake.Events(events...).Body)
		f.Add(uint8(api), uint16(200), `[{"error":{"message":"bad\n`+key+`","code":400,"details":[{}],"metadata":{"raw":"{\"error\":\"x\"}"}}}]`)
	}
	f.Fuzz(func(t *testing.T, api uint8, status uint16, body string) {
		entry := entries[int(api)%len(entries)]
		entry.Model, entry.BaseURL, entry.APIKeyEnv = "m", "http://model.test/v1", "FUZZ_KEY"
		m, err := open(entry, canned{200 + int(status)%400, body}, time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		request, streamed := question(), ""
		reply, err := m.Complete(t.Context(), request, func(text string) { streamed += text })
		if err != nil {
			if !errors.As(err, new(*model.Error)) || strings.Contains(err.Error(), key) || strings.ContainsAny(err.Error(), "\r\n") ||
				reply != nil && reply.Message.Calls != nil {
				t.Fatalf("got %+v, %q", reply, err)
			}
			return
		}
		ids := map[string]bool{"": true}
		for _, call := range reply.Message.Calls {
			if ids[call.ID] || call.Name == "" || call.Arguments == "" {
				t.Fatalf("the calls are %+v", reply.Message.Calls)
			}
			ids[call.ID] = true
		}
		if raw := reply.Message.Raw; raw != nil && !json.Valid(raw) || !strings.HasSuffix(streamed, reply.Message.Text) || reply.Usage.Input <= 0 || reply.Usage.Output <= 0 {
			t.Fatalf("got %+v, after %q was streamed", reply, streamed)
		}
		extend(t, request, reply)
		if _, err := m.Complete(t.Context(), request, nil); err != nil && strings.Contains(err.Error(), "cannot be encoded") {
			t.Fatal(err)
		}
	})
}
