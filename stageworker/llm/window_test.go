package llm_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
	"github.com/stagebell/stagebell/stageworker/llm/model"
	"github.com/stagebell/stagebell/stageworker/llm/tool"
)

const window = 8000 // bytes of a request

var facts = regexp.MustCompile(`fact\d+\b`)

func isSummary(r *fake.Request) bool { return strings.HasPrefix(r.System, "You write summaries") }

func factsIn(r *fake.Request) []string {
	return slices.Compact(slices.Sorted(slices.Values(facts.FindAllString(string(r.Body), -1))))
}

func listFacts(r *fake.Request) fake.Reply { return says("known: " + strings.Join(factsIn(r), " ")) }

// narrow is a model that refuses more than its window, with no word of the sizes.
func narrow(t *testing.T, summary, answer func(*fake.Request) fake.Reply) *rig {
	return newRig(t, fake.Func(t, func(r *fake.Request) fake.Reply {
		switch {
		case len(r.Body) > window:
			return fake.Failure(http.StatusBadRequest, "invalid_request_error", "prompt is too long")
		case isSummary(r):
			return summary(r)
		}
		return answer(r)
	}))
}

func wordy(*fake.Request) fake.Reply { return says(strings.Repeat("wordwordwordwordword ", 50)) }

// taken returns the requests that were within the window, all of which must be valid: those for summaries, and the others.
func (r *rig) taken() (summaries, others []*fake.Request) {
	r.t.Helper()
	for _, request := range r.requests(len(r.server.Requests())) {
		if len(request.Body) > window {
			continue
		}
		if isSummary(request) {
			summaries = append(summaries, request)
		} else {
			others = append(others, request)
		}
	}
	return summaries, others
}

func (r *rig) newest() *fake.Request {
	requests := r.server.Requests()
	return requests[len(requests)-1]
}

// say takes one turn of the thread "t", which must be answered.
func (r *rig) say(input string) *schemas.Run {
	r.t.Helper()
	run := r.wait(r.start(client.Start{Machine: "aide", Thread: "t", Input: input}))
	if run.Error != nil {
		r.t.Fatalf("%.40s: %v", input, run.Error)
	}
	return run
}

func TestAThreadOutlivesItsWindowAndKeepsItsSummary(t *testing.T) {
	r := narrow(t, listFacts, wordy).react("system_prompt: You sell kites., memory: { last: 1000 }")
	const turns = 40
	var paid int64
	var events []schemas.Event
	for i := range turns {
		run := r.say(fmt.Sprint("fact", i))
		paid, events = paid+run.Usage.Requests, append(events, r.events(run.ID, schemas.EventCompacted)...)
		if sent := r.newest(); sent.System != "You sell kites." || sent.Last().Text != fmt.Sprint("fact", i) || len(factsIn(sent)) != i+1 {
			t.Fatalf("turn %d was sent %s", i, sent.Body)
		}
	}
	summaries, _ := r.taken()
	if n := len(summaries); n == 0 || n > turns/3 || len(events) != n || paid != int64(turns+n) {
		t.Fatalf("%d summaries, %d events and %d requests paid for", n, len(events), paid)
	}
	if e := events[0]; e.Agent != "aide" || !strings.Contains(e.Reason, "remembered turns") {
		t.Errorf("the event is %+v", e)
	}
	for _, summary := range summaries {
		wantIn(t, string(summary.Body), "!kites")
	}
}

// research calls the tool "dig" so many times, with signed reasoning.
func research(times int32) func(*fake.Request) fake.Reply {
	var made atomic.Int32
	return func(*fake.Request) fake.Reply {
		if n := made.Add(1); n <= times {
			return calls("dig", fmt.Sprintf(`{"n":%d}`, n))
		}
		return says("done")
	}
}

// dig gives a new fact each time, in a result of some size.
func (r *rig) dig(size func() int) (entry string, dug *atomic.Int32) {
	dug = new(atomic.Int32)
	return "tools: [" + r.tool("dig", func(context.Context, tool.Call) (string, error) {
		return fmt.Sprint("fact", dug.Add(1), " ", strings.Repeat("é", size()/2)), nil
	}) + "]", dug
}

func TestLongWorkGivesWayToASummary(t *testing.T) {
	for seed, format := range []fake.Format{fake.Chat, fake.Messages} {
		t.Run(string(format), func(t *testing.T) {
			const times = 40
			r, dice := narrow(t, listFacts, research(times)), rand.New(rand.NewPCG(uint64(seed), 0))
			r.format = format
			tools, dug := r.dig(func() int { return []int{10, 500, 1500, 3000, 50_000}[dice.IntN(5)] })
			r.wantOutput(r.react(tools+", system_prompt: You dig., budget: { steps: 200 }").run("aide", "Find the hoard."), "done")
			_, requests := r.taken()
			for i, sent := range requests {
				if sent.System != "You dig." || !strings.HasPrefix(sent.Messages[0].Text, "Find the hoard.") || len(factsIn(sent)) != i {
					t.Fatalf("request %d is %s", i, sent.Body)
				}
				if i == 0 {
					continue
				}
				result := sent.Last().Results[0].Text
				if cut := strings.Contains(result, "[cut"); !strings.HasPrefix(result, fmt.Sprint("fact", i, " ")) || cut && !strings.Contains(result, "has 5000") {
					t.Fatalf("request %d ends with %.40s…%s", i, result, result[max(len(result)-80, 0):])
				}
			}
			if dug.Load() != times {
				t.Errorf("the tool ran %d times", dug.Load())
			}
		})
	}
}

func TestAResultThatIsTooLargeAloneIsCutWithNoSummary(t *testing.T) {
	r := narrow(t, listFacts, research(1))
	tools, _ := r.dig(func() int { return 100_000 })
	run := r.react(tools).run("aide", "Dig.")
	r.wantOutput(run, "done")
	wantResults(t, r.newest().Last(), "[cut to fit the window: the whole result has 100006 bytes]")
	if kept := len(r.newest().Last().Results[0].Text); run.Usage.Requests != 2 || kept < window/3 {
		t.Errorf("%d bytes were kept, in %d requests", kept, run.Usage.Requests)
	}
}

func TestMaxInputTokensHoldsWithNoRefusal(t *testing.T) {
	const limit = 3000
	dig := research(30)
	r := newRig(t, fake.Func(t, func(r *fake.Request) (reply fake.Reply) {
		if reply = listFacts(r); !isSummary(r) {
			reply = dig(r)
		}
		reply.Usage = model.Usage{Input: int64(len(r.Body)) / 2, Output: 1} // far denser than is assumed at first
		if reply.Usage.Input > limit {
			t.Errorf("a request has %d tokens", reply.Usage.Input)
		}
		return reply
	}))
	tools, _ := r.dig(func() int { return 800 })
	spec := r.server.Entry(fake.Chat)
	spec.MaxInputTokens = limit
	r.serve(strings.Replace(aide(tools+", budget: { steps: 99 }"), "MODEL", schemas.JSON(spec), 1))
	r.wantOutput(r.run("aide", "Dig."), "done")
	if known := factsIn(r.newest()); len(known) != 30 {
		t.Errorf("it ends with %v", known)
	}
	before := len(r.server.Requests())
	r.wantError(r.run("aide", strings.Repeat("x", 5*limit)), schemas.KindFailed, "max_input_tokens is 3000")
	r.requests(before)
}

func TestATaskThatIsTooLargeAloneFailsAndCostsTheThreadNothing(t *testing.T) {
	r := narrow(t, listFacts, wordy).react("memory: {}")
	r.say("fact1 and its detail")
	r.say("fact2")
	r.wantError(r.wait(r.start(client.Start{Machine: "aide", Thread: "t", Input: strings.Repeat("x", window)})), schemas.KindFailed, "must stay whole")
	r.say("fact3")
	wantIn(t, string(r.newest().Body), "fact1 and its detail", "!summary")
}

func TestAThreadGoesOnWhenThereCanBeNoSummary(t *testing.T) {
	for name, c := range map[string]struct {
		keys    string
		summary fake.Reply
	}{
		"blank":        {"", says(" ")},
		"cut short":    {"", fake.Reply{Text: "It", Stop: fake.Length}},
		"refused":      {"", fake.Reply{Stop: fake.Refusal}},
		"denied":       {"guardrails: { output: [{ deny: forbidden }] }", says("forbidden")},
		"denied input": {"guardrails: { input: [{ deny: forbidden }] }", says("forbidden")},
		"no step left": {"budget: { steps: 1 }", says("forbidden")},
		"far too long": {"", says("fact0 " + strings.Repeat("x", 10*window))},
	} {
		t.Run(name, func(t *testing.T) {
			r := narrow(t, func(*fake.Request) fake.Reply { return c.summary }, wordy).react("memory: {}, " + c.keys)
			for i := range 10 {
				r.say(fmt.Sprint("fact", i))
			}
			wantIn(t, r.newest().Messages[0].Text, "summary", "fact0", "!forbidden")
		})
	}
}

func TestASummaryIsRedactedAndOutlastsATurnThatItHasUsedUp(t *testing.T) {
	r := narrow(t, func(*fake.Request) fake.Reply {
		return fake.Reply{Text: "<think>hm</think>Ring 555-1234, or 555-9999.", Usage: model.Usage{Input: 85, Output: 5}}
	}, wordy).react(`memory: {}, budget: { tokens: 100 }, guardrails: { input: [{ redact: "555-1234" }], output: [{ redact: "555-9999" }] }`)
	failures := 0
	for i := range 10 {
		if run := r.wait(r.start(client.Start{Machine: "aide", Thread: "t", Input: fmt.Sprint("fact", i)})); run.Error != nil {
			r.wantError(run, schemas.KindBudget, "105 tokens")
			failures++
		}
	}
	if failures != 1 {
		t.Errorf("%d turns failed", failures)
	}
	wantIn(t, string(r.newest().Body), "Ring [redacted], or [redacted].", "!think>", "!(empty)")
}

func TestANewAttemptGoesOnFromTheSummary(t *testing.T) {
	dig, stumbled := research(8), new(atomic.Bool)
	r := narrow(t, listFacts, func(r *fake.Request) fake.Reply {
		if strings.Contains(r.Messages[0].Text, "known:") && len(r.Messages) > 5 && stumbled.CompareAndSwap(false, true) {
			return fake.Reply{Text: "Hm", Stop: fake.Unknown}
		}
		return dig(r)
	})
	tools, dug := r.dig(func() int { return 1500 })
	run := r.react(tools+", retry: { attempts: 2, backoff: 1ms }").run("aide", "Dig.")
	r.wantOutput(run, "done")
	_, requests := r.taken()
	repeats := 0
	for i := range requests[1:] {
		if string(requests[i].Body) == string(requests[i+1].Body) {
			repeats++
		}
	}
	if repeats != 1 || dug.Load() != 8 || len(r.events(run.ID, schemas.EventRetrying)) != 1 {
		t.Errorf("%d requests were repeated as they were, and the tool ran %d times", repeats, dug.Load())
	}
}

func TestANewAttemptHasTheTurnsThatACheckpointOnlyCounts(t *testing.T) {
	stumbled := new(atomic.Bool)
	r := newRig(t, fake.Func(t, func(r *fake.Request) fake.Reply {
		switch {
		case r.Last().Text == "dig":
			return calls("dig", "{}")
		case r.Last().Results != nil && stumbled.CompareAndSwap(false, true):
			return fake.Reply{Text: "Hm", Stop: fake.Unknown}
		}
		return says("ok")
	}))
	tools, _ := r.dig(func() int { return 0 })
	r.react(tools + ", memory: { last: 100 }, retry: { attempts: 2, backoff: 1ms }")
	for i := range 25 {
		r.say(fmt.Sprint("turn ", i))
	}
	r.say("dig")
	if requests := r.requests(28); string(requests[26].Body) != string(requests[27].Body) || len(requests[27].Messages) != 53 {
		t.Errorf("the first attempt sent %s\nand the second %s", requests[26].Body, requests[27].Body)
	}
}

func TestAPlansCurrentStepStaysWhole(t *testing.T) {
	dig, step := research(12), "Carry out this step and no other, then say what came of it: Dig by the oak."
	r := narrow(t, listFacts, func(r *fake.Request) fake.Reply {
		if len(r.Messages) == 1 && strings.Contains(r.Last().Text, "First plan it") && !strings.Contains(r.Last().Text, "oak") {
			return says(`{"steps": ["Dig by the oak."]}`)
		}
		return dig(r)
	})
	tools, _ := r.dig(func() int { return 1500 })
	r.wantOutput(r.serve(strings.Replace(aide(tools), "react", "plan-execute", 1)).run("aide", "Find the hoard."), "done")
	summaries, requests := r.taken()
	for _, sent := range requests[1 : len(requests)-1] {
		wantIn(t, string(sent.Body), "Find the hoard.", step)
	}
	if len(summaries) == 0 {
		t.Error("there was no summary")
	}
}

func TestMemoryOfTools(t *testing.T) {
	r := newRig(t, fake.Func(t, func(r *fake.Request) fake.Reply {
		if r.Last().Text == "dig" {
			return fake.Reply{Calls: []model.Call{{Name: "dig", Arguments: `{"pin":"1234"}`}, {Name: "dig", Arguments: "{}"}}}
		}
		return says("ok")
	}))
	tools, _ := r.dig(func() int { return 200_000 })
	r.react(tools + `, memory: { tools: true }, guardrails: { output: [{ redact: "1234" }] }`)
	r.say("dig")
	r.say("And?")
	sent := r.requests(3)[2].Messages
	if len(sent) != 5 || len(sent[1].Calls) != 2 || sent[1].Calls[0].Arguments != `{"pin":"[redacted]"}` || sent[3].Text != "ok" {
		t.Fatalf("it was sent %.2000s", schemas.JSON(sent))
	}
	wantResults(t, sent[2], "fact", "[cut")
	for _, keys := range []string{tools + ", memory: {}", "memory: { tools: true }"} { // an agent with no tools cannot be sent any
		r.react(keys).say("And?")
		wantIn(t, string(r.newest().Body), `"dig"`, "!fact")
	}
}

func TestAForkIsSentWhatItsOriginalWasAcrossSummaries(t *testing.T) {
	for name, thread := range map[string]string{"own": "", "named": "t"} {
		t.Run(name, func(t *testing.T) {
			r := narrow(t, listFacts, wordy).serve(aide("memory: {}") + `---
fsm:
  name: chat
  initialState: think
  states:
    think: { call: aide, input: "fact{{ visits.think }}", transitions: [{ toState: mark, guards: ["visits.think == 9"] }, { toState: done, guards: ["visits.think == 20"] }, { toState: think }] }
    mark: { call: aide, input: the mark, transitions: [{ toState: think }] }
    done: { terminal: true }`)
			r.wait(r.start(client.Start{Machine: "chat", ID: "live", Thread: thread}))
			fork, err := r.Client().Fork(r.ctx, client.Fork{Run: "live", At: "mark"})
			if err != nil {
				t.Fatal(err)
			}
			r.wait(fork)
			_, requests := r.taken()
			marks := slices.DeleteFunc(requests, func(r *fake.Request) bool { return r.Last().Text != "the mark" })
			if len(marks) != 2 || string(marks[0].Body) != string(marks[1].Body) || !strings.Contains(marks[1].Messages[0].Text, "known: fact1") {
				t.Errorf("the original sent %s\nand the fork %s", marks[0].Body, marks[len(marks)-1].Body)
			}
		})
	}
}
