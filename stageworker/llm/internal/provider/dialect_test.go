package provider

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

func delta(fields string) string { return `{"choices":[{"delta":{` + fields + `}}]}` }

func refusal(message string) fake.Reply { return fake.Failure(400, "invalid_request_error", message) }

func formatsOf(server *fake.Server) (formats []fake.Format) {
	for _, r := range server.Requests() {
		formats = append(formats, r.Format)
	}
	return formats
}

func TestAModelThatRefusesToolsOnChatIsReachedAnotherWay(t *testing.T) {
	const chat, responses = fake.Chat, fake.Responses
	for name, c := range map[string]struct {
		api          string
		hasResponses bool
		want         []fake.Format // for two requests
	}{
		"by Responses":                    {"", true, []fake.Format{chat, responses, responses}},
		"without reasoning, at a gateway": {"", false, []fake.Format{chat, responses, chat, chat, chat}},
		"as the entry says: responses":    {"responses", true, []fake.Format{responses, responses}},
		"as the entry says: chat":         {"chat", true, []fake.Format{chat, chat, chat}},
	} {
		t.Run(name, func(t *testing.T) {
			server := fake.Func(t, func(r *fake.Request) fake.Reply {
				switch {
				case r.Format == responses && !c.hasResponses:
					return fake.Reply{Status: 404, Body: "no such route"}
				case r.Format == chat && !strings.Contains(string(r.Body), `"reasoning_effort":"none"`):
					return refusal("Function tools need /v1/responses with this model, or reasoning_effort set to none.")
				}
				return fake.Reply{Text: "ok"}
			})
			entry := server.Entry(chat)
			entry.API = c.api
			m := mustNew(t, entry)
			complete(t, m, question())
			complete(t, m, question())
			if got := formatsOf(server); !slices.Equal(got, c.want) {
				t.Errorf("got %v, want %v", got, c.want)
			}
		})
	}
}

func TestOptionsAreMergedIntoTheRequest(t *testing.T) {
	server := fake.Func(t, func(*fake.Request) fake.Reply { return fake.Reply{} })
	entry, request := server.Entry(fake.Responses), question()
	entry.Options = json.RawMessage(`{"reasoning":{"effort":"low"},"seed":9007199254740993,"store":null,"text":{"verbosity":"low"},` +
		`"include":["message.output_text.logprobs"],"tool_choice":"required","parallel_tool_calls":false}`)
	m := mustNew(t, entry)
	complete(t, m, request)
	request.NoTools, request.Schema = true, json.RawMessage(`{"type":"object","properties":{"z":{"type":"string"},"a":{"type":"string"}}}`)
	complete(t, m, request)
	request.Tools = nil
	complete(t, m, request)
	got := server.Requests()
	wantIn(t, got[0], `"reasoning":{"effort":"low"}`, "9007199254740993", `!"store"`, `"tool_choice":"required"`, `"parallel_tool_calls":false`,
		`"include":["reasoning.encrypted_content","message.output_text.logprobs"]`, `"name":"tides"`)
	wantIn(t, got[1], `"tool_choice":"none"`, `"verbosity":"low"`, string(request.Schema))
	wantIn(t, got[2], "!tool_choice", "!parallel_tool_calls")
}

func TestReasoningDetailsGoBackWhole(t *testing.T) {
	const sealed = `{"data":"c2ln","index":1,"type":"reasoning.encrypted"}`
	details := func(item string) string { return delta(`"reasoning_details":[` + item + `]`) }
	server := fake.New(t, fake.Events(
		details(`{"type":"reasoning.text","text":"Two ","index":0,"signature":null}`),
		details(`{"type":"reasoning.text","text":"ports.","index":0}`),
		details(`{"type":"reasoning.text","index":0,"signature":"s1"}`),
		details(`{"type":"reasoning.text","text":"More.","index":0}`),
		details(sealed+","+sealed), details(""), delta(`"tool_calls":[{"function":{"name":"tides"}}]`), chatStop), fake.Reply{})
	m, request := mustNew(t, server.Entry(fake.Chat)), question()
	extend(t, request, complete(t, m, request))
	complete(t, m, request)
	wantIn(t, server.Requests()[1], `"reasoning_details":[{"index":0,"signature":"s1","text":"Two ports.","type":"reasoning.text"},`+
		`{"index":0,"text":"More.","type":"reasoning.text"},`+sealed+","+sealed+"]")
}

func TestTheCauseAndTheWaitAreReadFromAnErrorsBody(t *testing.T) {
	const google = `{"error":{"code":429,"message":"too fast","details":[{"@type":"QuotaFailure","violations":[]},{"retryDelay":"12.5s"}]}}`
	relayed := func(status int, raw string) string {
		return fmt.Sprintf(`{"error":{"code":%d,"message":"Provider returned error","metadata":{"raw":%s}}}`, status, raw)
	}
	for _, c := range []struct {
		reply        fake.Reply
		class, words string
		wait         time.Duration
	}{
		{fake.Reply{Status: 429, Body: "[" + google + "]"}, transient, "too fast", 12500 * time.Millisecond},
		{fake.Reply{Status: 429, Body: google, Header: http.Header{"Retry-After": {"1"}}}, transient, "too fast", 12500 * time.Millisecond},
		{fake.Events(google), transient, "too fast", 12500 * time.Millisecond},
		{fake.Reply{Status: 429, Body: relayed(429, schemas.JSON(google))}, transient, "error: too fast", 12500 * time.Millisecond},
		{fake.Reply{Status: 400, Body: relayed(400, `"no such voice"`)}, plain, "error: no such voice", 0},
		{fake.Reply{Status: 429, Body: relayed(429, `{"error":{"message":"pay up","type":"insufficient_quota"}}`)}, final, "pay up", 0},
		{fake.Events(`{"choices":[{"delta":{},"finish_reason":"error","error":{"code":502,"message":"upstream died"}}]}`), transient, "upstream died", 0},
		{fake.Failure(500, "server_error", "the request exceeds the available context size"), plain, "context size", 0},
	} {
		_, err := ask(t, fake.Chat, c.reply)
		if got := wantError(t, err, c.class, c.words); got.RetryAfter != c.wait {
			t.Errorf("%s: the wait is %v", c.reply.Body, got.RetryAfter)
		}
	}
}

func TestOpenModelsHaveTheirOwnWordsForAnEnd(t *testing.T) {
	for reason, want := range map[string][2]string{
		"eos": {}, "eos_token": {}, "STOP": {}, "end_turn": {}, "stop_sequence": {}, "COMPLETE": {},
		"MAX_TOKENS": {plain, "truncated"}, "model_length": {plain, "window is full"}, "SAFETY": {final, "refused"}, "abort": {transient, "gave up"},
	} {
		reply, err := ask(t, fake.Chat, fake.Events(`{"choices":[{"delta":{"content":"ebb"},"finish_reason":"`+reason+`"}]}`))
		if want[0] != "" {
			wantError(t, err, want[0], want[1])
		} else if err != nil || reply.Message.Text != "ebb" {
			t.Errorf("%s: got %+v, %v", reason, reply, err)
		}
	}
}

func TestContentMayComeInParts(t *testing.T) {
	reply, err := ask(t, fake.Chat, fake.Events(delta(`"content":[{"type":"thinking","thinking":[{"type":"text","text":"hm"}]}]`),
		delta(`"content":[{"type":"text","text":"lo"},{"type":"reference","reference_ids":[1]},{"type":"text","text":"w "}]`),
		delta(`"content":null`), delta(`"content":"tide"`), chatStop))
	if err != nil || reply.Message.Text != "low tide" {
		t.Errorf("got %+v, %v", reply, err)
	}
}

func TestAThinkBlockIsNeitherStreamedNorTheAnswer(t *testing.T) {
	for text, want := range map[string]string{
		"\n<think>\nIs it </thin k>?\n</think>\n\nLow <think> tide.": "Low <think> tide.",
		"<think>It never ends": "", "<think></think>": "",
		" <thing>": " <thing>", "<thi": "<thi", "Write <think>\n</think>\nso.": "Write <think>\n</think>\nso.",
	} {
		for size := 1; size <= len(text); size++ {
			var events []string
			for piece := range slices.Chunk([]byte(text), size) {
				events = append(events, delta(`"content":`+schemas.JSON(string(piece))))
			}
			var streamed string
			m := mustNew(t, fake.New(t, fake.Events(append(events, chatStop)...)).Entry(fake.Chat))
			reply, err := m.Complete(t.Context(), question(), func(piece string) { streamed += piece })
			if err != nil || reply.Message.Text != want || streamed != want {
				t.Fatalf("%q in pieces of %d gives %+v, %v, and streams %q", text, size, reply, err, streamed)
			}
		}
	}
	eachFormat(t, func(t *testing.T, format fake.Format) {
		for _, text := range []string{"<think>a b</think> Low tide.", "The template opened it.\n</think>\n\nLow tide."} {
			if reply, err := ask(t, format, fake.Reply{Text: text}); err != nil || reply.Message.Text != "Low tide." {
				t.Errorf("%q gives %+v, %v", text, reply, err)
			}
		}
	})
	server := fake.New(t, fake.Reply{Text: "<think>Ask.</think>", Calls: []model.Call{{Name: "tides"}}}, fake.Reply{})
	m, request := mustNew(t, server.Entry(fake.Chat)), question()
	extend(t, request, complete(t, m, request))
	complete(t, m, request)
	wantIn(t, server.Requests()[1], `"content":"<think>Ask.</think>"`)
}

// answering gives every request the same events, and dials nothing.
type answering string

func (a answering) RoundTrip(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Request: r, Body: io.NopCloser(strings.NewReader(string(a)))}, nil
}

func TestAVendorsReplyThatQuotesAClosingTagIsWhole(t *testing.T) {
	const text = "End the template with\n</think>\nand a blank line."
	fillEnvironment(t)
	events := answering("data: " + delta(`"content":`+schemas.JSON(text)) + "\n\ndata: " + chatStop + "\n\n")
	m, err := open(schemas.Model{Provider: "openai", Model: "m", API: "chat"}, events, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	if got := complete(t, m, question()).Message.Text; got != text {
		t.Errorf("got %q", got)
	}
}

func TestAGatewayIsGivenToolsWithAHistoryThatHasCalls(t *testing.T) {
	eachFormat(t, func(t *testing.T, format fake.Format) {
		for _, tools := range [][]model.Tool{question().Tools, nil} {
			server := fake.Func(t, func(r *fake.Request) fake.Reply {
				if len(r.Tools) == 0 {
					return refusal("toolConfig is required.")
				}
				return fake.Reply{}
			})
			request := question()
			extend(t, request, &model.Reply{Message: model.Message{Role: model.Assistant, Calls: []model.Call{{ID: "a", Name: "tides"}}}})
			request.Tools, request.NoTools = tools, tools != nil
			complete(t, mustNew(t, server.Entry(format)), request)
			if got := server.Requests(); !got[len(got)-1].NoTools {
				t.Errorf("calls are allowed in %s", got[len(got)-1].Body)
			}
		}
	})
}

func TestOneToolsSchemaDisablesNoAgent(t *testing.T) {
	const rich = `{"type":"object","properties":{"ids":{"type":"array"},"q":{"type":"string","pattern":"^(?!x)"}},"oneOf":[{"required":["ids"]},{"required":["q"]}]}`
	eachFormat(t, func(t *testing.T, format fake.Format) {
		for picky, requests := range map[string]int{"oneOf": 2, "pattern": 3} {
			server := fake.Func(t, func(r *fake.Request) fake.Reply {
				if strings.Contains(string(r.Tools[1].Parameters), picky) {
					return refusal("Invalid argument.")
				}
				return fake.Reply{}
			})
			m, request := mustNew(t, server.Entry(format)), question()
			request.Tools = append(request.Tools, model.Tool{Name: "find", Parameters: json.RawMessage(rich)})
			complete(t, m, request)
			complete(t, m, request)
			got := server.Requests()
			offered := got[len(got)-1].Tools
			if len(got) != requests || !strings.HasSuffix(offered[1].Description, rich) || !strings.Contains(string(offered[1].Parameters), `"q"`) ||
				string(offered[0].Parameters) != string(request.Tools[0].Parameters) || offered[0].Description != "" {
				t.Errorf("without %s, after %d requests: %s", picky, len(got), got[len(got)-1].Body)
			}
		}
	})
}

func TestAnOverflowIsBlamedOnNoPartOfTheRequest(t *testing.T) {
	eachFormat(t, func(t *testing.T, format fake.Format) {
		request := question()
		request.Tools[0].Parameters = json.RawMessage(`{"type":"object","properties":{"n":{"minimum":1}}}`)
		server := fake.New(t, refusal("The messages and functions are over the maximum context length.")) // a second request would run off the script
		_, err := mustNew(t, server.Entry(format)).Complete(t.Context(), request, nil)
		wantError(t, err, plain, "context length")
	})
}

func TestATruncatedReplyNamesItsCause(t *testing.T) {
	eachFormat(t, func(t *testing.T, format fake.Format) {
		for output, want := range map[int64]string{500: "raise the model's max_tokens", 96: "context window is full (4000 tokens in, 96 out)"} {
			entry := fake.New(t, fake.Reply{Text: "so", Stop: fake.Length, Usage: model.Usage{Input: 4000, Output: output}}).Entry(format)
			entry.MaxTokens = 500
			_, err := mustNew(t, entry).Complete(t.Context(), question(), nil)
			wantError(t, err, plain, want)
		}
	})
}

func TestAPromptThatTheServerHasCutIsNoSuccess(t *testing.T) {
	prose := strings.Repeat("The harbour master counts another eleven boats. ", 2000) // 14,000 words
	askWith := func(t *testing.T, format fake.Format, text string, reply fake.Reply) error {
		request := question()
		request.Messages[0].Text = text
		_, err := mustNew(t, fake.New(t, reply).Entry(format)).Complete(t.Context(), request, nil)
		return err
	}
	counted := func(input int64) fake.Reply {
		return fake.Reply{Text: "ok", Usage: model.Usage{Input: input, Output: 1}}
	}
	eachFormat(t, func(t *testing.T, format fake.Format) {
		for _, text := range []string{prose, strings.Repeat("港長がまた船を数える", 2000), strings.Repeat("QUJD", 25_000)} {
			wantError(t, askWith(t, format, text, counted(4096)), plain, "read only 4096 tokens")
		}
		for text, input := range map[string]int64{prose: 14_000, prose + ".": 10, strings.Repeat("a"+strings.Repeat(" -", 40), 2000): 4096} {
			if err := askWith(t, format, text, counted(input)); err != nil {
				t.Errorf("%.20q, counted as %d: %v", text, input, err)
			}
		}
	})
	dropped := fake.Events(chatStop, `{"system_fingerprint":"fp_ollama","usage":{"prompt_tokens":40,"completion_tokens":9}}`)
	wantError(t, askWith(t, fake.Chat, prose, dropped), plain, "OLLAMA_CONTEXT_LENGTH")
}

func TestBareJSONAndEventsAreReadUnderAnyMediaType(t *testing.T) {
	for _, mediaType := range []string{"application/json", "text/event-stream", "text/plain"} {
		header := http.Header{"Content-Type": {mediaType}}
		for _, body := range []string{
			fake.Events(delta(`"content":"ebb"`), chatStop).Body,
			"event: chunk\nid: 1\ndata: {\"choices\":\ndata: [{\"delta\":{\"content\":\"ebb\"},\"finish_reason\":\"stop\"}]}\n\n",
			"{\n \"choices\": [\n\n{\"message\": {\"content\": \"ebb\"},\n  \"finish_reason\": \"stop\"}]\n}\n",
		} {
			if reply, err := ask(t, fake.Chat, fake.Reply{Body: body, Header: header}); err != nil || reply.Message.Text != "ebb" {
				t.Errorf("%q as %s: got %+v, %v", body, mediaType, reply, err)
			}
		}
		_, err := ask(t, fake.Chat, fake.Reply{Body: fake.Events(delta(`"content":"e"`)).Body + `{"error":{"message":"died"}}`, Header: header})
		wantError(t, err, transient, "died")
	}
}

func TestResolve(t *testing.T) {
	t.Setenv("ANTHROPIC_MODEL", "")
	t.Setenv("OPENAI_MODEL", "mine")
	t.Setenv("BOX", "http://box.test")
	t.Setenv("EMPTY", "")
	for want, entry := range map[string]schemas.Model{
		"mine at ":                             {Provider: "openai"},
		"claude-":                              {Provider: "anthropic"},
		"small at http://box.test/v1":          {Provider: "openai", Model: "${ABSENT:-small}", BaseURL: "${BOX}/v1"},
		"model needs the environment variable": {Provider: "openai", Model: "${ABSENT}"},
		"base_url is empty":                    {Provider: "openai", Model: "m", BaseURL: "${EMPTY}"},
	} {
		resolved, err := Resolve(entry)
		got := resolved.Model + " at " + resolved.BaseURL
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
