package coordinator_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// An order begins its children only once it is answered, which may be days after its start.
const shop = `
fsm:
  name: order
  initialState: take
  context:
    customer: { type: string, input: true, index: true }
    size: { type: int, input: true, index: true }
    rush: { type: bool, input: true, index: true }
    verdict: { type: enum, values: [pack, drop], index: true }
    flaw: { type: string, input: true, default: none }
  states:
    take: { call: clerk, input: "{{ context.flaw }}", compensate: undoer, transitions: [{ toState: ask }] }
    ask:
      requires: [{ name: verdict, from: user }]
      transitions: [{ toState: pack, guards: ["context.verdict == 'pack'"] }, { toState: drop }]
    pack: { forEach: "lists.range(context.size)", call: parcel, input: "part {{ index }}", transitions: [{ toState: done }] }
    drop: { terminal: true, fail: "Dropped: 50% of A_B" }
    done: { terminal: true }
---
fsm:
  name: parcel
  initialState: wrap
  context: { customer: { type: string, index: true }, sent: { type: bool } }
  states:
    wrap:
      call: line
      transitions:
        - { toState: ask, guards: ["input == 'part 1'"], onTransition: [{ assign: { customer: acme } }] }
        - { toState: done }
    ask: { requires: [{ name: sent, from: event }], transitions: [{ toState: done }] }
    done: { terminal: true }
agents:
  - { id: line, type: sequential, sub_agents: [clerk, packer] }
` + broom

var (
	longText  = strings.Repeat("x", 250)
	customers = []string{"acme", "Acme", " acme", "a%e", "a_me", "o'r\"\\", "é\x00ü", longText + "ééééé", strings.Repeat("y", 5000), "1"}
	inputs    = []string{"", "100% Wool", "ÄRGER a_b", "axb\x00z", longText + " cut here", "Long " + strings.Repeat("w", 9000) + " hidden"}
	needles   = []string{"%", "_", "a_b", "ärger", "wool", "cut", "cut here", "long w", "hidden", "R1", "\x00z", "part 1", "'", "50% of", "jammed"}
)

// market does things at random to a mesh, and works out what should be found by asking for each run by its id.
type market struct {
	*rig
	leader *coordinator.Coordinator
	random *rand.Rand
	roots  []string
	made   int

	mu    sync.Mutex
	spent map[string]map[string]schemas.Usage // by run and agent, as the workers know it
}

// fact is one run, as the oracle knows it.
type fact struct {
	*schemas.Run
	input  string
	parent *fact
}

func pick[T any](m *market, from ...T) T { return from[m.random.IntN(len(from))] }

func newMarket(t *testing.T, seed uint64) *market {
	m := &market{rig: newRig(t), random: rand.New(rand.NewPCG(seed, 0)), spent: map[string]map[string]schemas.Usage{}}
	m.leader = m.lead(shop)
	for i, agent := range []string{"clerk", "packer", "undoer"} {
		m.serve(agent, func(_ context.Context, call *stageworker.Call) (stageworker.Result, error) {
			input, _ := call.Input()
			usage := schemas.Usage{Requests: 1, InputTokens: int64(len(call.Run) + 100*i), OutputTokens: int64(len(input)), Cost: 0.1}
			m.mu.Lock()
			if m.spent[call.Run] == nil {
				m.spent[call.Run] = map[string]schemas.Usage{}
			}
			m.spent[call.Run][agent] = m.spent[call.Run][agent].Plus(usage)
			m.mu.Unlock()
			_ = call.Spend(usage)
			if input == "jam" || input == "stuck" && agent == "undoer" {
				return stageworker.Result{}, stageworker.Final(errors.New("JAMMED"))
			}
			return stageworker.Result{Output: input}, nil
		})
	}
	return m
}

// act lets the tree that it touches come to rest, so that the oracle and the index speak of the same moment.
func (m *market) act() {
	id, err := fmt.Sprint("r", m.made), error(nil)
	old := pick(m, append(m.roots, "none")...)
	switch n := m.random.IntN(20); {
	case n < 7:
		start := client.Start{Machine: "order", ID: id, Input: pick(m, inputs...), Thread: pick(m, "", "t", "T", "t%")}
		start.Context = map[string]any{"size": m.random.IntN(4), "flaw": pick(m, "none", "none", "jam", "stuck")}
		if m.random.IntN(4) > 0 {
			start.Context["customer"], start.Context["rush"] = pick(m, customers...), pick(m, true, false)
		}
		_, err = m.Start(m.ctx, start)
	case n < 8:
		_, err = m.Fork(m.ctx, client.Fork{Run: old, At: "ask", ID: id, Text: map[string]string{"customer": pick(m, "", "acme")}})
	case n < 13:
		id, err = old, m.Answer(m.ctx, client.Answer{Run: old, Text: map[string]string{"verdict": pick(m, "pack", "pack", "drop")}})
	case n < 14:
		id, err = old, m.Answer(m.ctx, client.Answer{Run: old, Text: map[string]string{"sent": "yes"}})
	case n < 15:
		id, err = old, m.Cancel(m.ctx, old)
	case n < 17:
		id, err = old, m.Retry(m.ctx, client.Retry{Run: old, Text: map[string]string{"flaw": "none", "customer": pick(m, customers...)}})
	case n < 18:
		if m.Purge(m.ctx, old) == nil {
			m.roots = slices.DeleteFunc(m.roots, func(root string) bool { return root == old })
		}
		return
	default:
		m.check(m.leader.Advance(m.ctx, pick(m, 7*time.Minute, time.Hour, 13*time.Hour)))
		return
	}
	if code := schemas.CodeOf(err); code == schemas.CodeRefused || code == schemas.CodeNotFound {
		return
	}
	m.check(err)
	if id != old {
		m.roots, m.made = append(m.roots, id), m.made+1
	}
	must(m.WaitParked(m.ctx, id))(m.t)
}

// facts returns every run, oldest first.
func (m *market) facts() (all []*fact) {
	var visit func(id string, parent *fact)
	visit = func(id string, parent *fact) {
		f := &fact{Run: must(m.Show(m.ctx, id))(m.t), parent: parent}
		if input, has := must(m.Peek(m.ctx, id))(m.t).Stored["input"]; has {
			f.input, _ = must(m.Load(m.ctx, id, input))(m.t).(string)
		}
		all = append(all, f)
		for _, e := range m.history(id, schemas.EventDelegate) {
			if e.ChildRun != "" {
				visit(e.ChildRun, f)
			}
		}
	}
	for _, id := range m.roots {
		visit(id, nil)
	}
	slices.SortFunc(all, func(a, b *fact) int { return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID)) })
	return all
}

func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), 256)], "") }

func (f *fact) field(name string) string {
	if f.Context[name] == nil {
		return ""
	}
	return clip(fmt.Sprint(f.Context[name]))
}

func (f *fact) questions() []schemas.Waiting {
	return slices.DeleteFunc(slices.Clone(f.Waiting), func(w schemas.Waiting) bool { return w.Run != f.ID })
}

func (f *fact) inTime(q client.Filter) bool {
	return !f.Started.Std().Before(q.Since) && (q.Until.IsZero() || f.Started.Std().Before(q.Until))
}

// passes is whether it passes all of a filter but its times.
func (f *fact) passes(q client.Filter) bool {
	has := func(text, part string) bool { return strings.Contains(strings.ToLower(text), strings.ToLower(part)) }
	for name, value := range q.Where {
		if f.field(name) != clip(value) {
			return false
		}
	}
	failure := cmp.Or(f.Error, new(schemas.Error))
	asks := slices.ContainsFunc(f.questions(), func(w schemas.Waiting) bool { return w.From == schemas.FromUser })
	return !slices.Contains([]bool{
		q.Machine == "" || q.Machine == f.Machine, q.Status == "" || q.Status == f.Status, q.State == "" || q.State == f.State,
		q.Thread == "" || q.Thread == f.Thread, has(failure.Message, q.Error), has(f.ID, q.Search) || has(clip(f.input), q.Search),
		!q.Live || !f.Status.Ended(), !q.Asking || asks, !q.Uncompensated || failure.Uncompensated != nil, !q.Roots || f.parent == nil,
	}, false)
}

func (f *fact) summary() schemas.Summary {
	s := schemas.Summary{
		ID: f.ID, Machine: f.Machine, Status: f.Status, State: f.State, Started: f.Started, Thread: f.Thread, Revision: f.Revision,
		Error: f.Error, Usage: f.Usage, Parent: f.Parent, Root: f.Root, Waiting: f.questions(), Indexed: schemas.Fields{},
	}
	if f.Status.Ended() {
		s.Ended = f.Updated
	}
	for _, name := range []string{"customer", "size", "rush", "verdict"} {
		if _, isText := f.Context[name].(string); isText {
			s.Indexed[name] = f.field(name)
		} else if f.Context[name] != nil {
			s.Indexed[name] = f.Context[name]
		}
	}
	return s
}

// filter takes most of its values from one run, or else few filters would let any through.
func (m *market) filter(all []*fact) (q client.Filter) {
	like := pick(m, all...)
	moment := func() time.Time {
		return pick(m, all...).Started.Std().Add(pick(m, 0, time.Microsecond, -20*time.Minute)).Truncate(pick(m, 0, 0, 15*time.Minute))
	}
	q.Where = map[string]string{}
	for range m.random.IntN(4) {
		pick(m,
			func() { q.Machine = like.Machine }, func() { q.Status = like.Status }, func() { q.State = like.State },
			func() { q.Thread = like.Thread }, func() { q.Error = pick(m, needles...) }, func() { q.Search = pick(m, needles...) },
			func() { q.Live = true }, func() { q.Asking = true }, func() { q.Uncompensated = true }, func() { q.Roots = true },
			func() { q.Where["customer"] = cmp.Or(like.field("customer"), pick(m, customers...)) },
			func() { q.Where["size"] = cmp.Or(like.field("size"), "2") }, func() { q.Where["rush"] = cmp.Or(like.field("rush"), "true") },
			func() { q.Where["verdict"] = "pack" },
		)()
	}
	if q.Machine != "order" && len(q.Where) > 0 {
		q.Machine = "" // which may not have the field
	}
	if m.random.IntN(3) == 0 {
		q.Since = moment()
	}
	if until := moment(); m.random.IntN(3) == 0 && until.After(q.Since) {
		q.Until = until
	}
	return q
}

func collect[T any](r *rig, items iter.Seq2[T, error]) (all []T) {
	r.t.Helper()
	for item, err := range items {
		r.check(err)
		all = append(all, item)
	}
	return all
}

func (m *market) same(what string, q client.Filter, want, got any) {
	m.t.Helper()
	if schemas.JSON(want) != schemas.JSON(got) {
		m.t.Fatalf("%s of %+v: %s", what, q, gocmp.Diff(want, got))
	}
}

func (m *market) checkList(all []*fact, q client.Filter) (found int) {
	var want, got []schemas.Summary
	counts := map[string]int{}
	for _, f := range all {
		if f.inTime(q) && f.passes(q) {
			want = append(want, f.summary())
			counts[fmt.Sprint(f.Machine, f.State, f.Status)]++
		}
	}
	q.Oldest, q.Limit = pick(m, true, false), 1+m.random.IntN(20)
	if !q.Oldest {
		slices.Reverse(want)
	}
	for page := collect(m.rig, m.List(m.ctx, q)); page != nil; page = collect(m.rig, m.List(m.ctx, q)) {
		got, q.After = append(got, page...), protocol.CursorAfter(page[len(page)-1])
	}
	m.same("the listing", q, want, got)
	census := map[string]int{}
	for _, c := range collect(m.rig, m.Census(m.ctx, q)) {
		census[fmt.Sprint(c.Machine, c.State, c.Status)] += c.Runs
	}
	m.same("the census", q, counts, census)
	return len(want)
}

// checkTotals expects each run once that started in time, if it or an ancestor passes the rest of the filter.
func (m *market) checkTotals(all []*fact, q client.Filter) {
	by := pick(m, "machine", "agent", "day", "customer", "size")
	zone := pick(m, time.UTC, time.FixedZone("", -7*3600), must(time.LoadLocation("Asia/Kathmandu"))(m.t))
	totals := map[string]schemas.Total{}
	add := func(key string, runs int, usage schemas.Usage) {
		totals[key] = schemas.Total{Key: key, Runs: totals[key].Runs + runs, Usage: totals[key].Usage.Plus(usage)}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range all {
		picked, owner := f, f
		for picked != nil && !picked.passes(q) {
			picked = picked.parent
		}
		for owner.field(by) == "" && owner.parent != nil {
			owner = owner.parent
		}
		if picked == nil || !f.inTime(q) {
			continue
		}
		var own schemas.Usage
		for agent, usage := range m.spent[f.ID] {
			own = own.Plus(usage)
			if by == "agent" {
				add(agent, 1, usage)
			}
		}
		switch {
		case by == "agent":
		case by == "machine":
			add(f.Machine, 1, own)
		case by == "day":
			add(f.Started.Std().In(zone).Format(time.DateOnly), 1, own)
		case owner == f:
			add(f.field(by), 1, own)
		default:
			add(owner.field(by), 0, own)
		}
	}
	want := slices.SortedFunc(maps.Values(totals), func(a, b schemas.Total) int { return strings.Compare(a.Key, b.Key) })
	m.same("the usage by "+by, q, want, collect(m.rig, m.UsageBy(m.ctx, q, by, zone)))
}

func (m *market) checkAll(filters int) (found int) {
	all := m.facts()
	m.checkSums(all)
	m.checkDetails(all)
	for range filters {
		q := m.filter(all)
		found += m.checkList(all, q)
		m.checkTotals(all, q)
	}
	return found
}

func TestFiltersAndUsageAgreeWithALookAtEveryRun(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			m := newMarket(t, seed)
			found, checkEarlier := 0, func() {}
			for round := range 4 {
				for range 45 {
					m.act()
				}
				if round%2 == 1 {
					m.trim()
				}
				found += m.checkAll(50)
				checkEarlier()
				checkEarlier = m.remember()
			}
			m.leader.Close()
			m.lead("") // with a new index
			found += m.checkAll(50)
			if found < 500 {
				t.Errorf("the filters let only %d runs through", found)
			}
		})
	}
}

func TestAListingHasEveryChangeThatWasAcknowledgedBeforeIt(t *testing.T) {
	r := newRig(t)
	r.lead(gate)
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			for i := range 15 {
				id := fmt.Sprintf("r%d-%d-", caller, i)
				after := func(what string, err error, want ...schemas.Status) {
					var got []schemas.Status
					for run, errList := range r.List(r.ctx, client.Filter{Search: id}) {
						got, err = append(got, run.Status), errors.Join(err, errList)
					}
					if err != nil || !slices.Equal(got, want) {
						t.Errorf("after %s, %s is listed as %v, want %v: %v", what, id, got, want, err)
					}
				}
				_, err := r.js.Publish(r.ctx, ns.Input("gate", id), nil)
				after("its start", err, schemas.StatusWaiting)
				if i%2 == 0 {
					_, err = r.js.Publish(r.ctx, ns.Answer(id, "verdict"), []byte("go"))
					after("its answer", err, schemas.StatusCompleted)
				} else {
					after("its cancel", r.Cancel(r.ctx, id), schemas.StatusCancelled)
				}
				after("its purge", r.Purge(r.ctx, id))
			}
		})
	}
	callers.Wait()
}

func TestTotalsOfManyKeysComeInPagesOfOneMoment(t *testing.T) {
	r := newRig(t)
	r.lead(`fsm: { name: tag, initialState: done, context: { tag: { type: string, input: true, index: true } }, states: { done: { terminal: true } } }`)
	start := func(ctx context.Context, tag string) error {
		_, err := r.Start(ctx, client.Start{Machine: "tag", Text: map[string]string{"tag": tag}})
		return err
	}
	var want, got []string
	tags := func(yield func(string, error) bool) {
		for i := 0; i < 1200 && yield(fmt.Sprintf("%04d", i), nil); {
			i++
		}
	}
	r.check(client.Bulk(r.ctx, tags, start, func(tag string, err error) {
		r.check(err)
		want = append(want, tag)
	}))
	for total, err := range r.UsageBy(r.ctx, client.Filter{}, "tag", nil) {
		r.check(err)
		if got == nil {
			r.check(start(r.ctx, "late"))
		}
		got = append(got, total.Key)
	}
	if !slices.Equal(got, want) {
		t.Error(gocmp.Diff(want, got))
	}
}
