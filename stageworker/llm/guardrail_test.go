package llm_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
)

// streamed starts to listen, and returns a function that gives the text so far.
func (r *rig) streamed() func() string {
	sub, err := r.Conn().SubscribeSync("stagebell.token.*")
	if err != nil {
		r.t.Fatal(err)
	}
	return func() (text string) {
		_ = r.Conn().Flush()
		for waiting, _, _ := sub.Pending(); waiting > 0; waiting-- {
			var token schemas.Token
			if msg, err := sub.NextMsgWithContext(r.ctx); err != nil || json.Unmarshal(msg.Data, &token) != nil {
				r.t.Fatal(msg, err)
			}
			text += token.Text
		}
		return text
	}
}

const (
	card       = "4111 1111"
	redactCard = `[{ redact: '4111 1111|4111@' }]`
	denyCard   = `[{ deny: '4111 1111' }]`
)

func TestOutputIsGuardedBeforeItIsStreamed(t *testing.T) {
	for name, c := range map[string]struct {
		rules, keys    string
		replies        []fake.Reply
		stream, output string // no output is a guardrail error
	}{
		"no rules": {"[]", "", []fake.Reply{says("card " + card)}, "card " + card, "card " + card},
		"redact":   {redactCard, "", []fake.Reply{says("card " + card)}, "card [redacted]", "card [redacted]"},
		"deny":     {denyCard, "", []fake.Reply{says("card " + card)}, "", ""},
		"check":    {`[{ check: 'size(text) < 5' }]`, "", []fake.Reply{says("far too long")}, "", ""},
		"in order": {`[{ redact: '\d*' }, { deny: '\d' }]`, "", []fake.Reply{says("no 12")}, "no [redacted]", "no [redacted]"},
		"across a pause": {
			redactCard, "", []fake.Reply{{Text: "4111 ", Stop: fake.Pause}, says("1111")}, "[redacted]", "[redacted]",
		},
		"beside a call": {
			denyCard, "", []fake.Reply{{Text: card, Calls: calls("ghost", "{}").Calls}, says("fine")}, "fine", "fine",
		},
		"escaped in JSON": {
			redactCard, "output_schema: { type: array }", []fake.Reply{says(card), says(`["4111\u0040"]`)}, `["[redacted]"]`, `["[redacted]"]`,
		},
		"a second attempt": {denyCard, "retry: { attempts: 2, backoff: 0s }", []fake.Reply{says(card), says("sorry")}, "sorry", "sorry"},
	} {
		t.Run(name, func(t *testing.T) {
			r := script(t, c.replies...).react("guardrails: { output: " + c.rules + " }, " + c.keys)
			stream := r.streamed()
			run := r.run("aide", "go")
			if c.output == "" {
				r.wantError(run, schemas.KindGuardrail, "guardrails.output[0]")
				wantIn(t, schemas.JSON(run.Error), "!"+card)
			} else {
				r.wantOutput(run, c.output)
			}
			if got := stream(); got != c.stream {
				t.Errorf("%q was streamed, want %q", got, c.stream)
			}
		})
	}
}

func TestOutputRulesCoverWritesAndToolCalls(t *testing.T) {
	replies := []fake.Reply{calls("post", `{"body":["`+card+`"]}`), writes("grade", `"pass"`, "remarks", `"Card `+card+`"`)}
	t.Run("redact", func(t *testing.T) {
		r := script(t, replies...)
		var l ledger
		r.serve(grading("", "guardrails: { output: [{ redact: '"+card+"' }, { check: 'size(text) > 6' }] }, tools: ["+r.tool("post", l.run)+"]"))
		r.wantOutput(r.run("grading", "x"), "pass/Card [redacted]")
		if string(l.all()[0].Arguments) != `{"body":["[redacted]"]}` {
			t.Errorf("the tool got %s", l.all()[0].Arguments)
		}
	})
	for i, what := range []string{"tool post", "field remarks"} {
		t.Run("deny "+what, func(t *testing.T) {
			r := script(t, replies[i])
			var l ledger
			run := r.serve(grading("", "guardrails: { output: "+denyCard+" }, tools: ["+r.tool("post", l.run)+"]")).run("grading", "x")
			r.wantError(run, schemas.KindGuardrail, what)
			if len(run.Context) > 0 || l.all() != nil {
				t.Errorf("the context is %v, and the tool had %v", run.Context, l.all())
			}
		})
	}
}

func TestInputRulesCoverAllThatTheModelIsSent(t *testing.T) {
	atTheCut := strings.Repeat("x", 295) + card
	t.Run("redact", func(t *testing.T) {
		r := script(t, calls("readContext", `{"field":"scan"}`, "t", "{}"), writes("grade", `"pass"`, "remarks", `"ok"`))
		r.serve(grading("", "guardrails: { input: "+redactCard+" }, tools: ["+r.tool("t", gives(card))+"]"))
		r.wantOutput(r.wait(r.start(client.Start{Machine: "grading", Input: card, Text: map[string]string{"essay": card, "scan": atTheCut}})), "pass/ok")
		last := r.requests(2)[1]
		wantIn(t, last.Messages[0].Text, "!4111")
		wantResults(t, last.Last(), "x[redacted]", "[redacted]")
	})
	for name, start := range map[string]client.Start{
		"the run's input": {Input: card}, "the objective": {Text: map[string]string{"essay": card}}, "a field": {Text: map[string]string{"scan": card}},
	} {
		for _, rules := range []string{denyCard, `[{ check: '!text.contains("4111")' }]`} {
			t.Run(name+rules, func(t *testing.T) {
				r, start := script(t).serve(grading("", "guardrails: { input: "+rules+" }")), start
				start.Machine = "grading"
				r.wantError(r.wait(r.start(start)), schemas.KindGuardrail, "guardrails.input[0]")
			})
		}
	}
}
