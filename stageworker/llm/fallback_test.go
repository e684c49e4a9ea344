package llm_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

var (
	overloaded = fake.Failure(http.StatusServiceUnavailable, "overloaded_error", "Overloaded")
	spent      = fake.Failure(http.StatusTooManyRequests, "insufficient_quota", "You have used up your quota.")
)

// entryOf has a name of its own, since the process remembers what is down, and ports are used again.
func entryOf(server *fake.Server, format fake.Format) schemas.Model {
	entry := schemas.Model{Provider: "openai", Model: "m-" + rand.Text(), BaseURL: server.URL + "/v1", API: "chat"}
	switch format {
	case fake.Responses:
		entry.API = "responses"
	case fake.Messages:
		entry.Provider, entry.API = "anthropic", ""
	default:
	}
	return entry
}

// withSpares serves "aide" with a model and its fallbacks.
func (r *rig) withSpares(keys string, first schemas.Model, spares ...schemas.Model) {
	r.t.Helper()
	first.Fallback = spares
	r.serve(strings.Replace(aide(keys), "MODEL", schemas.JSON(first), 1))
}

// spare gives a rig a second server, which speaks Chat Completions.
func (r *rig) spare(keys string, replies ...fake.Reply) *rig {
	r.t.Helper()
	spare := *r
	spare.server = fake.New(r.t, replies...)
	r.withSpares(keys, entryOf(r.server, fake.Messages), entryOf(spare.server, fake.Chat))
	return &spare
}

func TestAFallbackGoesOnBetweenAnyTwoAPIsAndBack(t *testing.T) {
	for _, from := range fake.Formats {
		for _, to := range fake.Formats {
			t.Run(fmt.Sprint(from, " to ", to), func(t *testing.T) {
				r := script(t, calls("pay", `{"n":1}`, "pay", `{"n":2}`), overloaded, overloaded, overloaded, overloaded, calls("pay", `{"n":5}`), says("done"))
				spare := *r
				third, fourth := calls("pay", `{"n":3}`), calls("pay", `{"n":4}`)
				third.Calls[0].ID, fourth.Calls[0].ID = "toolu_3", "toolu_4"
				spare.server = fake.New(t, third, fourth, spent)
				var pay ledger
				first, second := entryOf(r.server, from), entryOf(spare.server, to)
				first.Price, second.Price = &schemas.Price{Input: 1e5}, &schemas.Price{Input: 1e7}
				r.withSpares("tools: ["+r.tool("pay", pay.run)+"]", first, second)

				// Once the fallback's quota is spent, the model that was skipped is tried after all.
				run := r.run("aide", "Pay them.")
				r.wantOutput(run, "done")
				wantResults(t, spare.requests(3)[0].Last(), "ok", "ok")
				if last := r.requests(7)[6]; len(last.Messages) != 9 {
					t.Errorf("the first model came back to %+v", last.Messages)
				}
				if trace := r.events(run.ID, schemas.EventWritten)[0].Trace; !slices.Equal(trace.Fallbacks, []string{second.Model}) {
					t.Errorf("the history has %+v", trace)
				}
				if len(pay.all()) != 5 || run.Usage.Requests != 5 || run.Usage.Cost != 203 {
					t.Errorf("the tool ran %d times, and the usage is %+v", len(pay.all()), run.Usage)
				}
			})
		}
	}
}

func TestWhatAFallbackFollows(t *testing.T) {
	later := fake.Failure(http.StatusTooManyRequests, "rate_limit_error", "Slow down.")
	later.Header = http.Header{"Retry-After": {"300"}}
	for name, c := range map[string]struct {
		first []fake.Reply
		fails string
	}{
		"a spent quota, at once":  {first: []fake.Reply{spent}},
		"a long wait, at once":    {first: []fake.Reply{later}},
		"broken streams":          {first: slices.Repeat([]fake.Reply{{Text: "You get", Stop: fake.Broken}}, 4)},
		"no refusal":              {[]fake.Reply{{Stop: fake.Refusal}}, "refused"},
		"no fault of the request": {[]fake.Reply{fake.Failure(400, "invalid_request_error", "top_k is unknown")}, "top_k"},
		"no bad key":              {[]fake.Reply{fake.Failure(401, "authentication_error", "bad key")}, "bad key"},
	} {
		t.Run(name, func(t *testing.T) {
			r := script(t, c.first...)
			spare := r.spare("", says("done"))
			if run := r.run("aide", "go"); c.fails == "" {
				r.wantOutput(run, "done")
			} else {
				r.wantError(run, schemas.KindFailed, c.fails)
				spare.requests(0)
			}
			r.requests(len(c.first))
		})
	}
}

func TestWhenAllModelsFailEachCauseIsNamed(t *testing.T) {
	r := script(t, spent, says("done"))
	last := fake.New(t, slices.Repeat([]fake.Reply{overloaded}, 4)...)
	unfit := fake.Func(t, func(*fake.Request) fake.Reply { return fake.Failure(404, "model_not_found", "It is retired.") })
	r.withSpares("retry: { attempts: 2, backoff: 0s }", entryOf(r.server, fake.Chat), entryOf(unfit, fake.Chat), entryOf(last, fake.Chat))
	run := r.run("aide", "go")
	r.wantOutput(run, "done")
	wantIn(t, r.events(run.ID, schemas.EventRetrying)[0].Error.Message, "the model of aide", "quota", "the fallback m-", "retired", "Overloaded")
}

func TestAModelThatIsDownIsSkippedForAWhile(t *testing.T) {
	var back atomic.Bool
	r := newRig(t, fake.Func(t, func(*fake.Request) fake.Reply {
		if back.Load() {
			return says("first")
		}
		return overloaded
	}))
	spare := fake.Func(t, func(*fake.Request) fake.Reply { return says("spare") })
	r.withSpares("", entryOf(r.server, fake.Chat), entryOf(spare, fake.Chat))
	ask := func(want string, requests int) {
		t.Helper()
		r.wantOutput(r.run("aide", "go"), want)
		r.requests(requests)
	}
	ask("spare", 4)
	ask("spare", 4)
	r.agents[0].Pass(time.Minute)
	ask("spare", 5)
	ask("spare", 5)
	back.Store(true)
	r.agents[0].Pass(time.Minute)
	ask("first", 6)
	ask("first", 7)
}

func TestAFallbacksWordsTakeThePlaceOfTheFailedModels(t *testing.T) {
	r := script(t, slices.Repeat([]fake.Reply{{Text: "You get 50", Stop: fake.Broken}}, 4)...)
	r.spare("", says("You get 120"))
	updates, err := r.Client().FollowTokens(r.ctx, "asked")
	if err != nil {
		t.Fatal(err)
	}
	r.start(client.Start{Machine: "aide", ID: "asked", Input: "How much?"})
	var text string
	for u, err := range updates {
		switch {
		case err != nil:
			t.Fatal(err)
		case u.Token != nil && u.Token.Reset != nil:
			text = *u.Token.Reset
		case u.Token != nil:
			text += u.Token.Text
		}
	}
	if text != "You get 120" {
		t.Errorf("the stream has %q", text)
	}
}

func TestBudgetsAndGuardrailsHoldForAFallback(t *testing.T) {
	t.Run("budget", func(t *testing.T) {
		r := script(t, calls("ghost", "{}"), spent)
		r.spare("budget: { tokens: 25 }", says("done"))
		r.wantError(r.run("aide", "go"), schemas.KindBudget, "30 tokens")
	})
	t.Run("guardrails", func(t *testing.T) {
		r := script(t, spent)
		spare := r.spare(`guardrails: { input: [{ redact: '\d{4}' }], output: [{ deny: secret }] }`, says("a secret"))
		r.wantError(r.run("aide", "My PIN is 4711."), schemas.KindGuardrail, "guardrails.output[0]")
		wantIn(t, spare.requests(1)[0].Last().Text, "My PIN", "!4711")
	})
}

func TestAnotherModelsCallsAreMadeFitToBeSent(t *testing.T) {
	numbered := fake.Reply{Calls: []model.Call{{ID: "functions.pay:0", Name: "pay", Arguments: `{"n":1}`}}}
	t.Run("ids that only their server takes", func(t *testing.T) {
		r := script(t, says("done"))
		var pay ledger
		first := fake.New(t, numbered, numbered, spent)
		r.withSpares("tools: ["+r.tool("pay", pay.run)+"]", entryOf(first, fake.Chat), entryOf(r.server, fake.Messages))
		r.wantOutput(r.run("aide", "go"), "done")
		wantResults(t, r.requests(1)[0].Last(), "ok")
	})
	t.Run("a server that wants every call signed", func(t *testing.T) {
		r := script(t, fake.Failure(400, "", "Function call is missing a thought_signature in functionCall parts."), says("done"))
		var pay ledger
		first := fake.New(t, calls("pay", `{"n":1}`), spent)
		r.withSpares("tools: ["+r.tool("pay", pay.run)+"]", entryOf(first, fake.Messages), entryOf(r.server, fake.Chat))
		r.wantOutput(r.run("aide", "go"), "done")
		wantIn(t, string(r.requests(2)[1].Body), "!tool_calls", `called the tool pay with {\"n\":1}`, `\nok`)
	})
}
