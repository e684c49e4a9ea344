package llm_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
)

// grading requires a grade, and perhaps remarks, of the agent "aide".
func grading(policy, keys string) string {
	return `
fsm:
  name: grading
  initialState: grade
  policy: { ` + policy + ` }
  context:
    essay:   { type: string, input: true }
    scan:    { type: blob, input: true }
    pin:     { type: string, input: true, private: true }
    grade:   { type: enum, values: [pass, fail] }
    remarks: { type: string, description: For the pupil. }
  states:
    grade:
      description: "Grade this: {{ context.essay }}"
      requires:
        - { name: grade, from: { agent: aide } }
        - { name: remarks, from: { agent: aide }, required: false, label: Why? }
      transitions: [{ toState: done }]
    done: { terminal: true, output: "{{ context.grade }}/{{ context.remarks }}" }
` + aide(keys)
}

// writes makes a reply of pairs of a field and its JSON.
func writes(pairs ...string) fake.Reply {
	var named []string
	for i := 0; i < len(pairs); i += 2 {
		named = append(named, "updateContext", fmt.Sprintf(`{"field":%q,"value":%s}`, pairs[i], pairs[i+1]))
	}
	return calls(named...)
}

func TestTurnEndsAsSoonAsItCan(t *testing.T) {
	for name, c := range map[string]struct {
		replies []fake.Reply
		policy  string
		want    string
	}{
		"all at once":         {[]fake.Reply{writes("grade", `"Pass"`, "remarks", `"Neat."`)}, "", "pass/Neat."},
		"the notes come late": {[]fake.Reply{writes("grade", `"fail"`), writes("remarks", `"Short."`)}, "", "fail/Short."},
		"no notes":            {[]fake.Reply{writes("grade", `"pass"`), says("Done.")}, "", "pass/"},
		"blank notes":         {[]fake.Reply{writes("grade", `"pass"`, "remarks", `""`)}, "", "pass/"},
		"the last exchange":   {[]fake.Reply{writes("grade", `"pass"`)}, "maxExchangesPerStage: 1", "pass/"},
	} {
		t.Run(name, func(t *testing.T) {
			r := script(t, c.replies...).serve(grading(c.policy, ""))
			run := r.run("grading", "")
			r.wantOutput(run, c.want)
			r.requests(len(c.replies))
			if len(r.events(run.ID, schemas.EventWritten)) != 1 {
				t.Error("it took more than one write")
			}
		})
	}
}

func TestTurnSeesTheRun(t *testing.T) {
	essay := "{{ context.pin }} " + strings.Repeat("é", 400)
	r := script(t, calls("readContext", `{"field":"essay"}`, "readContext", `{"field":"pin"}`, "readContext", `{"field":"scan"}`),
		writes("grade", `"pass"`, "remarks", `"ok"`)).serve(grading("", ""))
	r.wantOutput(r.wait(r.start(client.Start{
		Machine: "grading", Input: "Class 4b", Text: map[string]string{"essay": essay, "pin": "4711", "scan": strings.Repeat("界", 400_000)},
	})), "pass/ok")
	requests := r.requests(2)
	wantIn(t, requests[0].Last().Text, "OBJECTIVE\nGrade this: "+essay+"\n", "Class 4b", "!4711",
		"CONTEXT\nessay: "+string([]rune(essay)[:300])+"…", "scan: "+strings.Repeat("界", 300)+"…", "one of: pass, fail; required", "For the pupil. Why?")
	wantResults(t, requests[1].Last(), essay, "has no value", strings.Repeat("界", 400_000))
}

func TestTurnThatStopsShortIsToldWhy(t *testing.T) {
	r := script(t, says("It passes."), writes("grade", `"pass"`, "remarks", `"ok"`)).serve(grading("", ""))
	r.wantOutput(r.run("grading", "x"), "pass/ok")
	wantIn(t, r.requests(2)[1].Last().Text, "still absent", "grade")
}

func TestExchangesRunOut(t *testing.T) {
	r := script(t, says("Hm."), writes("remarks", `"Hard to say."`), writes("grade", `"maybe"`)).serve(grading("maxExchangesPerAgentPerStage: 3", ""))
	run := r.run("grading", "x")
	r.wantError(run, schemas.KindExchangeLimit, "aide has used up the 3 exchanges")
	if run.Context["remarks"] != "Hard to say." {
		t.Errorf("the context is %v", run.Context)
	}
}

func TestMistakenWritesAreToolErrors(t *testing.T) {
	r := script(t,
		writes("other", "1", "count", "1.5", "tags", "[null]", "tags", `"b"`, "tags", `["c"]`, "tags", `["d"]`,
			"count", `"9007199254740993"`, "extra", `"{\"a\":1}"`, "seen", `{"x":1}`, "seen", `{"y":2}`),
		says("filed"),
	).serve(`
fsm:
  name: filing
  initialState: file
  context:
    other: { type: int }
    count: { type: int }
    extra: { type: json }
    seen:  { type: map }
    tags:  { type: list, default: [a], schema: { items: { type: string }, maxItems: 3 } }
  states:
    file: { call: aide, description: Sort the post., writes: [count, extra, seen, tags], transitions: [{ toState: done }] }
    done: { terminal: true }
` + aide(""))
	run := r.run("filing", "a letter")
	r.wantOutput(run, "filed")
	requests := r.requests(2)
	wantIn(t, requests[0].Last().Text, "INPUT\na letter", "OBJECTIVE\nSort the post.", `tags: ["a"]`)
	wantResults(t, requests[1].Last(), "may not write", "whole number", "'/1'", "Staged", "Staged", "maxItems", "Staged", "Staged", "Staged", "Staged")
	if got, want := schemas.JSON(run.Context), `{"count":9007199254740993,"extra":{"a":1},"seen":{"x":1,"y":2},"tags":["a","b","c"]}`; got != want {
		t.Errorf("the context is %s, want %s", got, want)
	}
}
