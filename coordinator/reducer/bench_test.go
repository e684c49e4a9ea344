package reducer_test

import (
	"testing"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/internal/world"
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
			env := reducer.Env{Machine: set.Callee("job").Machine, Lookup: set.Callee, Load: func(id string, part int) ([]byte, error) {
				if data, ok := values[id]; ok {
					return data[part*schemas.PartBytes : min((part+1)*schemas.PartBytes, len(data))], nil
				}
				return earlier(id, part)
			}}
			write, bytes := output("7"), 0
			b.ReportAllocs()
			for b.Loop() {
				write.Token = record.Token(&record.Calls[0])
				done, revision := reducer.ProgressOf(record), reducer.Open(env, record)
				refusal := revision.Apply(w.Now, reducer.Write{Agent: "worker", Write: &write})
				changes, err := revision.Close()
				if refusal != nil || err != nil {
					b.Fatal(refusal, err)
				}
				for id, data := range changes.Values {
					values[id] = data
				}
				reducer.EffectsOf(env, record, done, changes.Events)
				reducer.Due(env, record)
				bytes += len(changes.Record)
			}
			b.ReportMetric(float64(bytes)/float64(b.N), "record-B/op")
		})
	}
}
