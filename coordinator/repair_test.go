package coordinator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// clerk is an agent that notes each call, and fails on the inputs that are marked.
type clerk struct {
	mu     sync.Mutex
	broken map[string]bool
	done   []string
	keys   map[string][]string
}

func (r *rig) clerk(agent string, broken ...string) *clerk {
	c := &clerk{broken: map[string]bool{}, keys: map[string][]string{}}
	for _, input := range broken {
		c.broken[input] = true
	}
	r.serve(agent, func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		input, err := call.Input()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.keys[input] = append(c.keys[input], call.Key)
		if c.broken[input] || err != nil {
			return stageworker.Result{}, errors.New("cannot do " + input)
		}
		c.done = append(c.done, input)
		return stageworker.Result{Output: input + "+"}, nil
	})
	return c
}

func (c *clerk) mend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.broken)
}

func (c *clerk) want(t *testing.T, done string) {
	t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	if got := strings.Join(slices.Sorted(slices.Values(c.done)), " "); got != done {
		t.Errorf("the clerk has done %q, want %q", got, done)
	}
}

func (r *rig) wantFailure(id string) {
	r.t.Helper()
	if run := must(r.Wait(r.ctx, id))(r.t); run.Status != schemas.StatusFailed {
		r.t.Fatalf("run %s is %s", id, run.Status)
	}
}

func (r *rig) wantRefusal(err error, text string) {
	r.t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		r.t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestRetryRedoesNoFinishedItemOrStageOfAChild(t *testing.T) {
	r := newRig(t)
	r.lead(`
fsm:
  name: all
  initialState: each
  states:
    each: { forEach: "['a', 'b', 'c']", concurrency: 1, call: thrice, transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ data.map(d, d.output) }}" }
agents:
  - { id: thrice, type: sequential, sub_agents: [clerk, clerk, clerk] }
`)
	c := r.clerk("clerk", "b+")
	r.start("all", "r")
	r.wantFailure("r")
	r.check(r.Retry(r.ctx, client.Retry{Run: "r"}))
	r.wantFailure("r")
	c.mend()
	r.check(r.Retry(r.ctx, client.Retry{Run: "r"}))
	r.wantOutput("r", `["a+++","b+++","c+++"]`)
	c.want(t, "a a+ a++ b b+ b++ c c+ c++")
	if keys := c.keys["b+"]; len(keys) != 3 || len(slices.Compact(keys)) != 1 {
		t.Errorf("the call that failed had the keys %v", keys)
	}
	if n := len(r.history("r", schemas.EventRepaired)); n != 2 {
		t.Errorf("the history shows %d retries", n)
	}
	r.wantRefusal(r.Retry(r.ctx, client.Retry{Run: "r"}), "only a failed run")
}

func TestRetryWithAFieldRunsNoActionTwiceAndStartsAChildThatWouldDiffer(t *testing.T) {
	r := newRig(t)
	r.lead(`
fsm:
  name: fixable
  initialState: work
  context: { what: { type: string, default: bad }, n: { type: int }, log: { type: list } }
  states:
    work:
      call: twice
      input: "{{ context.what }}"
      onExit: [{ append: { log: exit } }]
      transitions: [{ toState: done, onTransition: [{ append: { log: "{{ context.n + 1 }}" } }] }]
    done: { terminal: true, output: "{{ output }} {{ context.log }}" }
agents:
  - { id: twice, type: sequential, sub_agents: [clerk, clerk] }
`)
	c := r.clerk("clerk", "bad+")
	r.start("fixable", "r")
	r.wantFailure("r")
	r.wantRefusal(r.Retry(r.ctx, client.Retry{Run: "r", Text: map[string]string{"n": "many"}}), "whole number")
	r.check(r.Retry(r.ctx, client.Retry{Run: "r", Text: map[string]string{"what": "good"}}))
	r.wantFailure("r") // n is absent
	r.check(r.Retry(r.ctx, client.Retry{Run: "r", Text: map[string]string{"n": "1"}}))
	r.wantOutput("r", `good++ ["exit",2]`)
	c.want(t, "bad good good+")
}

const saga = `
fsm:
  name: saga
  initialState: draft
  context: { text: { type: string }, last: { type: string, default: third } }
  states:
    draft: { call: clerk, into: text, transitions: [{ toState: first }] }
    first: { call: clerk, input: first, compensate: undo, transitions: [{ toState: second }] }
    second: { call: clerk, input: second, compensate: undo, transitions: [{ toState: third }] }
    third: { call: clerk, input: "{{ context.last }}", transitions: [{ toState: done }] }
    done: { terminal: true, output: "{{ size(context.text) }} {{ output }}" }
`

func TestAForkHasItsOwnValuesAndUndoesOnlyItsOwnCalls(t *testing.T) {
	r := newRig(t)
	r.lead(saga)
	r.clerk("clerk", "bad")
	undo := r.clerk("undo")
	must(r.Start(r.ctx, client.Start{Machine: "saga", ID: "r", Input: strings.Repeat("x", 700_000)}))(t)
	r.wantOutput("r", "700001 third+")
	before := must(r.Show(r.ctx, "r"))(t)

	other := client.Fork{Run: "r", At: "third", ID: "other", Text: map[string]string{"last": "other"}}
	must(r.Fork(r.ctx, other))(t)
	must(r.Fork(r.ctx, other))(t)
	r.wantOutput("other", "700001 other+")
	must(r.Fork(r.ctx, client.Fork{Run: "r", At: "second", ID: "bad", Text: map[string]string{"last": "bad"}}))(t)
	r.wantFailure("bad")
	undo.want(t, "second+")
	if after := must(r.Show(r.ctx, "r"))(t); after.Updated != before.Updated {
		t.Error("the original has changed")
	}

	r.wantRefusal(r.Retry(r.ctx, client.Retry{Run: "bad"}), "fork")
	for fork, refusal := range map[[3]string]string{
		{"bad", "third", ""}: "undone", {"r", "done", ""}: "never parked", {"r", "first", "other"}: "exists already", {"nobody", "first", ""}: "no run",
	} {
		_, err := r.Fork(r.ctx, client.Fork{Run: fork[0], At: fork[1], ID: fork[2]})
		r.wantRefusal(err, refusal)
	}
	id := must(r.Fork(r.ctx, client.Fork{Run: "bad", At: "second", Text: map[string]string{"last": "good"}}))(t)
	r.wantOutput(id, "700001 good+")
}

func TestMigrateMovesWhatFitsAndSaysWhyTheRestCannot(t *testing.T) {
	definition := func(context, agent, ask, output string) string {
		return fmt.Sprintf(`
fsm:
  name: moving
  initialState: sort
  context: { ok: { type: bool }, %s }
  states:
    sort: { transitions: [{ toState: call, guards: ["input == 'calling'"] }, { toState: %[3]s, guards: ["input == 'gone'"] }, { toState: ask }] }
    call: { call: %[2]s, transitions: [{ toState: done }] }
    ask: { requires: [{ name: ok, from: user }], transitions: [{ toState: done }] }
    %[3]s: { requires: [{ name: ok, from: user }], transitions: [{ toState: done }] }
    done: { terminal: true, output: "%[4]s" }
`, context, agent, ask, output)
	}
	r := newRig(t)
	r.lead(definition("size: { type: string, input: true }", "misspelt", "old", "old"))
	for _, id := range []string{"asking", "calling", "gone"} {
		r.start("moving", id)
	}
	must(r.Start(r.ctx, client.Start{Machine: "moving", ID: "misfit", Text: map[string]string{"size": "large"}}))(t)
	must(r.Apply(r.ctx, r.sources(definition("size: { type: int, input: true }, tag: { type: string, default: new }", "clerk", "new", "{{ context.tag }}"))...))(t)
	r.start("moving", "fresh")
	r.clerk("clerk")

	for _, dry := range []bool{true, false} {
		for id, want := range map[string]string{
			"asking": "moved 1 2", "calling": "moved 1 2", "fresh": "current 2 2", "gone": "stuck 1 2 the new revision has no state old", "misfit": "stuck 1 2 field size",
		} {
			m := must(r.Migrate(r.ctx, schemas.MigrateRequest{Run: id, DryRun: dry}))(t)
			if got := fmt.Sprint(m.Outcome, " ", m.From, " ", m.To, " ", m.Reason); !strings.HasPrefix(got, want) {
				t.Errorf("%s, dry run %t: %q, want %q", id, dry, got, want)
			}
		}
	}
	r.wantOutput("calling", "new")
	for id, want := range map[string]string{"asking": "new", "gone": "old", "misfit": "old"} {
		r.check(r.Answer(r.ctx, client.Answer{Run: id, Text: map[string]string{"ok": "yes"}}))
		r.wantOutput(id, want)
	}
	if events := r.history("asking", schemas.EventRepaired); len(events) != 1 {
		t.Errorf("the history has %+v", events)
	}
}
