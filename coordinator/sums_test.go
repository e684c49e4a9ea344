package coordinator_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// checkSums compares the totals of each day and month with a look at every run.
func (m *market) checkSums(all []*fact) {
	m.mu.Lock()
	defer m.mu.Unlock()
	type question struct{ period, machine, by string }
	want := map[question]map[string]schemas.Total{}
	for _, f := range all {
		add := func(q question, key string, usage schemas.Usage) {
			if want[q] == nil {
				want[q] = map[string]schemas.Total{}
			}
			total := want[q][key]
			if total.Key, total.Runs, total.Usage = key, total.Runs+1, total.Usage.Plus(usage); f.Status == schemas.StatusFailed {
				total.Failed++
			}
			want[q][key] = total
		}
		var own schemas.Usage
		for _, usage := range m.spent[f.ID] {
			own = own.Plus(usage)
		}
		hour := f.Started.Std().UTC().Format("2006-01-02T15")
		for period, step := range map[string]string{hour[:7]: hour[:10], hour[:10]: hour} {
			add(question{period, "", ""}, step, own)
			add(question{period, f.Machine, ""}, step, own)
			add(question{period, "", "machine"}, f.Machine, own)
			if f.field("customer") != "" && !f.Usage.IsZero() {
				add(question{period, f.Machine, "customer"}, f.field("customer"), f.Usage)
			}
		}
	}
	for q, totals := range want {
		f := client.Filter{Period: q.period, Machine: q.machine}
		m.same("the sums by "+q.by, f, slices.SortedFunc(maps.Values(totals), func(a, b schemas.Total) int { return strings.Compare(a.Key, b.Key) }),
			collect(m.rig, m.UsageBy(m.ctx, f, q.by, nil)))
	}
}

// checkDetails looks at each run's input, and at the live runs that are counted for a revision.
func (m *market) checkDetails(all []*fact) {
	want, got, live := map[string]string{}, map[string]string{}, 0
	for _, f := range all {
		if want[f.ID] = clip(f.input); f.Machine == "order" && !f.Status.Ended() {
			live++
		}
	}
	for _, run := range collect(m.rig, m.List(m.ctx, client.Filter{Details: true})) {
		got[run.ID] = run.Input
	}
	m.same("the inputs", client.Filter{}, want, got)
	m.same("the live runs", client.Filter{}, live, collect(m.rig, m.Machines(m.ctx, "order"))[0].Live)
}

// remember notes what passes some filters now. The function that it returns expects a listing as of now to have no
// other run, and to have each of them that has not moved.
func (m *market) remember() (check func()) {
	then, filters := m.facts(), []client.Filter{}
	asOf := collect(m.rig, m.List(m.ctx, client.Filter{Details: true, Limit: 1}))[0].AsOf
	for range 40 {
		filters = append(filters, m.filter(then))
	}
	return func() {
		now := m.facts()
		for _, q := range filters {
			q.AsOf = asOf
			listed := collect(m.rig, m.List(m.ctx, q))
			for _, f := range now {
				i := slices.IndexFunc(then, func(old *fact) bool { return old.ID == f.ID && old.inTime(q) && old.passes(q) })
				has := slices.ContainsFunc(listed, func(run schemas.Summary) bool { return run.ID == f.ID })
				if has && i < 0 || !has && i >= 0 && then[i].Updated == f.Updated {
					m.t.Fatalf("run %s is listed (%t) as of an earlier moment, by %+v", f.ID, has, q)
				}
			}
		}
	}
}

func TestAMachineThatCallsItselfIsInItsFieldsSumsOnce(t *testing.T) {
	r := newRig(t)
	r.lead(`
fsm:
  name: dig
  initialState: work
  context: { site: { type: string, index: true, default: north } }
  states:
    work: { call: spade, transitions: [{ toState: done, guards: ["size(input) > 3"] }, { toState: deeper }] }
    deeper: { call: dig, input: "{{ input }}x", transitions: [{ toState: done }] }
    done: { terminal: true }
`)
	r.serve("spade", func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
		return stageworker.Result{}, call.Spend(schemas.Usage{Requests: 1, Cost: 0.1})
	})
	run := must(r.Run(r.ctx, client.Start{Machine: "dig", Input: "x"}))(t)
	month := client.Filter{Period: run.Started.Std().UTC().Format("2006-01"), Machine: "dig"}
	want := []schemas.Total{{Key: "north", Runs: 1, Usage: schemas.Usage{Requests: 4, Cost: 0.4}}}
	if got := collect(r, r.UsageBy(r.ctx, month, "site", nil)); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	r.check(r.Purge(r.ctx, run.ID))
	if got := collect(r, r.UsageBy(r.ctx, month, "site", nil)); got != nil {
		t.Errorf("a purge has left %+v", got)
	}
	for cause, f := range map[string]client.Filter{
		"give a day or a month": {Period: "2026-3"}, "no filter but a machine": {Period: "2026-03", Roots: true}, "name it": {Period: "2026-03"},
	} {
		for _, err := range r.UsageBy(r.ctx, f, "site", nil) {
			if schemas.CodeOf(err) == schemas.CodeInvalid && strings.Contains(err.Error(), cause) {
				cause = ""
			}
		}
		if cause != "" {
			t.Errorf("%+v is not refused with %q", f, cause)
		}
	}
}
