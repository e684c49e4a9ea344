package sim

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/machine"
)

// dice is the only source of chance.
type dice struct{ *rand.Rand }

func newDice(seed, stream uint64) dice { return dice{rand.New(rand.NewPCG(seed, stream))} }

func (d dice) chance(percent int) bool { return percent > 0 && d.IntN(100) < percent }

func (d dice) within(limit time.Duration) time.Duration {
	return time.Duration(1+d.Int64N(limit.Microseconds())) * time.Microsecond
}

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// catalog is one revision of three machines, each of which may call those after it.
type catalog struct {
	charts map[string]*chart
	text   string
	set    *machine.Set
}

type program struct {
	// catalogs has the one that the mesh begins with, and the one that an operator may apply.
	catalogs [2]catalog
	agents   []string // that either calls
}

var machines = []string{"m0", "m1", "m2"}

func generate(seed uint64) (*program, error) {
	d, whole := newDice(seed, 0), new(program)
	p := &whole.catalogs
	p[0].charts, p[1].charts = map[string]*chart{}, map[string]*chart{}
	for depth, name := range machines {
		g := generator{dice: d, below: machines[depth+1:], size: pick(d, [][]int{{2, 3, 3, 4}, {1, 2}, {1, 1, 2}}[depth]...), saga: pick(d, 0, 40, 90)}
		p[0].charts[name] = g.chart(name)
		if depth == 0 {
			p[0].charts[name].keys = newDice(seed, 3).keys()
		}
		p[1].charts[name] = g.revise(p[0].charts[name])
	}
	shared := map[string]*chart{}
	entries := d.entries(shared)
	if d.chance(25) {
		shared[ticker] = tickerChart()
	}
	for i := range p {
		maps.Copy(p[i].charts, shared)
		texts := []string{entries}
		for _, name := range slices.Sorted(maps.Keys(p[i].charts)) {
			if c := p[i].charts[name]; !c.preset {
				texts = append(texts, c.yaml())
			}
			whole.agents = append(whole.agents, p[i].charts[name].agents()...)
		}
		var findings machine.Findings
		p[i].text = strings.Join(texts, "---\n")
		p[i].set, findings = machine.Parse(machine.File{Name: "sim.yaml", Data: []byte(p[i].text)})
		if findings.Err() != nil {
			return nil, fmt.Errorf("the generator made a bad definition: %w\n%s", findings, p[i].text)
		}
		hashEntries(p[i].set.Sources)
	}
	slices.Sort(whole.agents)
	whole.agents = slices.Compact(whole.agents)
	return whole, nil
}

// preset is a sequential agent, which only starts call.
const preset = "mp"

// outerOf names the chart of a run that is one call to a preset, so that the preset's retry applies.
func outerOf(name string) string { return name + " outer" }

// entries returns the list of agents, and adds the charts that it stands for.
func (d dice) entries(charts map[string]*chart) string {
	stages, attempts := []string{"w0", pick(d, "w1", machines[1], machines[2])}, pick(d, 1, 2, 3)
	charts[preset] = chain(preset, stages...)
	if attempts > 1 {
		outer := chain(outerOf(preset), preset)
		outer.states[0].attempts, charts[outer.name] = attempts, outer
	}
	text := fmt.Sprintf("agents:\n  - { id: %s, type: sequential, sub_agents: [%s], retry: { attempts: %d } }\n", preset, strings.Join(stages, ", "), attempts)
	charts[helper] = chain(helper, helper)
	text += fmt.Sprintf("  - { id: %s, type: external }\n", helper)
	for _, caller := range callers {
		text += fmt.Sprintf("  - { id: %s, type: external, calls: [%s, %s] }\n", caller, machines[2], helper)
	}
	if d.chance(20) {
		text += fmt.Sprintf("  - { id: w1, type: external, limit: { %s } }\n", pick(d, "concurrency: 2", "rate: 3/s"))
	}
	return text
}

func chain(name string, callees ...string) *chart {
	c := &chart{name: name, preset: true}
	for i, callee := range callees {
		next := append(slices.Clip(callees), "done")[i+1]
		c.states = append(c.states, &state{name: callee, kind: single, callees: []string{callee}, total: 1, need: 1, stage: i, edges: []edge{{to: next}}})
	}
	c.states = append(c.states, &state{name: "done", kind: terminal})
	return c
}

func tickerChart() *chart {
	return &chart{name: ticker, scheduled: true, states: []*state{
		{name: "s0", tag: "s0", kind: single, callees: []string{"w0"}, total: 1, need: 1, edges: []edge{{to: "done"}}}, {name: "done", kind: terminal},
	}}
}

type generator struct {
	dice
	below []string // machines that this one may call
	size  int      // states that are not terminal
	saga  int      // percent of calling states that compensate
}

func (g generator) chart(name string) *chart {
	c := &chart{name: name}
	g.policy(c)
	for i := range g.size {
		c.states = append(c.states, g.state(i))
	}
	done := &state{name: "done", tag: "done", kind: terminal, fragile: g.chance(5)}
	if g.chance(10) {
		done.hooks = []string{enterHook}
	}
	c.states = append(c.states, done, &state{name: "bad", kind: terminal, fails: true})
	return c
}

func (g generator) policy(c *chart) {
	c.timeout = pick(g.dice, 0, 0, 0, 0, 0, 3*time.Second, 30*time.Second, time.Hour)
	c.retention = pick(g.dice, 0, 0, 0, 0, 0, 0, time.Second, 15*time.Second)
	c.budget, c.maxVisits = pick[int64](g.dice, 0, 0, 0, 0, 25, 80), pick(g.dice, 1, 3, 3, 3)
	c.onFailure = pick(g.dice, "", "", "", "", "undo", "hold", "hold", "hold")
}

func (g generator) state(i int) *state {
	s := &state{name: fmt.Sprint("s", i), kind: pick(g.dice, decision, requires, requires, single, single, loop, parallel, forEach, forEach), total: 1, need: 1}
	s.tag = s.name
	switch s.kind {
	case loop:
		s.total, s.need = 2, 2
		s.until = g.chance(50)
		if s.until {
			s.need = 1
		}
	case parallel, forEach:
		s.total, s.concurrency = pick(g.dice, 2, 2, 3), pick(g.dice, 1, 2, 3)
		s.listed = s.kind == forEach && g.chance(60)
		if s.listed {
			s.total = len(firstItems)
		}
		s.need = pick(g.dice, 0, 1, 2, s.total)
	}
	for i := 0; s.kind == forEach && i < s.total; i++ {
		s.items = append(s.items, fmt.Sprint(s.name, ".", i))
	}
	s.fragile = g.chance(8)
	s.emits = s.fragile || g.chance(20)
	g.staff(s)
	g.wire(s, i)
	return s
}

// staff says who does a state's work, and on what terms.
func (g generator) staff(s *state) {
	s.callees, s.needs, s.hooks, s.undo = nil, nil, nil, ""
	if g.chance(38) {
		s.hooks = slices.DeleteFunc(slices.Clone(hookNames), func(hook string) bool { return g.chance(30) || hook != inputHook && g.chance(45) })
	}
	if s.kind == decision {
		return
	}
	s.attempts, s.timeout = pick(g.dice, 1, 1, 2, 3), pick(g.dice, 0, 0, 0, 2*time.Second, 20*time.Second)
	if s.kind == requires {
		all := []need{{field: "verdict", from: pick(g.dice, "judge", "clerk")}, {field: "note", from: g.callee(35, "clerk")}, {field: "ok", from: "user"}, {field: "pings", from: "event"}}
		for _, j := range g.Perm(len(all))[:pick(g.dice, 1, 1, 2, 3)] {
			all[j].optional = s.needs != nil && g.chance(30)
			s.needs = append(s.needs, all[j])
		}
		return
	}
	for len(s.callees) == 0 || s.kind == parallel && len(s.callees) < s.total {
		s.callees = append(s.callees, g.callee(30, pick(g.dice, "w0", "w1")))
	}
	s.into = s.kind != forEach && g.chance(30)
	if g.chance(g.saga) {
		s.undo, s.told = g.callee(8, pick(g.dice, "undo", "undo", "revert")), g.chance(35)
	}
}

func (g generator) callee(percentMachines int, agent string) string {
	if len(g.below) > 0 && g.chance(percentMachines) {
		return pick(g.dice, g.below...)
	}
	return agent
}

// wire gives a state its edges. Only a state's first visit may lead back, so every run is finite.
func (g generator) wire(s *state, i int) {
	next := "done"
	if i+1 < g.size {
		next = fmt.Sprint("s", i+1)
	}
	onward := func() string { return pick(g.dice, next, next, next, "done", "bad") }
	s.edges = nil
	if g.chance(20) {
		s.edges = append(s.edges, edge{to: fmt.Sprint("s", g.IntN(i+1)), guard: firstTime})
	}
	if g.chance(45) {
		s.edges = append(s.edges, edge{to: onward(), guard: pick(g.dice, evenLog, evenLog, verdictA, okA, asked, asked, readsX), priority: g.IntN(2)})
	}
	if g.chance(30) || s.kind != single && g.chance(20) {
		s.edges = append(s.edges, edge{to: onward(), after: pick(g.dice, time.Second, 5*time.Second, time.Minute), priority: g.IntN(2)})
	}
	if s.edges == nil || g.chance(85) {
		s.edges = append(s.edges, edge{to: next})
	}
	for g.chance(25) && len(s.edges) < 5 {
		s.edges = append(s.edges, edge{to: onward(), guard: pick(g.dice, always, always, timedOut, asked), onError: true})
	}
}

// revise edits a chart as its author might. Some edits leave a run no place to go on from.
func (g generator) revise(old *chart) *chart {
	c := *old
	c.states = slices.Clone(c.states)
	if g.chance(30) {
		g.policy(&c)
	}
	for i := range g.size {
		s := *c.states[i]
		if g.chance(50) {
			g.staff(&s)
		}
		if g.chance(40) {
			g.wire(&s, i)
		}
		c.states[i] = &s
		if g.chance(10) {
			c.states[i] = g.state(i)
		}
	}
	if g.chance(35) {
		old := c.states[g.IntN(g.size)].name
		c.rename(old, old+"b")
	}
	return &c
}

func (c *chart) rename(old, name string) {
	c.renamed = map[string]string{old: name}
	for i, shared := range c.states {
		s := *shared
		s.name, s.edges = c.nameOf(s.name), slices.Clone(s.edges)
		for j := range s.edges {
			s.edges[j].to = c.nameOf(s.edges[j].to)
		}
		c.states[i] = &s
	}
}

// nameOf returns the name that a state of the first definitions has here.
func (c *chart) nameOf(state string) string { return cmp.Or(c.renamed[state], state) }
