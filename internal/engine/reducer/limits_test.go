package reducer_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/engine/world"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// The transcripts of these would be too long to read.
func TestLimits(t *testing.T) {
	for _, c := range []struct {
		name, states string
		items        int
		kind         schemas.Kind
		message      string
		runs         int
	}{
		{
			name: "edges without a park", kind: schemas.KindVisitLimit, message: "10000 edges fired without a park", runs: 1,
			states: `work: { transitions: [{ toState: work, guards: ["true"] }], onError: [{ toState: done }] }`,
		}, {
			name: "depth of children", kind: schemas.KindFailed, message: "more than 32 deep", runs: 33,
			states: `work: { call: job, transitions: [{ toState: done }] }`,
		}, {
			name: "items", items: schemas.MaxItems + 1, kind: schemas.KindFailed, message: "more than the limit of 100000", runs: 1,
			states: `work: { forEach: context.items, call: worker, transitions: [{ toState: done }] }`,
		}, {
			name: "an event's data", items: 60_000, kind: schemas.KindExpression, message: "larger than the limit of 512 KiB", runs: 1,
			states: `work: { onEnter: [{ emit: { type: all, data: "{{ context.items }}" } }], transitions: [{ toState: done }] }`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := world.New(define(t, jobHead+"    done: { terminal: true }\n    "+c.states).Callee)
			check(t, w.Apply(root, start(map[string]any{"items": numbers(c.items)})))
			w.Flush()
			view, err := w.View(root)
			check(t, err)
			if e := view.Error; e == nil || e.Kind != c.kind || !strings.Contains(e.Message, c.message) || len(w.Runs()) != c.runs {
				t.Errorf("after %d runs, the root is %s with the error %+v", len(w.Runs()), view.Status, e)
			}
		})
	}
}

func TestARecordThatCannotBeStoredFailsItsRun(t *testing.T) {
	var fields, with strings.Builder
	for i := range 40 {
		fmt.Fprintf(&fields, "f%d: { type: string, input: true }, ", i)
		fmt.Fprintf(&with, `f%d: "{{ item }} and as much again as a reference takes", `, i)
	}
	w := world.New(define(t, jobHead+`
    work: { call: worker, transitions: [{ toState: spread }] }
    spread: { forEach: context.items, call: part, concurrency: 1000, with: { `+with.String()+`}, transitions: [{ toState: done }] }
    done: { terminal: true }
---
fsm: { name: part, initialState: done, context: { `+fields.String()+`}, states: { done: { terminal: true } } }`).Callee)
	check(t, w.Apply(root, start(map[string]any{"items": numbers(1000)})))
	refusal := w.Write(w.Summons[0], output(""))
	view, err := w.View(root)
	check(t, err)
	if !errors.Is(refusal, reducer.ErrTooLarge) || view.Status != schemas.StatusFailed || len(w.Posts) > 0 {
		t.Errorf("refusal %v, status %s, %d posts", refusal, view.Status, len(w.Posts))
	}
}

// A store that cannot be read says nothing about the run, so it must not become the run's error.
func TestAFailedReadVoidsTheRevision(t *testing.T) {
	set := define(t, jobHead+`
    work: { call: worker, transitions: [{ toState: done, guards: ["'item 7' in context.items"] }], onError: [{ toState: done }] }
    done: { terminal: true }`)
	w := world.New(set.Callee)
	check(t, w.Apply(root, start(map[string]any{"items": numbers(1000)})))
	down := errors.New("the store is down")
	w.Engine.Env.Values = func(*stored.Record) refs.Loader { return func(string, int) ([]byte, error) { return nil, down } }
	w.OnCommit = func(ready *engine.Ready) { t.Errorf("it made %+v", ready.Events) }
	if err := w.Write(w.Summons[0], protocol.Write{}); !errors.Is(err, down) {
		t.Errorf("the step gave %v", err)
	}
}

func TestAStepMakesNoMoreValuesThanItHasRoomFor(t *testing.T) {
	w := world.New(define(t, jobHead+`
    work: { forEach: context.items, call: worker, input: "{{ item }} {{ input }}", transitions: [{ toState: done }] }
    done: { terminal: true }`).Callee)
	w.Engine.Env.StepBytes = 1 << 20
	begin := start(map[string]any{"items": numbers(16)})
	begin.Input.Inline = strings.Repeat("a", 300<<10)
	check(t, w.Apply(root, begin))
	view, err := w.View(root)
	check(t, err)
	if view.Error == nil || !strings.Contains(view.Error.Message, "limit of 1 MiB") || len(w.Summons) > 0 {
		t.Errorf("the run has the error %v, and %d summons", view.Error, len(w.Summons))
	}
}

// A call that is made and cancelled within one revision never leaves, so there is nothing to undo.
func TestMessagesFoldIntoOneRevision(t *testing.T) {
	w := world.New(define(t, jobHead+`
    work: { call: worker, compensate: undoer, transitions: [{ toState: done }] }
    done: { terminal: true }`).Callee)
	revisions := 0
	w.OnCommit = func(*engine.Ready) { revisions++ }
	for _, verdict := range w.Step(root, engine.Input{Message: start(nil)}, engine.Input{Message: start(nil)}, engine.Input{Message: reducer.Cancel{}}) {
		check(t, verdict.Reason)
	}
	history := w.History(root)
	if last := history[len(history)-1]; revisions != 1 || len(w.Summons) > 0 || last.Type != schemas.EventCancelled || last.Seq != len(history) {
		t.Errorf("%d revisions, %d summons, and the history %+v", revisions, len(w.Summons), history)
	}
}
