package provider

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const chatStop = `{"choices":[{"delta":{},"finish_reason":"stop"}]}`

// Every case finishes with "stop", as Gemini's calls do.
func TestCallsAreToldApartHoweverTheyAreStreamed(t *testing.T) {
	const x, y = `f {"q":"x"}`, `f {"q":"y"}`
	part := func(fields, name, arguments string) string {
		return fmt.Sprintf(`{%s"function":{"name":%q,"arguments":%q}}`, fields, name, arguments)
	}
	const zero, one, a, b = `"index":0,`, `"index":1,`, `"id":"a",`, `"id":"b",`
	for name, c := range map[string]struct{ fragments, want []string }{
		"one index for all":     {[]string{part(zero+a, "f", `{"q":"x"}`), part(zero+b, "f", `{"q":`), part(zero, "", `"y"}`)}, []string{x, y}},
		"no index":              {[]string{part(a, "f", `{"q":`), part("", "", `"x"}`), part(b, "f", `{"q":"y"}`)}, []string{x, y}},
		"no id":                 {[]string{part(zero, "f", `{"q":"x"}`), part(one, "f", `{"q":"y"}`)}, []string{x, y}},
		"neither":               {[]string{part("", "f", `{"q":"x"}`), part("", "f", ""), part("", "", `{"q":"y"}`), part("", "g", "")}, []string{x, y, "g {}"}},
		"one id for all":        {[]string{part(zero+a, "f", `{"q":"x"}`), part(one+a, "f", `{"q":"y"}`)}, []string{x, y}},
		"interleaved":           {[]string{part(zero+a, "f", `{"q":`), part(one+b, "f", `{"q":`), part(zero, "", `"x"}`), part(b, "", `"y"}`)}, []string{x, y}},
		"name in each fragment": {[]string{part(zero+a, "f", `{"q":`), part(zero+a, "f", `{"r":1}`), part(zero+a, "f", `}`), part(zero+a, "f", "")}, []string{`f {"q":{"r":1}}`}},
		"sent again whole":      {[]string{part(zero+a, "f", `{"q":`), part(zero, "", `"x"}`), part(zero+a, "f", `{"q":"x"}`)}, []string{x}},
		"absent arguments":      {[]string{`{"id":"a","function":{"name":"f"}}`}, []string{"f {}"}},
		"empty arguments":       {[]string{part(a, "f", "")}, []string{"f {}"}},
		"null arguments":        {[]string{`{"id":"a","function":{"name":"f","arguments":null}}`, part(b, "f", "null")}, []string{"f {}", "f {}"}},
		"object arguments":      {[]string{`{"id":"a","function":{"name":"f","arguments":{"n":9007199254740993}}}`}, []string{`f {"n":9007199254740993}`}},
	} {
		t.Run(name, func(t *testing.T) {
			var events []string
			for _, fragment := range c.fragments {
				events = append(events, `{"choices":[{"delta":{"tool_calls":[`+fragment+`]}}]}`)
			}
			server := fake.New(t, fake.Events(append(events, chatStop, "[DONE]")...), fake.Reply{})
			m, request := mustNew(t, server.Entry(fake.Chat)), question()
			reply := complete(t, m, request)
			extend(t, request, reply)
			complete(t, m, request)
			for _, calls := range [][]model.Call{reply.Message.Calls, server.Requests()[1].Messages[1].Calls} {
				var got []string
				ids := map[string]bool{"": true}
				for _, call := range calls {
					got, ids[call.ID] = append(got, call.Name+" "+call.Arguments), true
				}
				if !slices.Equal(got, c.want) || len(ids) != len(calls)+1 {
					t.Errorf("got %+v, want %q with an id each", calls, c.want)
				}
			}
		})
	}
}

func TestTextSurvivesLooseStreams(t *testing.T) {
	const low, tide = `{"id":"1","error":null,"choices":[{"delta":{"content":"low "}}]}`, `{"id":"2","choices":[{"delta":{"content":"tide"}}]}`
	for name, body := range map[string]string{
		"ids that differ":    fake.Events(low, tide, chatStop, "[DONE]").Body,
		"comments and CRLF":  ": hold on\r\n\r\ndata:" + low + "\r\n\r\n:\r\n\r\ndata:\r\n\r\ndata: " + tide + "\r\n\r\ndata: " + chatStop + "\r\n\r\n",
		"no last blank line": strings.TrimSpace(fake.Events(low, tide, chatStop).Body),
		"not streamed":       "\n\n " + `{"choices":[{"message":{"content":"low tide"},"finish_reason":"stop"}]}`,
	} {
		if reply, err := ask(t, fake.Chat, fake.Reply{Body: body}); err != nil || reply.Message.Text != "low tide" {
			t.Errorf("%s: got %+v, %v", name, reply, err)
		}
	}
}

func TestChatReasoningGoesBackUnderItsOwnName(t *testing.T) {
	for _, field := range []string{`"reasoning":"hm"`, `"reasoning_content":"hm"`} {
		server := fake.New(t, fake.Events(`{"choices":[{"delta":{`+field+`,"tool_calls":[{"function":{"name":"f"}}]}}]}`, chatStop), fake.Reply{})
		m, request := mustNew(t, server.Entry(fake.Chat)), question()
		extend(t, request, complete(t, m, request))
		complete(t, m, request)
		wantIn(t, server.Requests()[1], field, `!"content":"hm"`)
	}
}

func TestOnlyAGoodStopIsASuccess(t *testing.T) {
	eachFormat(t, func(t *testing.T, format fake.Format) {
		usage := model.Usage{Input: 40, Output: 256}
		for stop, want := range map[fake.Stop][2]string{
			fake.Length: {plain, "truncated"}, fake.Refusal: {final, "refused"}, fake.Unknown: {plain, "sunspots"}, fake.Broken: {transient, "broke off"},
		} {
			for _, calls := range [][]model.Call{nil, {{Name: "tides", Arguments: `{"port":"Br`}}} {
				reply, err := ask(t, format, fake.Reply{Stop: stop, Calls: calls, Usage: usage})
				wantError(t, err, want[0], want[1])
				if reply.Message.Calls != nil || stop != fake.Broken && reply.Usage != usage {
					t.Errorf("%s: got %+v", want[1], reply)
				}
			}
		}
		reply, _ := ask(t, format, fake.Reply{Stop: fake.Broken, Text: strings.Repeat("tide ", 100), Usage: usage})
		if got := reply.Usage; got.Input < 20 || got.Output < 100 || got.Output > 200 {
			t.Errorf("100 words were estimated as %+v", got)
		}
	})
}

func TestFailuresInsideA200(t *testing.T) {
	for _, c := range []struct {
		format       fake.Format
		reply        fake.Reply
		class, words string
	}{
		{fake.Chat, fake.Events(`{"choices":[{"delta":{"refusal":"I will "}}]}`, `{"choices":[{"delta":{"refusal":"not."}}]}`, chatStop), final, "I will not."},
		{fake.Chat, fake.Events(`{"choices":[{"delta":{},"finish_reason":"tool_calls"}]}`), transient, "sent none"},
		{fake.Chat, fake.Events(`{"choices":[{"delta":{"content":"a"}}]}`, "[DONE]"), transient, "broke off"},
		{fake.Chat, fake.Events(`{"choices":[{"del`), transient, "cannot be read"},
		{fake.Chat, fake.Events(chatStop, `{"error":{"message":"upstream died","code":502}}`), transient, "upstream died"},
		{fake.Chat, fake.Events(`{"error":{"message":"too long","code":400}}`), plain, "too long"},
		{fake.Chat, fake.Reply{Body: `{"error":"out of memory"}`}, transient, "out of memory"},
		{fake.Chat, fake.Reply{Body: `[{"error":{"code":403,"message":"denied"}}]`}, final, "denied"},
		{fake.Chat, fake.Reply{Body: `<!DOCTYPE html><p>Sign in`}, plain, "text/html"},
		{fake.Responses, fake.Failure(200, "insufficient_quota", "pay up"), final, "pay up"},
		{fake.Responses, fake.Events(`{"type":"error","code":"rate_limit_exceeded","message":"slow down"}`), transient, "slow down"},
		{fake.Responses, fake.Events(`{"type":"response.failed","response":{"error":{"code":"bio_policy","message":"no"}}}`), final, "bio_policy"},
		{fake.Responses, fake.Events(`{"type":"response.failed","response":{}}`), plain, "failed"},
		{fake.Responses, fake.Events(`{"type":"response.completed","response":{"output":[{"type":"message","content":[{"type":"refusal","refusal":"Not that."}]}]}}`), final, "Not that."},
		{fake.Messages, fake.Failure(200, "billing_error", "pay up"), final, "pay up"},
		{fake.Messages, fake.Events(`{"type":"error","error":{"type":"overloaded_error","message":"busy"}}`), transient, "busy"},
		{fake.Messages, fake.Events(`{"type":"message_delta","delta":{"stop_reason":"model_context_window_exceeded"}}`), plain, "context window"},
		{fake.Messages, fake.Events(`{"type":"message_stop"}`), transient, "broke off"},
	} {
		t.Run(c.words, func(t *testing.T) {
			_, err := ask(t, c.format, c.reply)
			wantError(t, err, c.class, c.words)
		})
	}
}

func TestUsageCountsCachedInputAndReasoningOnce(t *testing.T) {
	for _, c := range []struct {
		format        fake.Format
		read, written int64
		events        []string
	}{
		{fake.Chat, 100, 10, []string{chatStop, `{"choices":[],"usage":{"prompt_tokens":111,"completion_tokens":30,"total_tokens":141,"prompt_tokens_details":{"cached_tokens":100,"cache_write_tokens":10}}}`}},
		{fake.Chat, 0, 0, []string{`{"usage":{"prompt_tokens":111,"completion_tokens":1}}`, chatStop, `{"usage":{"prompt_tokens":111,"completion_tokens":4,"total_tokens":141,"prompt_tokens_details":null}}`}},
		{fake.Chat, 100, 0, []string{chatStop, `{"usage":{"prompt_tokens":111,"completion_tokens":30,"prompt_cache_hit_tokens":100}}`}},
		{fake.Chat, 100, 0, []string{chatStop, `{"usage":{"prompt_tokens":111,"completion_tokens":30,"num_cached_tokens":100}}`}},
		{fake.Chat, 100, 10, []string{chatStop, `{"usage":{"prompt_tokens":111,"completion_tokens":30,"cache_read_input_tokens":100,"cache_creation_input_tokens":10}}`}},
		{fake.Chat, 100, 10, []string{chatStop, `{"usage":{"prompt_tokens":1,"completion_tokens":30,"total_tokens":31,"cached_tokens":100,"cache_creation_input_tokens":10}}`}},
		{fake.Responses, 100, 10, []string{`{"type":"response.completed","response":{"usage":{"input_tokens":111,"output_tokens":30,"input_tokens_details":{"cached_tokens":100,"cache_write_tokens":10}}}}`}},
		{fake.Messages, 100, 10, []string{
			`{"type":"message_start","message":{"usage":{"input_tokens":1,"cache_creation_input_tokens":10,"cache_read_input_tokens":100,"output_tokens":2}}}`,
			`{"type":"message_delta","delta":{},"usage":{"output_tokens":20}}`,
			`{"type":"message_delta","delta":{"stop_reason":"stop_sequence"},"usage":{"input_tokens":1,"cache_read_input_tokens":null,"output_tokens":30}}`,
		}},
	} {
		if reply, err := ask(t, c.format, fake.Events(c.events...)); err != nil || reply.Usage != (model.Usage{Input: 111, Output: 30, CacheRead: c.read, CacheWrite: c.written}) {
			t.Errorf("%s: got %+v, %v", c.events, reply, err)
		}
	}
}

func TestSilenceIsCutOff(t *testing.T) {
	eachFormat(t, func(t *testing.T, format fake.Format) {
		for _, headers := range []bool{false, true} {
			server := fake.Func(t, func(*fake.Request) fake.Reply {
				if !headers {
					<-t.Context().Done()
				}
				return fake.Reply{Text: "so", Hold: t.Context().Done()}
			})
			m, err := open(server.Entry(format), wire.Transport(), 100*time.Millisecond)
			if err != nil {
				t.Fatal(err)
			}
			_, err = m.Complete(t.Context(), question(), nil)
			wantError(t, err, transient, "sent nothing for 100ms")
		}
	})
}

func TestCancellingKeepsTheUsage(t *testing.T) {
	eachFormat(t, func(t *testing.T, format fake.Format) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		m := mustNew(t, fake.New(t, fake.Reply{Text: "so", Hold: t.Context().Done()}).Entry(format))
		reply, err := m.Complete(ctx, question(), func(string) { cancel() })
		if !errors.Is(err, context.Canceled) || reply == nil || reply.Usage.Input == 0 || reply.Usage.Output == 0 {
			t.Errorf("got %+v, %v", reply, err)
		}
	})
}

func TestHTTPFailuresAreClassedAndNeverRetriedHere(t *testing.T) {
	with := func(status int, header ...string) fake.Reply {
		reply := fake.Failure(status, "some_error", "oh no")
		reply.Header = http.Header{}
		for pair := range slices.Chunk(header, 2) {
			reply.Header.Set(pair[0], pair[1])
		}
		return reply
	}
	quota := fake.Failure(429, "insufficient_quota", "oh no")
	quota.Header = http.Header{"X-Should-Retry": {"true"}}
	cases := []struct {
		reply fake.Reply
		class string
		wait  time.Duration
	}{
		{with(400), plain, 0}, {with(401), final, 0}, {with(402), final, 0}, {with(403), final, 0},
		{with(408), transient, 0}, {with(409), transient, 0}, {with(500), transient, 0}, {with(529), transient, 0},
		{fake.Reply{Status: 502, Body: "<h1>oh\n\x1bno</h1>" + strings.Repeat("é", 1<<20)}, transient, 0},
		{with(429, "Retry-After", "3"), transient, 3 * time.Second},
		{with(429, "Retry-After", "120"), transient, 2 * time.Minute},
		{with(429, "Retry-After", "3", "Retry-After-Ms", "2500.5"), transient, 2500500 * time.Microsecond},
		{with(429, "Retry-After", "Tue, 05 May 2026 10:00:03 GMT", "Date", "Tue, 05 May 2026 10:00:00 GMT"), transient, 3 * time.Second},
		{with(429, "Retry-After", "NaN"), transient, 0}, {with(429, "Retry-After", "-1"), transient, 0},
		{with(503, "X-Should-Retry", "false"), plain, 0}, {with(400, "X-Should-Retry", "true"), transient, 0},
		{quota, final, 0},
		{fake.Failure(400, "billing_error", "oh no"), final, 0},
		{fake.Failure(400, "invalid_request_error", "oh no: you have reached your API usage limits"), final, 0},
		{fake.Reply{Status: 429, Body: `{"error":{"message":"oh no","details":{"error_code":"enforced_spend_limit_reached"}}}`}, final, 0},
	}
	eachFormat(t, func(t *testing.T, format fake.Format) {
		for _, c := range cases {
			reply, err := ask(t, format, c.reply) // a second request would run off the script
			if got := wantError(t, err, c.class, "oh no"); got.RetryAfter != c.wait || reply != nil || len(got.Message) > 2000 {
				t.Errorf("got %+v and %+v, want a wait of %s", got, reply, c.wait)
			}
		}
	})
}

func TestAThousandStreamsAreOpenAtOnce(t *testing.T) {
	const streams = 1000
	all := make(chan struct{})
	server := fake.Func(t, func(*fake.Request) fake.Reply { return fake.Reply{Text: "here", Hold: all} })
	m := mustNew(t, server.Entry(fake.Chat))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var group sync.WaitGroup
	var started atomic.Int32
	for range streams {
		group.Go(func() {
			_, err := m.Complete(ctx, question(), func(string) {
				if started.Add(1) == streams {
					close(all)
				}
			})
			if err != nil && ctx.Err() == nil {
				t.Error(err)
				cancel()
			}
		})
	}
	group.Wait()
	if started.Load() != streams {
		t.Errorf("only %d streams were open", started.Load())
	}
}
