package provider

import (
	"testing"

	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

func TestAnOverflowIsKnownWithItsSizesInEachDialect(t *testing.T) {
	says := func(message string) fake.Reply { return fake.Failure(400, "invalid_request_error", message) }
	for name, c := range map[string]struct {
		reply          fake.Reply
		window, tokens int64
	}{
		"OpenAI":         {says("This model's maximum context length is 8192 tokens. However, your messages resulted in 8545 tokens."), 8192, 8545},
		"OpenAI, a code": {fake.Reply{Status: 400, Body: `{"error":{"message":"No.","code":"context_length_exceeded"}}`}, 0, 0},
		"inside a 200":   {fake.Events(`{"type":"error","error":{"message":"Too much.","code":"context_length_exceeded"}}`), 0, 0},
		"Anthropic":      {says("prompt is too long: 213462 tokens > 200000 maximum"), 200000, 213462},
		"with a reply":   {says("input length and `max_tokens` exceed context limit: 188240 + 21333 > 200000"), 200000, 188240},
		"vLLM":           {says("This model's maximum context length is 4096 tokens. However, you requested 5000 tokens (4500 in the messages, 500 in the completion)."), 4096, 4500},
		"Gemini":         {says("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."), 1048575, 1196265},
		"xAI":            {says("This model's maximum prompt length is 131072 but the request contains 537812 tokens."), 131072, 537812},
		"Bedrock":        {says("Input is too long for requested model."), 0, 0},
		"llama.cpp":      {fake.Reply{Status: 400, Body: `{"error":{"code":400,"message":"no","type":"exceed_context_size_error","n_prompt_tokens":4200,"n_ctx":4096}}`}, 4096, 4200},
		"under a 500":    {fake.Failure(500, "server_error", "Context size has been exceeded."), 0, 0},
		"a proxy":        {fake.Reply{Status: 413, Body: "<html>Too large</html>"}, 0, 0},
		"a reply cut":    {fake.Reply{Text: "so", Stop: fake.Length, Usage: model.Usage{Input: 4000, Output: 96}}, 4096, 4000},
	} {
		t.Run(name, func(t *testing.T) {
			eachFormat(t, func(t *testing.T, format fake.Format) {
				_, err := ask(t, format, c.reply)
				if got := wantError(t, err, plain, ""); !got.Overflow || got.Window != c.window || got.Tokens != c.tokens {
					t.Errorf("got %+v", got)
				}
			})
		})
	}
	_, err := ask(t, fake.Chat, fake.Failure(429, "rate_limit_error", "Too many tokens a minute: reduce the length of the messages."))
	if wantError(t, err, transient, "").Overflow {
		t.Error("a rate limit is taken for an overflow")
	}
}
