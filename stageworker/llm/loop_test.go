package llm_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/stageworker/llm"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

func gives(text string) func(context.Context, tool.Call) (string, error) {
	return func(context.Context, tool.Call) (string, error) { return text, nil }
}

func TestEachCallGetsOneResultInOrder(t *testing.T) {
	r := script(t, calls("slow", "{}", "quick_one", "{}", "sad", "{}", "wild", "{}", "quits", "{}", "ghost", "{}",
		"typed", `{"n":"x"}`, "typed", "", "typed", `{"n":9007199254740993}`, "typed", "[1]", "slow", `{"a":`), says("done"))
	r.format = fake.Chat
	second := make(chan struct{})
	r.functions = []tool.Tool{tool.Func("typed", "", func(_ context.Context, in struct {
		N int64 `json:"n"`
	}) (int64, error) {
		return in.N, nil
	})}
	r.react("tools: [" + strings.Join([]string{
		r.tool("slow", func(context.Context, tool.Call) (string, error) { <-second; return "first", nil }),
		r.tool("quick.one", func(context.Context, tool.Call) (string, error) { close(second); return "second", nil }),
		r.tool("sad", func(context.Context, tool.Call) (string, error) { return "", errors.New("no stock") }),
		r.tool("wild", func(context.Context, tool.Call) (string, error) { panic("oops") }),
		r.tool("quits", func(context.Context, tool.Call) (string, error) { runtime.Goexit(); return "", nil }),
		"{ name: typed, type: function, function: typed }",
	}, ",") + "]")
	run := r.run("aide", "go")

	r.wantOutput(run, "done")
	wantResults(t, r.requests(2)[1].Last(), "first", "second", "no stock", "oops", "ended its goroutine", `no tool "ghost"`,
		"'/n'", "missing property 'n'", "9007199254740993", "JSON object", "not valid JSON")
	trace := r.events(run.ID, schemas.EventWritten)[0].Trace
	if want := []string{"slow", "quick.one", "sad", "wild", "quits", "typed"}; !slices.Equal(trace.Tools, want) || len(trace.Version) != 12 {
		t.Errorf("the trace is %+v, want the tools %v", trace, want)
	}
	if want := (schemas.Usage{Requests: 2, InputTokens: 20, OutputTokens: 10, Cost: 4}); run.Usage != want {
		t.Errorf("the usage is %+v, want %+v", run.Usage, want)
	}
}

func TestNamesThatLookAlikeStayApart(t *testing.T) {
	r := newRig(t, fake.Func(t, func(request *fake.Request) fake.Reply {
		var pairs []string
		for _, offered := range request.Tools {
			pairs = append(pairs, offered.Name, "{}")
		}
		if len(request.Messages) > 1 {
			return says("done")
		}
		return calls(pairs...)
	}))
	names := []string{"a.b", "a_b", "a b", "поиск", "найти", strings.Repeat("x", 70), strings.Repeat("x", 71)}
	var entries []string
	for _, name := range names {
		entries = append(entries, r.tool(name, gives(name)))
	}
	r.wantOutput(r.react("tools: ["+strings.Join(entries, ",")+"]").run("aide", ""), "done")
	for i, result := range r.requests(2)[1].Last().Results {
		if result.Text != names[i] {
			t.Errorf("the call of %s gave %s", names[i], result.Text)
		}
	}
}

func TestResultsAreCleanedAndCapped(t *testing.T) {
	large := strings.Repeat("0123456789abcdef", 3<<16)
	for name, c := range map[string]struct {
		cap        int
		give, want string
	}{
		"a character at the cut": {8, "abcdef\U0001F600z", "abcdef…\n[cut: the whole result has 11 bytes]"},
		"bytes":                  {99, "a\xffb\xed\xa0\xbd", "a\ufffdb\ufffd"},
		"half a pair in JSON":    {99, `["\ud83d","\uD83D\uDE00\ude00","\\ud83d","\u00e9"]`, `["\ufffd","\uD83D\uDE00\ufffd","\\ud83d","\u00e9"]`},
		"an escape in prose":     {99, `write \ud83d first`, `write \ud83d first`},
		"more than a message":    {4 << 20, large, large},
	} {
		t.Run(name, func(t *testing.T) {
			r := script(t, calls("t", "{}"), fake.Failure(400, "invalid_request_error", "not now"), says("done"))
			runs := 0
			entry := r.tool("t", func(context.Context, tool.Call) (string, error) { runs++; return c.give, nil })
			r.serve(fmt.Sprintf("fsm: { name: m, initialState: a, states: { a: { call: aide, retry: { attempts: 2, backoff: 0s }, "+
				"transitions: [{ toState: z }] }, z: { terminal: true } } }\n%s", aide(fmt.Sprintf("max_tool_bytes: %d, tools: [%s]", c.cap, entry))))
			r.wantOutput(r.run("m", "go"), "done")
			// The second attempt has it from the checkpoint.
			if got := r.requests(3)[2].Last().Results[0].Text; got != c.want || runs != 1 {
				t.Errorf("%d runs gave %q", runs, codec.Cut(got, 200))
			}
		})
	}
}

func TestRequestsAreTriedAgainOnlyIfThatCanHelp(t *testing.T) {
	busy := fake.Failure(529, "overloaded_error", "busy")
	t.Run("every try is charged", func(t *testing.T) {
		r := script(t, busy, fake.Reply{Text: "half of", Stop: fake.Broken}, says("all")).react("")
		run := r.run("aide", "go")
		r.wantOutput(run, "all")
		if run.Usage.Requests != 2 || run.Usage.InputTokens != 20 {
			t.Errorf("the usage is %+v", run.Usage)
		}
	})
	t.Run("not for ever", func(t *testing.T) {
		r := script(t, busy, busy, busy, busy).react("")
		r.wantError(r.run("aide", "go"), schemas.KindFailed, "tried 4 times")
	})
	t.Run("the error says whose model failed", func(t *testing.T) {
		r := script(t, fake.Failure(401, "authentication_error", "revoked")).react("")
		r.wantError(r.run("aide", "go"), schemas.KindFailed, "the model of aide: ")
	})
	t.Run("a quota", func(t *testing.T) {
		r := script(t, fake.Failure(429, "insufficient_quota", "pay up"))
		r.format = fake.Chat
		r.wantError(r.react("retry: { attempts: 3, backoff: 0s }").run("aide", "go"), schemas.KindFailed, "pay up")
	})
	t.Run("a cut reply", func(t *testing.T) {
		r := script(t, fake.Reply{Calls: []model.Call{{Name: "t", Arguments: `{"path":"/da`}}, Stop: fake.Length, Usage: model.Usage{Input: 1, Output: 32000}})
		var l ledger
		run := r.react("tools: ["+r.tool("t", l.run)+"]").run("aide", "go")
		r.wantError(run, schemas.KindFailed, "max_tokens")
		if run.Usage.OutputTokens != 32000 || l.all() != nil {
			t.Errorf("the usage is %+v, and the tool had %v", run.Usage, l.all())
		}
	})
	for name, header := range map[string]func() string{
		"a wait in seconds": func() string { return "1" },
		"a wait as a date":  func() string { return time.Now().Add(3 * time.Second).UTC().Format(http.TimeFormat) },
	} {
		t.Run(name, func(t *testing.T) {
			var first time.Time
			r := newRig(t, fake.Func(t, func(request *fake.Request) fake.Reply {
				if first.IsZero() {
					first = request.Time
				} else if request.Time.Sub(first) >= time.Second {
					return says("now")
				}
				throttled := fake.Failure(429, "rate_limit_error", "slow down")
				throttled.Header = http.Header{"Retry-After": {header()}}
				return throttled
			}))
			r.wantOutput(r.react("").run("aide", "go"), "now")
			r.requests(2)
		})
	}
}

func TestPausedTurnIsOneAnswer(t *testing.T) {
	r := script(t, fake.Reply{Text: "one, ", Stop: fake.Pause}, says("two")).react("")
	r.wantOutput(r.run("aide", "count"), "one, two")
	if last := r.requests(2)[1].Last(); last.Role != model.Assistant {
		t.Errorf("the second request ends with %+v", last)
	}
}

const counted = `output_schema: { type: object, properties: { n: { type: integer } }, required: [n], additionalProperties: false }`

func usesData(name string) string {
	return "fsm: { name: m, initialState: a, states: { a: { call: " + name + ", transitions: [{ toState: z }] }, " +
		"z: { terminal: true, output: '{{ data }}' } } }\n"
}

func TestAnswerIsRepairedWithoutTools(t *testing.T) {
	r := script(t, calls("t", "{}"), says("It is seven."), calls("t", "{}"), says(`{"n":"7"}`), says("```json\n{\"n\": 9007199254740993}\n```"))
	var l ledger
	r.serve(usesData("aide") + aide(counted+", tools: ["+r.tool("t", l.run)+"]"))
	r.wantOutput(r.run("m", "go"), `{"n":9007199254740993}`)
	requests := r.requests(5)
	for i, request := range requests {
		if late := i >= 2; request.NoTools != late || (request.Schema != nil) != late {
			t.Errorf("request %d has NoTools %t and the schema %s", i, request.NoTools, request.Schema)
		}
	}
	wantIn(t, requests[4].Last().Text, "'/n'")
	if len(l.all()) != 1 {
		t.Errorf("the tool ran %d times", len(l.all()))
	}
}

func TestJSONAfterReasoningAndASentenceNeedsNoRepair(t *testing.T) {
	r := script(t, says(`<think>{"n":2}?</think> Here it is: {"n":3}`)).react(counted)
	r.wantOutput(r.run("aide", "go"), `{"n":3}`)
}

func TestArgumentsAreCheckedAgainstTheSchemaAsItWasWritten(t *testing.T) {
	r := script(t, calls("find", "{}", "find", `{"isbn":"1"}`), says("done"))
	var l ledger
	entry := r.tool("find", l.run)
	r.functions[0].Parameters = []byte(`{"properties":{"isbn":{},"shelf":{}},"anyOf":[{"required":["isbn"]},{"required":["shelf"]}]}`)
	r.wantOutput(r.react("tools: ["+entry+"]").run("aide", "go"), "done")
	last := r.requests(2)[1]
	wantIn(t, string(last.Tools[0].Parameters), "isbn", "shelf", "!anyOf")
	wantResults(t, last.Last(), "do not fit", "ok")
}

func TestRepairsAreBounded(t *testing.T) {
	r := script(t, says("{}"), says("{}"), says("{}"), says("{}")).react(counted)
	r.wantError(r.run("aide", "go"), schemas.KindInvalidOutput, "missing property 'n'")
}

func TestBudgetHoldsOverAttempts(t *testing.T) {
	for budget, c := range map[string]struct {
		requests int
		setting  string
	}{"{}": {30, "budget.steps"}, "{ steps: 3 }": {3, "budget.steps"}, "{ tokens: 50 }": {4, "budget.tokens"}, "{ cost: 6 }": {3, "budget.cost"}} {
		t.Run(budget, func(t *testing.T) {
			n := 0
			r := newRig(t, fake.Func(t, func(*fake.Request) fake.Reply {
				n++
				if n == 2 {
					return fake.Reply{Text: "cut", Stop: fake.Unknown}
				}
				return calls("ghost", "{}")
			}))
			run := r.react("retry: { attempts: 5, backoff: 0s }, budget: "+budget).run("aide", "go")
			r.wantError(run, schemas.KindBudget, c.setting)
			r.requests(c.requests)
			if run.Usage.Requests != int64(c.requests) || len(r.events(run.ID, schemas.EventRetrying)) != 1 {
				t.Errorf("the run was told of %+v", run.Usage)
			}
		})
	}
}

func TestMemoryIsKeptByThread(t *testing.T) {
	r := script(t, says("Hello, Ada."), says("Ada."), says("I cannot know.")).react("memory: { type: kv }")
	for _, turn := range [][2]string{{"a", "I am Ada"}, {"a", "Who am I?"}, {"b", "Who am I?"}} {
		r.wait(r.start(client.Start{Machine: "aide", Thread: turn[0], Input: turn[1]}))
	}
	requests := r.requests(3)
	if m := requests[1].Messages; len(m) != 3 || m[0].Text != "I am Ada" || m[1].Text != "Hello, Ada." || len(requests[2].Messages) != 1 {
		t.Errorf("the threads were sent %+v and %+v", m, requests[2].Messages)
	}
}

func TestNewReportsAllThatIsMissing(t *testing.T) {
	t.Parallel()
	_, err := llm.New(schemas.Agent{
		ID: "aide", Type: schemas.AgentReact,
		Model: &schemas.Model{Provider: "openai", Model: "m", BaseURL: "http://127.0.0.1:1", APIKeyEnv: "UNSET_IN_THIS_TEST"},
		Tools: []schemas.Tool{{Name: "a", Type: "function", Function: "nope"}, {Name: "b", Type: "function", Function: "nor"}},
	}, llm.Config{})
	wantIn(t, fmt.Sprint(err), "UNSET_IN_THIS_TEST", `agent aide: tool a: the function "nope"`, `agent aide: tool b: the function "nor"`)
}

type parrot struct{}

func (parrot) Complete(_ context.Context, request *model.Request, _ func(string)) (*model.Reply, error) {
	return &model.Reply{Message: model.Message{Text: request.System + request.Messages[0].Text}}, nil
}

func TestModelOfOnesOwnNeedsNoMesh(t *testing.T) {
	t.Parallel()
	agent, err := llm.New(schemas.Agent{ID: "aide", SystemPrompt: "Polly: "}, llm.Config{Model: parrot{}})
	if err != nil {
		t.Fatal(err)
	}
	result, err := agent.Handle(t.Context(), &stageworker.Call{Summon: schemas.Summon{Input: schemas.Value{Inline: "hello"}}})
	if result.Output != "Polly: hello" || err != nil {
		t.Errorf("got %+v, %v", result, err)
	}
}
