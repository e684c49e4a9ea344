package client_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/mesh/meshtest"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const definitions = `
fsm:
  name: hold
  initialState: end
  context:
    note:  { type: string, input: true }
    more:  { type: string, input: true }
    count: { type: int, input: true }
    tags:  { type: list, input: true }
    scan:  { type: blob, input: true }
  states:
    end: { terminal: true, output: "{{ input }}" }
---
fsm:
  name: copy
  initialState: work
  context:
    from: { type: blob, input: true }
    to:   { type: blob }
  states:
    work: { call: same, input: "{{ context.from }}", into: to, transitions: [{ toState: end }] }
    end:  { terminal: true }
---
fsm:
  name: sign
  initialState: ask
  context:
    name: { type: string }
  states:
    ask: { requires: [{ name: name, from: user }], transitions: [{ toState: end }] }
    end: { terminal: true, output: "signed {{ context.name }}" }
---
fsm:
  name: cosign
  initialState: both
  states:
    both:
      parallel: [{ call: sign, name: left }, { call: sign, name: right }]
      transitions: [{ toState: end }]
    end: { terminal: true }
---
agents:
  - { id: inner, type: sequential, sub_agents: [same, sign] }
  - { id: outer, type: sequential, sub_agents: [inner, same] }
`

func setup(t *testing.T) (*meshtest.Mesh, *client.Client) {
	t.Parallel()
	m := meshtest.New(t)
	m.Apply(definitions)
	m.Handle("same", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		_, err := io.Copy(call.OutputWriter(), call.InputReader())
		return stageworker.Result{}, err
	})
	return m, m.Client()
}

func collect[T any](t *testing.T, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		all = append(all, must(item, err)(t))
	}
	return all
}

func waitingFor(people int) func(*schemas.Run) bool {
	return func(run *schemas.Run) bool { return run.Status == schemas.StatusWaiting && len(run.Waiting) == people }
}

func TestValuesOfAnySizeComeBackWhole(t *testing.T) {
	_, c := setup(t)
	// JSON takes six bytes for each of these characters.
	for _, size := range []int{1, 100_000, 128_000, 128_001, 3 << 20} {
		text := strings.Repeat("\x01", size)
		want := schemas.Fields{"note": text, "more": text, "count": int64(1<<53 + 1), "tags": []any{text, int64(7)}}
		run := must(c.Run(t.Context(), client.Start{
			Machine: "hold", Input: text,
			Text:    map[string]string{"note": text},
			Files:   map[string]io.Reader{"more": strings.NewReader(text)},
			Context: map[string]any{"count": want["count"], "tags": want["tags"]},
		}))(t)
		if run.Output == nil || *run.Output != text || !reflect.DeepEqual(run.Context, want) || run.Stored != nil {
			t.Errorf("size %d: the run is %s, with error %v, and its values differ", size, run.Status, run.Error)
		}
	}
}

func TestBlobsKeepEveryByte(t *testing.T) {
	_, c := setup(t)
	large := make([]byte, 2*schemas.PartBytes+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(large)
	for _, data := range [][]byte{[]byte("text\n"), {0xff, 0, 0xfe}, large} {
		run := must(c.Run(t.Context(), client.Start{Machine: "copy", Files: map[string]io.Reader{"from": bytes.NewReader(data)}}))(t)
		if run.OutputBlob == nil {
			t.Fatalf("no blob in %+v", run)
		}
		if got := must(io.ReadAll(c.OpenBlob(t.Context(), run.ID, *run.OutputBlob)))(t); !bytes.Equal(got, data) {
			t.Errorf("%d bytes came back as %d others", len(data), len(got))
		}
		if isText := data[0] == 't'; (run.Output != nil) != isText || isText && *run.Output != string(data) {
			t.Errorf("%d bytes gave the output %v", len(data), run.Output)
		}
	}
}

func TestBadStarts(t *testing.T) {
	_, c := setup(t)
	for says, start := range map[string]client.Start{
		`"a.b"`:           {Machine: "hold", ID: "a.b"},
		`'>'`:             {Machine: ">"},
		"input: the text": {Machine: "hold", Input: "caf\xe9"},
		"64 MiB":          {Machine: "hold", Input: strings.Repeat("x", schemas.MaxValueBytes+1)},
		"field note: the": {Machine: "hold", Context: map[string]any{"note": "caf\xe9"}},
		"given twice":     {Machine: "hold", Context: map[string]any{"note": "a"}, Text: map[string]string{"note": "b"}},
	} {
		_, err := c.Start(t.Context(), start)
		wantCode(t, err, schemas.CodeInvalid, says)
	}
	if _, err := c.Start(t.Context(), client.Start{Machine: "hold", Text: map[string]string{"note": "caf\xe9"}}); err == nil || !strings.Contains(err.Error(), "UTF-8") {
		t.Errorf("Latin-1 for a string gave %v", err)
	}
	if runs := collect(t, c.List(t.Context(), client.Filter{})); len(runs) > 0 {
		t.Errorf("these were started: %v", runs)
	}
}

func TestOneIDIsOneRun(t *testing.T) {
	_, c := setup(t)
	for i, input := range []string{"small", strings.Repeat("large ", 200_000)} {
		start := client.Start{Machine: "hold", ID: fmt.Sprint("r", i), Input: input}
		if first, again := must(c.Run(t.Context(), start))(t), must(c.Run(t.Context(), start))(t); again.Started != first.Started {
			t.Errorf("%s was started twice", start.ID)
		}
		start.Input = "x" + input[1:]
		_, err := c.Start(t.Context(), start)
		wantCode(t, err, schemas.CodeRefused, "input")
	}
}

func TestFollowAndAnswerDescendants(t *testing.T) {
	_, c := setup(t)
	ctx := t.Context()
	id := must(c.Start(ctx, client.Start{Machine: "outer", Input: "deed"}))(t)
	waiting := must(c.Until(ctx, id, waitingFor(1)))(t).Waiting[0]
	answer := client.Answer{Run: id, Text: map[string]string{"name": "A"}}
	followed := map[string][]schemas.Event{}
	for e, err := range c.Follow(ctx, id) {
		followed[e.Run] = append(followed[e.Run], must(e, err)(t))
		if e.Run == waiting.Run && e.Type == schemas.EventWaiting {
			must(0, c.Answer(ctx, answer))(t)
		}
	}
	if len(followed) != 3 {
		t.Errorf("followed %d runs, want 3", len(followed))
	}
	for run, events := range followed {
		history := collect(t, c.History(ctx, run))
		for i := range history {
			history[i].Values = nil // which only the history has
		}
		if !reflect.DeepEqual(events, history) {
			t.Errorf("followed %+v\nwhere the history is %+v", events, history)
		}
	}
	if run := must(c.Wait(ctx, id))(t); *run.Output != "signed A" {
		t.Errorf("the output is %q", *run.Output)
	}
	wantCode(t, c.Answer(ctx, answer), schemas.CodeRefused, "ended")
}

func TestAnAnswerDoesNotChooseAmongSeveral(t *testing.T) {
	_, c := setup(t)
	id := must(c.Start(t.Context(), client.Start{Machine: "cosign"}))(t)
	run := must(c.Until(t.Context(), id, waitingFor(2)))(t)
	err := c.Answer(t.Context(), client.Answer{Run: id, Text: map[string]string{"name": "A"}})
	wantCode(t, err, schemas.CodeRefused, run.Waiting[1].Run)
	must(0, c.Cancel(t.Context(), id))(t)
	if run := must(c.Wait(t.Context(), id))(t); run.Status != schemas.StatusCancelled {
		t.Errorf("the run is %s", run.Status)
	}
}

func TestUnknownRun(t *testing.T) {
	_, c := setup(t)
	_, err := c.Wait(t.Context(), "nobody")
	wantCode(t, err, schemas.CodeNotFound, "nobody")
	_, err = c.Until(t.Context(), "nobody", waitingFor(1))
	wantCode(t, err, schemas.CodeNotFound, "nobody")
	for _, err = range c.Follow(t.Context(), "nobody") {
		wantCode(t, err, schemas.CodeNotFound, "nobody")
	}
}

func TestTailOneMachine(t *testing.T) {
	m, c := setup(t)
	events := must(c.Tail(t.Context(), "hold"))(t)
	m.Run("copy", "elsewhere")
	id := m.Run("hold", "here").ID
	var types []schemas.EventType
	for e, err := range events {
		types = append(types, must(e, err)(t).Type)
		if e.Run != id || e.Type.Ending() {
			break
		}
	}
	if want := []schemas.EventType{"started", "entered", "completed"}; !slices.Equal(types, want) {
		t.Errorf("got %v, want %v", types, want)
	}
}

func TestApplyMoreThanAMessageHolds(t *testing.T) {
	_, c := setup(t)
	text := strings.Repeat("long ", 400_000)
	set, findings := machine.Parse(machine.File{Name: "wordy.yaml", Data: fmt.Appendf(nil,
		`fsm: { name: wordy, initialState: end, states: { end: { terminal: true, output: %q } } }`, text)})
	must(0, findings.Err())(t)
	for _, changed := range []bool{true, false} {
		if applied := must(c.Apply(t.Context(), set.Sources...))(t); len(applied) != 1 || applied[0].Changed != changed || applied[0].Revision != 1 {
			t.Errorf("applied %+v", applied)
		}
	}
	if run := must(c.Run(t.Context(), client.Start{Machine: "wordy"}))(t); *run.Output != text {
		t.Error("the output differs")
	}
	if !slices.ContainsFunc(collect(t, c.Definitions(t.Context())), func(d schemas.Applied) bool { return d.Name == "wordy" }) {
		t.Error("it is not among the definitions")
	}
}

func TestALongPathComesBackWhole(t *testing.T) {
	m, _ := setup(t)
	state := strings.Repeat("s", schemas.MaxNameLength)
	m.Apply(strings.ReplaceAll(`
fsm:
  name: spin
  initialState: STATE
  policy: { maxVisits: 0 }
  states:
    STATE: { transitions: [{ toState: STATE, guards: ["visits.STATE < 9000"] }, { toState: end }] }
    end: { terminal: true }`, "STATE", state))
	if path := m.Run("spin", "").Path; len(path) != 9001 || path[0] != state || path[9000] != "end" {
		t.Errorf("the path has %d states", len(path))
	}
}
