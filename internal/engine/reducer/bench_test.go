package reducer_test

import (
	"maps"
	"testing"

	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/engine/world"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// BenchmarkStep measures what a coordinator asks of the reducer for one result, with the record in its
// cache: open, apply, pack, and work out the effects and the next deadline.
func BenchmarkStep(b *testing.B) {
	for _, c := range []struct {
		name, states string
		items        int
	}{
		{name: "loop", states: `work: { call: worker, loop: { max: 1000000000 }, transitions: [{ toState: work }] }`},
		{name: "call", states: `work: { call: worker, transitions: [{ toState: work }] }`},
		{name: "guard and template", states: `work:
      call: worker
      input: "Round {{ visits.work }}: {{ output }}"
      into: n
      transitions: [{ toState: work, guards: ["context.n > 3"] }]`},
		{name: "requires", states: `work:
      requires: [{ name: n, from: { agent: worker }, keep: true }]
      transitions: [{ toState: work, onTransition: [{ assign: { n: "" } }] }]`},
		{name: "append", states: `work: { call: worker, onExit: [{ append: { list: "{{ output }}" } }], transitions: [{ toState: work }] }`},
		{name: "forEach of 16", items: 10_000, states: `work: { forEach: context.items, call: worker, transitions: [{ toState: work }] }`},
		{name: "forEach of 1000", items: 10_000, states: `work: { forEach: context.items, call: worker, concurrency: 1000, transitions: [{ toState: work }] }`},
	} {
		b.Run(c.name, func(b *testing.B) {
			set := define(b, jobHead+"    "+c.states)
			w := world.New(set.Callee)
			check(b, w.Apply(root, start(map[string]any{"items": numbers(c.items)})))
			record, err := w.Record(root)
			check(b, err)
			values, earlier := map[string][]byte{}, w.Loader(root)
			w.Engine.Env.Values = func(*stored.Record) refs.Loader {
				return func(id string, part int) ([]byte, error) {
					if data, ok := values[id]; ok {
						return data[part*schemas.PartBytes : min((part+1)*schemas.PartBytes, len(data))], nil
					}
					return earlier(id, part)
				}
			}
			run := engine.Loaded(root, record, nil)
			write, bytes := output("7"), 0
			b.ReportAllocs()
			for b.Loop() {
				write.Token = record.Token(&record.Calls[0])
				ready, err := w.Engine.Step(&run, engine.Moment{Now: w.Now}, []engine.Input{{Message: reducer.Write{Agent: "worker", Write: &write}}})
				if err != nil {
					b.Fatal(err)
				}
				check(b, ready.Verdicts[0].Reason)
				maps.Copy(values, ready.Values)
				run.Advance(ready)
				bytes += len(ready.Packed)
			}
			b.ReportMetric(float64(bytes)/float64(b.N), "record-B/op")
		})
	}
}
