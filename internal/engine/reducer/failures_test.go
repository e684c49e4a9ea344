package reducer_test

import (
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/engine/world"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// Such an error is not the run's own, so it must be listed, and kept from a submitter, by itself.
func TestACallWhoseInputCannotBeMade(t *testing.T) {
	const secret = "s3cret"
	for name, states := range map[string]string{
		"an item": `
    work: { call: worker, into: card, transitions: [{ toState: next }] }
    next: { forEach: "[1]", call: worker, input: "{{ int(output) }}", join: settled, transitions: [{ toState: done }] }`,
		"an undo": `
    work: { call: worker, into: card, compensate: { call: worker, input: "{{ int(output) }}" }, transitions: [{ toState: next }] }
    next: { call: worker, input: go, transitions: [{ toState: done }] }`,
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(define(t, `
fsm:
  name: job
  initialState: work
  context: { card: { type: string, private: true } }
  states:
    done: { terminal: true, fail: stop }`+states).Callee)
			var errored []schemas.Event
			w.OnCommit = func(ready *engine.Ready) {
				for _, e := range ready.Events {
					if e.Type == schemas.EventErrored {
						errored = append(errored, e)
					}
				}
			}
			check(t, w.Apply(root, reducer.Start{Machine: "job", Submitter: "ann"}))
			check(t, w.Write(w.Summons[0], output(secret)))
			if len(w.Summons) > 0 {
				check(t, w.Write(w.Summons[0], output("public")))
			}
			if len(errored) != 1 || !strings.Contains(errored[0].Error.Message, secret) {
				t.Fatalf("the history has these errors: %s", schemas.JSON(errored))
			}
			if shown := reducer.Withheld(errored[0].Error, false); strings.Contains(shown.Message, secret) {
				t.Errorf("a submitter is told: %s", shown.Message)
			}
			record, err := w.Record(root)
			check(t, err)
			if record.Failures.Count != 1 {
				t.Errorf("the run lists %d failures", record.Failures.Count)
			}
		})
	}
}

// Another program may put a run in a state that its machine lacks. The run fails there, and may still be held and undone.
func TestARunThatHasFailedInNoState(t *testing.T) {
	w := world.New(define(t, `
fsm:
  name: job
  initialState: work
  policy: { onFailure: hold }
  context: { notes: { type: list } }
  states:
    work: { call: worker, compensate: { call: undoer }, transitions: [{ toState: next }] }
    next: { call: worker, transitions: [{ toState: last }] }
    last: { requires: [{ name: notes, from: event }], transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - id: undoer
    type: react
    model: { provider: openai }
    tools: [{ name: credit, type: command, command: [credit], with: { job: "{{ run.id }}" } }]`).Callee)
	check(t, w.Apply(root, reducer.Start{Machine: "job"}))
	check(t, w.Write(w.Summons[0], output("")))
	record, err := w.Record(root)
	check(t, err)
	record.State = "gone"
	check(t, w.Put(record))
	check(t, w.Apply(root, reducer.Tick{}))

	note := map[string]reducer.Offer{"notes": {Value: schemas.Value{Inline: "late"}}}
	check(t, w.Apply(root, reducer.Answer{Fields: note, Stamp: w.Now}))
	check(t, w.Apply(root, reducer.Cancel{Asked: true}))
	check(t, w.Write(w.Summons[len(w.Summons)-1], protocol.Write{Needs: []schemas.Need{{ID: "sure", Ask: "Undo it?"}}}))
	view, err := w.View(root)
	check(t, err)
	if len(view.Waiting) != 1 || view.Waiting[0].Agent != "undoer" || view.Context["notes"] == nil {
		t.Errorf("the run is %s", schemas.JSON(view))
	}
}
