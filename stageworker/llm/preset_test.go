package llm_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	fake "github.com/stagebell/stagebell/stageworker/llm/internal/fakeprovider"
)

func hands(pairs ...string) fake.Reply {
	var named []string
	for pair := range slices.Chunk(pairs, 2) {
		named = append(named, "delegate", fmt.Sprintf(`{"agent":%q,"task":%q}`, pair[0], pair[1]))
	}
	return calls(named...)
}

// boss serves a supervisor of "shout", which fails on "no", and of a pipeline of it.
func (r *rig) boss(before, keys string) *rig {
	r.Handle("shout", stageworker.Text(func(_ context.Context, text string) (string, error) {
		if text == "no" {
			return "", errors.New("hoarse")
		}
		return strings.ToUpper(text), nil
	}))
	return r.serve(before + `
agents:
  - { id: boss, type: supervisor, model: MODEL, ` + keys + ` sub_agents: [
      shout,
      { id: relay, type: sequential, description: Passes it on., sub_agents: [shout] },
      { id: clerk, type: react, model: MODEL, memory: { type: kv } } ] }`)
}

func (r *rig) wantPath(run *schemas.Run, want string) {
	r.t.Helper()
	if got := strings.Join(run.Path, " "); got != want {
		r.t.Errorf("the path is %s, want %s", got, want)
	}
}

func TestSupervisorDelegates(t *testing.T) {
	mixed := hands("shout", "b", "relay", "no", "nobody", "x", "relay", "c")
	mixed.Calls = slices.Insert(mixed.Calls, 1, calls("note", "{}").Calls...)
	r := script(t, hands("shout", "no"), hands("relay", "a"), mixed, says("all done"))
	var l ledger
	run := r.boss("", "tools: ["+r.tool("note", l.run)+"],").run("boss", "a job")

	r.wantOutput(run, "all done")
	r.wantPath(run, "decide shout decide relay decide together decide done")
	requests := r.requests(4)
	wantIn(t, requests[0].Tools[1].Description, "- relay: Passes it on.")
	wantResults(t, requests[1].Last(), "failed: hoarse")
	wantResults(t, requests[2].Last(), "A")
	wantResults(t, requests[3].Last(), "B", "ok", "hoarse", "must be one of", "C")
	if len(run.Context) > 0 || len(l.all()) != 1 || run.Usage.Requests != 4 {
		t.Errorf("the tool had %v, and the run is %s", l.all(), schemas.JSON(run))
	}
}

func TestSubAgentsMemoryIsTheThreads(t *testing.T) {
	unsigned := fake.Reply{Calls: hands("clerk", "one", "clerk", "two").Calls} // the server would want a signature in the memory too
	r := script(t, unsigned, says("1"), says("2"), says("done"), says("again")).boss("", "memory: { type: kv },")
	run := r.wait(r.start(client.Start{Machine: "boss", Input: "a job", Thread: "desk"}))
	r.wantPath(run, "decide clerk decide clerk decide done")
	r.wait(r.start(client.Start{Machine: "boss", Input: "another", Thread: "desk"}))
	requests := r.requests(5)
	wantResults(t, requests[3].Last(), "1", "2")
	if clerk, boss := requests[2].Messages, requests[4].Messages; len(clerk) != 3 || len(boss) != 3 || boss[1].Text != "done" {
		t.Errorf("the clerk was sent %+v, and the boss %+v", clerk, boss)
	}
}

func TestSupervisorsSettingsCoverTheWhole(t *testing.T) {
	t.Run("steps", func(t *testing.T) {
		r := script(t, hands("shout", "a"), hands("shout", "b")).boss("", "budget: { steps: 2 },")
		r.wantError(r.run("boss", "x"), schemas.KindBudget, "agent boss is not done after the 2 model requests")
	})
	t.Run("tokens", func(t *testing.T) {
		r := script(t, hands("clerk", "a"), says("b")).boss("", "budget: { tokens: 20 },")
		r.wantError(r.run("boss", "x"), schemas.KindBudget, "budget.tokens")
	})
	t.Run("output_schema", func(t *testing.T) {
		r := script(t, hands("shout", "a"), says(`{"n":3}`)).boss(usesData("boss"), counted+",")
		r.wantOutput(r.run("m", "x"), `{"n":3}`)
	})
	t.Run("blank values", func(t *testing.T) {
		const answer = `{"more":{},"note":"","owner":null,"risks":[]}`
		r := script(t, says(answer)).boss(usesData("boss"), "output_schema: { properties: { note: {}, owner: {}, risks: {} } },")
		r.wantOutput(r.run("m", "x"), answer)
	})
	t.Run("guardrails", func(t *testing.T) {
		r := script(t, hands("shout", "card "+card), says(card)).boss("", "guardrails: { output: "+redactCard+", input: [{ redact: CARD }] },")
		r.wantOutput(r.run("boss", "x"), "[redacted]")
		wantResults(t, r.requests(2)[1].Last(), "[redacted] [REDACTED]")
	})
	t.Run("a requires state", func(t *testing.T) {
		r := script(t, hands("shout", "a"), says("42")).boss(`fsm: { name: m, initialState: a, context: { n: { type: int } }, states: {
  a: { description: Count., requires: [{ name: n, from: { agent: boss } }], transitions: [{ toState: z }] },
  z: { terminal: true, output: "{{ context.n + 1 }}" } } }`, "")
		r.wantOutput(r.run("m", "x"), "43")
	})
}

func TestPlanIsCarriedOutStepByStep(t *testing.T) {
	r := script(t, says("I would dig."), says(`{"steps":["dig","sow","reap"]}`), calls("spade", "{}"), says("dug"),
		calls("replan", `{"steps":["water"]}`), calls("can", "{}"), says("watered"), says(`{"n":2}`))
	var spade, can ledger
	began := make(chan struct{})
	yaml := "agents: [{ id: farmer, type: plan-execute, model: MODEL, " + counted + ", tools: [" + r.tool("spade", spade.run) + ", " + r.tool("can", stalls(&can, began)) + "] }]"
	id := r.serve(yaml).start(client.Start{Machine: "farmer", Input: "Grow beans"})
	<-began
	run := r.serve(yaml).wait(id)

	r.wantOutput(run, `{"n":2}`)
	r.wantPath(run, "plan execute execute replan execute answer done")
	requests := r.requests(8)
	for i, part := range map[int]string{0: "Grow beans", 2: ": dig", 4: ": sow", 5: ": water", 7: "whole answer"} {
		wantIn(t, requests[i].Last().Text, part)
	}
	plans := r.events(id, "planned")
	if len(spade.all()) != 1 || len(plans) != 2 || string(plans[1].Data) != `{"steps":["water"]}` || schemas.JSON(run.Context) != `{"n":2}` {
		t.Errorf("the spade had %v, the plans were %+v, and the context is %v", spade.all(), plans, run.Context)
	}
}

func TestPlanMayBeEmptyButNotEndless(t *testing.T) {
	const yaml = "agents: [{ id: farmer, type: plan-execute, model: MODEL, budget: { steps: 3 } }]"
	t.Run("empty", func(t *testing.T) {
		r := script(t, says(`{"steps":[]}`), says("Rest.")).serve(yaml)
		run := r.run("farmer", "x")
		r.wantOutput(run, "Rest.")
		r.wantPath(run, "plan answer done")
	})
	t.Run("endless", func(t *testing.T) {
		again := calls("replan", `{"steps":["think"]}`)
		r := script(t, says(`{"steps":["think"]}`), again, again).serve(yaml)
		r.wantError(r.run("farmer", "x"), schemas.KindBudget, "budget.steps")
	})
}
