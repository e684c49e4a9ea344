package reducer_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/engine/world"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// cost is what a job made the store do, in bytes.
type cost struct{ largest, written, loaded int64 }

// job is a machine named job with an int field n, and the result of its worker's ith call.
type job struct {
	name, definition string
	reply            func(i int) protocol.Write
	want             func(n int) string
}

func output(text string) protocol.Write { return protocol.Write{Output: &schemas.Value{Inline: text}} }

func start(fields map[string]any) reducer.Start {
	offers, _ := reducer.Offers(protocol.Given{Context: fields})
	return reducer.Start{Machine: "job", Input: schemas.Value{Inline: "go"}, Fields: offers}
}

func numbers(n int) []any {
	items := make([]any, n)
	for i := range items {
		items[i] = "item " + strconv.Itoa(i)
	}
	return items
}

func (j job) run(t *testing.T, n int) (c cost) {
	w := world.New(define(t, j.definition).Callee)
	w.OnCommit = func(changes *engine.Ready) {
		c.largest = max(c.largest, int64(len(changes.Packed)))
		c.written += int64(len(changes.Packed))
		for _, data := range changes.Values {
			c.written += int64(len(data))
		}
	}
	check(t, w.Apply(root, start(map[string]any{"n": int64(n), "items": numbers(n)})))
	w.Flush()
	for i := 0; len(w.Summons) > 0; i++ {
		check(t, w.Write(w.Summons[0], j.reply(i)))
		w.Flush()
	}
	c.loaded = w.Loaded
	view, err := w.View(root)
	check(t, err)
	if view.Output == nil || *view.Output != j.want(n) {
		t.Fatalf("the run is %s with the output %s and the error %v, want %q", view.Status, schemas.JSON(view.Output), view.Error, j.want(n))
	}
	return c
}

const jobHead = `
fsm:
  name: job
  initialState: work
  policy: { maxVisits: 0 }
  context:
    n:     { type: int, input: true }
    items: { type: list, input: true }
    list:  { type: list }
    map:   { type: map }
  states:
`

func setKey(key string, i int) protocol.Write {
	return protocol.Write{Set: map[string]schemas.Value{"map": {Inline: map[string]any{key: "value " + strconv.Itoa(i)}}}}
}

func TestCostIsLinear(t *testing.T) {
	mapJob := jobHead + `
    work:
      call: worker
      writes: [map]
      transitions: [{ toState: done, guards: ["visits.work == context.n"] }, { toState: work }]
    done: { terminal: true, output: "{{ size(context.map) }} {{ context.map.k0 }}" }`
	echo := func(i int) protocol.Write { return output("result " + strconv.Itoa(i)) }
	counted := func(n int) string { return fmt.Sprintf("%d result %d", n, n-1) }
	for _, j := range []job{{
		name: "a list that grows with each visit", reply: echo, want: counted,
		definition: jobHead + `
    work:
      call: worker
      onExit: [{ append: { list: "{{ output }}" } }]
      transitions:
        - { toState: done, guards: ["size(context.list) == context.n - 1"] }
        - { toState: work, guards: ["!has(context.list) || context.list[size(context.list) - 1] != output"] }
    done: { terminal: true, output: "{{ size(context.list) }} {{ context.list[context.n - 1] }}" }`,
	}, {
		name: "a map that grows", definition: mapJob,
		reply: func(i int) protocol.Write { return setKey("k"+strconv.Itoa(i), i) },
		want:  func(n int) string { return fmt.Sprintf("%d value 0", n) },
	}, {
		name: "a map whose keys are overwritten", definition: mapJob,
		reply: func(i int) protocol.Write { return setKey("k"+strconv.Itoa(i%250), i) },
		want:  func(n int) string { return fmt.Sprintf("250 value %d", n-250) },
	}, {
		name: "a forEach that is a saga, with a timed edge that counts its results", reply: echo, want: counted,
		definition: jobHead + `
    work:
      forEach: context.items
      call: worker
      into: list
      compensate: undoer
      transitions: [{ toState: done }, { toState: done, after: 0s, guards: ["size(data) > context.n"] }]
    done: { terminal: true, output: "{{ size(data) }} {{ context.list[context.n - 1] }}" }`,
	}, {
		name: "a saga that is undone", reply: echo, want: func(int) string { return "failed" },
		definition: strings.Replace(jobHead, "name: job", "name: saga", 1) + `
    work: { forEach: context.items, call: worker, compensate: undoer, transitions: [{ toState: off }] }
    off: { terminal: true, fail: off }
---` + jobHead + `
    work: { call: saga, with: { items: "{{ context.items }}" }, transitions: [{ toState: done }], onError: [{ toState: done }] }
    done: { terminal: true, output: "{{ error.kind }}" }`,
	}} {
		t.Run(j.name, func(t *testing.T) {
			t.Parallel()
			small, large := j.run(t, 500), j.run(t, 4000)
			t.Logf("500 steps: %+v; 4000 steps: %+v", small, large)
			if large.largest > 16<<10 {
				t.Errorf("the record grew to %d bytes", large.largest)
			}
			// Squared, it would be 64 times. Reads come in chunks, and maps are read at each doubling.
			if large.written > 10*small.written || large.loaded > 16*small.loaded {
				t.Errorf("8 times the steps cost %+v, against %+v", large, small)
			}
		})
	}
}

func TestTheWidestFanOutKeepsTheRecordSmall(t *testing.T) {
	for name, keys := range map[string]string{
		"items":         `description: "Look at {{ item }}"`,
		"an input hook": "hooks: { input: shape }",
	} {
		t.Run(name, func(t *testing.T) {
			w := world.New(define(t, `
fsm:
  name: job
  initialState: work
  functions: [shape]
  context:
    items: { type: list, input: true }
  states:
    work:
      forEach: context.items
      call: worker
      concurrency: 1000
      `+keys+`
      transitions: [{ toState: done }]
    done: { terminal: true }`).Callee)
			w.OnCommit = func(changes *engine.Ready) {
				if len(changes.Packed) > 256<<10 {
					t.Errorf("the record has %d bytes", len(changes.Packed))
				}
			}
			items := numbers(schemas.MaxItems)
			for i := range 1000 {
				items[i] = strings.Repeat("x", 1000+i)
			}
			check(t, w.Apply(root, start(map[string]any{"items": items})))
			check(t, w.Write(w.Summons[0], output(strings.Repeat("y", 2000))))
			if len(w.Summons) != 1000 {
				t.Errorf("%d calls are out", len(w.Summons))
			}
		})
	}
}

func TestManyFieldsLeaveTheRecord(t *testing.T) {
	var declared strings.Builder
	fields := map[string]any{}
	for i := range 600 {
		name, text := "f"+strconv.Itoa(i), strings.Repeat(strconv.Itoa(i%10), 1900)
		fields[name] = []any{text, []any{text}, map[string]any{"k": text}}[i%3]
		fmt.Fprintf(&declared, "    %s: { type: %s, input: true }\n", name, []string{"string", "list", "map"}[i%3])
	}
	w := world.New(define(t, "fsm:\n  name: job\n  initialState: done\n  states: { done: { terminal: true } }\n  context:\n"+declared.String()).Callee)
	check(t, w.Apply(root, start(fields)))
	record, err := w.Record(root)
	check(t, err)
	if size := len(codec.Pack(record)); size > 128<<10 {
		t.Errorf("the record has %d bytes", size)
	}
	view, err := w.View(root)
	check(t, err)
	if schemas.JSON(view.Context) != schemas.JSON(fields) {
		t.Error("the fields do not read as they were given")
	}
}
