package provider

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

func TestReasoningAndParallelCallsSurviveARestart(t *testing.T) {
	eachFormat(t, func(t *testing.T, format fake.Format) {
		calls := []model.Call{{ID: "a", Name: "tides", Arguments: `{"port":"Brést","n":9007199254740993}`}, {ID: "b", Name: "tides", Arguments: "{}"}}
		server := fake.New(t,
			fake.Reply{Thinking: "two ports", Calls: calls, Usage: model.Usage{Input: 70, Output: 30}},
			fake.Reply{Text: "High at noon."})
		entry, request := server.Entry(format), question()
		first := complete(t, mustNew(t, entry), request)
		if !slices.Equal(first.Message.Calls, calls) || first.Usage != (model.Usage{Input: 70, Output: 30}) || first.Message.Text != "" {
			t.Fatalf("got %+v", first)
		}
		extend(t, request, first)

		var pieces []string
		second, err := mustNew(t, entry).Complete(t.Context(), request, func(piece string) { pieces = append(pieces, piece) })
		if err != nil || second.Message.Text != "High at noon." || second.Message.Raw != nil || !slices.Equal(pieces, []string{"High ", "at ", "noon."}) {
			t.Fatalf("got %+v, %v, in pieces %q", second, err, pieces)
		}
		// The server refuses the same conversation without its signature, so the success above shows that it was sent.
		request.Messages[1].Raw = nil
		if got := server.Requests()[1]; got.Format != format || !reflect.DeepEqual(got.Request, *request) {
			t.Errorf("the server read %+v in %s, want %+v", got.Request, got.Format, *request)
		}
		_, err = mustNew(t, entry).Complete(t.Context(), request, nil)
		wantError(t, err, plain, "lacks its signature")
	})
}

func TestACallWithNoResultIsRefused(t *testing.T) {
	eachFormat(t, func(t *testing.T, format fake.Format) {
		m := mustNew(t, fake.New(t, fake.Reply{Calls: []model.Call{{Name: "tides"}, {Name: "tides"}}}).Entry(format))
		request := question()
		extend(t, request, complete(t, m, request))
		request.Messages[2].Results = request.Messages[2].Results[:1]
		_, err := m.Complete(t.Context(), request, nil)
		wantError(t, err, plain, "one result for each call")
	})
}

func TestAModelsSlipsDoNotSpoilTheConversation(t *testing.T) {
	eachFormat(t, func(t *testing.T, format fake.Format) {
		for _, thinking := range []string{"", "hm"} {
			calls := []model.Call{{Name: "tides", Arguments: `{"port":`}, {Name: "tides", Arguments: `{"port":"\ud83d","n":9007199254740993}`}, {Name: "tides"}}
			server := fake.New(t, fake.Reply{Thinking: thinking, Text: " ", Calls: calls}, fake.Reply{}, fake.Reply{Text: "ok"})
			m, request := mustNew(t, server.Entry(format)), question()
			reply := complete(t, m, request)
			if got := reply.Message.Calls; got[0].Arguments != `{"port":` || got[2].Arguments != "{}" {
				t.Fatalf("got %+v", got)
			}
			extend(t, request, reply)
			results := request.Messages[2].Results
			results[0].Text, results[0].Failed, results[1].Text = "", true, ""
			request.Messages[2].Text = "Go on."
			extend(t, request, complete(t, m, request))
			request.Messages = append(request.Messages, model.Message{Role: model.User})
			complete(t, m, request)

			last := server.Requests()[2]
			wantIn(t, last, `!ud83d`, "9007199254740993")
			if failed := last.Messages[2].Results[0]; !failed.Failed && !strings.HasPrefix(failed.Text, "Error") {
				t.Errorf("the failure is not marked: %+v", failed)
			}
		}
	})
}

func TestSettingsAndForbiddenCalls(t *testing.T) {
	want := map[fake.Format][]string{
		fake.Chat:      {`"max_tokens":77`, "!max_completion_tokens", `"include_usage":true`, `!"tools"`},
		fake.Responses: {`"max_output_tokens":77`, `"store":false`, "reasoning.encrypted_content", `"tool_choice":"none"`, `"strict":false`, `"properties":{}`},
		fake.Messages:  {`"max_tokens":77`, `"tool_choice":{"type":"none"}`, `"properties":{}`},
	}
	eachFormat(t, func(t *testing.T, format fake.Format) {
		server := fake.New(t, fake.Reply{}, fake.Reply{})
		entry, request := server.Entry(format), question()
		complete(t, mustNew(t, entry), request)
		entry.MaxTokens, entry.Temperature, request.NoTools, request.Tools[0].Parameters = 77, new(0.0), true, nil
		complete(t, mustNew(t, entry), request)
		wantIn(t, server.Requests()[0], "!temperature", "!tool_choice")
		wantIn(t, server.Requests()[1], append(want[format], `"temperature":0`)...)
	})
}

func TestASchemaGoesOnlyWhereItIsTaken(t *testing.T) {
	const closed = `"additionalProperties":false`
	for _, c := range []struct {
		schema                    string
		openai, strict, anthropic bool
	}{
		{`{"type":"object","properties":{"z":{"type":"string"},"a":{"type":["integer","null"]}},"required":["z","a"],` + closed + `}`, true, true, true},
		{`{"type":"object","properties":{"a":{"type":"string","enum":["x"]}},` + closed + `}`, true, false, true},
		{`{"type":"object","properties":{"a":{"type":"number","minimum":1}},"required":["a"],` + closed + `}`, true, false, false},
		{`{"type":"object","properties":{"a":{"type":"object","properties":{"b":{"type":"string"}}}},"required":["a"],` + closed + `}`, true, false, false},
		{schema: `{"type":"object","properties":{"a":{"$ref":"#"}},` + closed + `}`},
		{schema: `{"type":"object","properties":{"a":{"type":"array"}},` + closed + `}`},
		{schema: `{"type":"object","properties":{"a":{"type":"string"}},"required":["b"]}`},
		{schema: `{"type":"object"}`},
		{schema: `{"type":"array","items":{"type":"string"}}`},
	} {
		eachFormat(t, func(t *testing.T, format fake.Format) {
			server, request := fake.New(t, fake.Reply{}), question()
			request.Tools, request.Schema = nil, json.RawMessage(c.schema)
			complete(t, mustNew(t, server.Entry(format)), request)
			got, want := server.Requests()[0], ""
			if format == fake.Messages && c.anthropic || format != fake.Messages && c.openai {
				want = c.schema
			}
			if string(got.Schema) != want || strings.Contains(string(got.Body), `"strict":true`) != (c.strict && format != fake.Messages) {
				t.Errorf("for %s sent %s", c.schema, got.Body)
			}
		})
	}
}

func TestAPartThatTheServerRefusesIsLeftOutFromThenOn(t *testing.T) {
	for _, c := range []struct {
		format          fake.Format
		part, complaint string
		after           string
	}{
		{fake.Chat, `"max_tokens"`, "Use 'max_completion_tokens' instead.", `"max_completion_tokens":9`},
		{fake.Chat, "stream_options", "stream_options: extra inputs are not permitted", "response_format"},
		{fake.Chat, "response_format", "unsupported", "stream_options"},
		{fake.Responses, `"include"`, "Encrypted content is not supported with this model.", "json_schema"},
		{fake.Messages, "output_config", "this model has no structured outputs", "max_tokens"},
	} {
		t.Run(c.part, func(t *testing.T) {
			server := fake.Func(t, func(r *fake.Request) fake.Reply {
				if strings.Contains(string(r.Body), c.part) {
					return fake.Failure(400, "invalid_request_error", c.complaint)
				}
				return fake.Reply{}
			})
			entry, request := server.Entry(c.format), question()
			entry.MaxTokens, request.Tools = 9, nil
			request.Schema = json.RawMessage(`{"type":"object","properties":{"a":{"type":"string"}},"additionalProperties":false}`)
			m := mustNew(t, entry)
			complete(t, m, request)
			complete(t, m, request)
			if n := len(server.Requests()); n != 3 {
				t.Fatalf("%d requests, want 3", n)
			}
			wantIn(t, server.Requests()[2], c.after)
		})
	}
}

func TestOpenAIBaseURLWithNoResponsesGetsChat(t *testing.T) {
	server := fake.Func(t, func(r *fake.Request) fake.Reply {
		if r.Format == fake.Responses {
			return fake.Reply{Status: 404, Body: "404 page not found"}
		}
		return fake.Reply{}
	})
	m := mustNew(t, server.Entry(fake.Responses))
	complete(t, m, question())
	complete(t, m, question())
	var got []fake.Format
	for _, r := range server.Requests() {
		got = append(got, r.Format)
	}
	if !slices.Equal(got, []fake.Format{fake.Responses, fake.Chat, fake.Chat}) {
		t.Errorf("got %v", got)
	}
}

func TestResponsesItemsGoBackAsTheServerNeeds(t *testing.T) {
	const message = `{"type":"message","id":"m","role":"assistant","phase":"commentary","content":[{"type":"output_text","text":"Looking."}]}`
	const call = `{"type":"function_call","id":"fc","call_id":"c","name":"tides","arguments":"{}"}`
	const reasoning = `{"type":"reasoning","id":"rs","summary":[]}`
	for output, want := range map[string][]string{
		message + "," + call:                   {message, call},
		reasoning + "," + message + "," + call: {`!"rs"`, `!"fc"`, "Looking.", `"call_id":"c"`},
	} {
		server := fake.New(t, fake.Events(`{"type":"response.completed","response":{"output":[`+output+`]}}`), fake.Reply{})
		m, request := mustNew(t, server.Entry(fake.Responses)), question()
		extend(t, request, complete(t, m, request))
		complete(t, m, request)
		wantIn(t, server.Requests()[1], want...)
	}
}

func TestAnthropicBlocksGoBackUnchangedAndInOrder(t *testing.T) {
	server := fake.New(t, fake.Events(
		`{"type":"content_block_start","index":0,"content_block":{"type":"thinking","thinking":"","signature":""}}`,
		`{"type":"content_block_start","index":1,"content_block":{"type":"redacted_thinking","data":"b3BhcXVl"}}`,
		`{"type":"content_block_start","index":2,"content_block":{"type":"text","text":""}}`,
		`{"type":"content_block_start","index":3,"content_block":{"type":"text","text":"One"}}`,
		`{"type":"content_block_delta","index":3,"delta":{"type":"text_delta","text":" moment."}}`,
		`{"type":"message_delta","delta":{"stop_reason":"pause_turn"}}`,
	), fake.Reply{Text: "Noon."}, fake.Reply{})
	m, request := mustNew(t, server.Entry(fake.Messages)), question()
	reply := complete(t, m, request)
	if !reply.Paused {
		t.Fatal("not paused")
	}
	extend(t, request, reply)
	extend(t, request, complete(t, m, request))
	request.Messages = append(request.Messages, model.Message{Role: model.User, Text: "Thanks."})
	complete(t, m, request)
	const blocks = `[{"signature":"","thinking":"","type":"thinking"},{"data":"b3BhcXVl","type":"redacted_thinking"},{"type":"text","text":"One moment."}`
	wantIn(t, server.Requests()[1], blocks+`]}]`)
	wantIn(t, server.Requests()[2], blocks+`,{"type":"text","text":"Noon."}]`)
}

func TestAnthropicIsAskedToCache(t *testing.T) {
	server := fake.Func(t, func(*fake.Request) fake.Reply {
		return fake.Reply{Thinking: "hm", Calls: []model.Call{{Name: "tides"}}}
	})
	m, request := mustNew(t, server.Entry(fake.Messages)), question()
	for range 5 {
		extend(t, request, complete(t, m, request))
	}
	const mark = `,"cache_control":{"type":"ephemeral"}`
	wantIn(t, server.Requests()[0], `"Be brief."`+mark, `next?"`+mark, `"max_tokens":32000`)
	wantIn(t, server.Requests()[4], `"Be brief."`+mark, `"call_3_0","content":"high at noon"`+mark, `"call_4_0","content":"high at noon"`+mark)

	request = question()
	request.Tools = nil
	complete(t, m, request)
	wantIn(t, server.Requests()[5], `"Be brief."`+mark, `!next?"`+mark)
}
