package llm_test

import (
	"testing"

	"github.com/stagebell/stagebell/schemas"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
)

// blanks are four ways to say nothing, which is one more than is put up with in a row.
var blanks = []fake.Reply{says(""), says(" \u200b\n"), {Thinking: "hm"}, says("<think>hm</think>")}

func TestAfterABlankAnswerTheModelGoesOnWithItsTools(t *testing.T) {
	replies := []fake.Reply{calls("t", "{}"), blanks[0], blanks[1], blanks[2], calls("t", "{}"), blanks[3], says(`{"n":7}`)}
	eachAPI(t, replies, func(t *testing.T, r *rig, entry func(string) string) {
		var l ledger
		r.wantOutput(r.serve(entry(counted+", tools: ["+r.tool("t", l.run)+"]")).run("aide", "go"), `{"n":7}`)
		wantIn(t, r.requests(7)[2].Last().Text, "was empty")
		if len(l.all()) != 2 {
			t.Errorf("the tool ran %d times", len(l.all()))
		}
	})
}

func TestAModelThatStaysBlankFails(t *testing.T) {
	for name, c := range map[string]struct {
		yaml, machine string
		first         []fake.Reply
	}{
		"in a call":     {aide(""), "aide", nil},
		"with a schema": {aide(counted), "aide", nil},
		"in a turn":     {grading("", ""), "grading", nil},
		"in a step":     {"agents: [{ id: p, type: plan-execute, model: MODEL }]", "p", []fake.Reply{says(`{"steps":["Look."]}`)}},
		"as a leader":   {"agents: [{ id: s, type: supervisor, model: MODEL, sub_agents: [other] }]", "s", nil},
	} {
		t.Run(name, func(t *testing.T) {
			r := script(t, append(c.first, blanks...)...).serve(c.yaml)
			r.wantError(r.run(c.machine, "go"), schemas.KindInvalidOutput, "a blank answer 4 times")
		})
	}
}

func TestInATurnTheFieldsAreTheAnswer(t *testing.T) {
	r := script(t, writes("grade", `"pass"`), says("")).serve(grading("", ""))
	r.wantOutput(r.run("grading", "go"), "pass/")
}
