package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// chart is a machine as the generator meant it.
type chart struct {
	name      string
	states    []*state // the first is the initial one
	timeout   time.Duration
	retention time.Duration
	budget    int64
	maxVisits int
	onFailure string
	keys      keys
	// renamed gives, by their names in the first definitions, the states that have another.
	renamed map[string]string
	// preset means that it has no fields, and that each call is given the last output.
	preset, scheduled bool
}

type kind string

const (
	decision kind = "decision"
	requires kind = "requires"
	single   kind = "call"
	loop     kind = "loop"
	parallel kind = "parallel"
	forEach  kind = "forEach"
	terminal kind = "terminal"
)

type state struct {
	// tag is its name in the first definitions, and is what it sends and writes.
	name, tag string
	kind      kind

	callees     []string // one, or one for each parallel branch
	total       int      // branches, items or rounds
	need        int      // successes that end the work; 0 is a settled join
	concurrency int
	items       []string // of a forEach
	listed      bool     // those are the field items
	stage       int      // of a preset, which its calls count from
	until       bool
	into        bool // the first callee's output goes to the field out
	needs       []need

	attempts int
	timeout  time.Duration
	undo     string
	told     bool // the compensation has an input, and a retry, of its own
	hooks    []string
	fragile  bool // an action in the middle of onEnter fails until an operator sets the field x
	emits    bool // on its way out
	fails    bool
	edges    []edge // transitions, then onError edges; an edge's ID is its place from 1
}

// need is a field that a state requires from "user", "event" or an agent.
type need struct {
	field, from string
	optional    bool
}

type edge struct {
	to       string
	guard    guard
	after    time.Duration
	priority int
	onError  bool
}

type guard string

const (
	always    guard = ""
	evenLog   guard = "size(context.log) % 2 == 0"
	verdictA  guard = "context.verdict == 'a'"
	okA       guard = "context.ok.startsWith('a')"
	readsX    guard = "context.x > 0"
	firstTime guard = "visits.%s < 2"
	timedOut  guard = "error.kind == 'timeout'"
	asked     guard = condition
)

// The machines' own functions. A hook is named for its place.
const (
	condition = "cond"
	enterHook = "enter"
	inputHook = "input"
)

// emitted is the type of the one event that machines emit.
const emitted = "left"

// toldAttempts is how often a compensation in the long form is tried.
const toldAttempts = 2

// firstItems is the default of the field items.
var firstItems = []string{"i0", "i1", "i2"}

var hookNames = []string{enterHook, inputHook, "output", "exit"}

func isMachine(name string) bool { return name[0] == 'm' }

func (c *chart) state(name string) *state {
	if i := slices.IndexFunc(c.states, func(s *state) bool { return s.name == name }); i >= 0 {
		return c.states[i]
	}
	return nil
}

// agents names those that it calls, perhaps more than once.
func (c *chart) agents() (names []string) {
	for _, s := range c.states {
		names = append(slices.Concat(names, s.callees, s.hooks), s.undo)
		for _, n := range s.needs {
			names = append(names, n.from)
		}
		if slices.ContainsFunc(s.edges, func(e edge) bool { return e.guard == asked }) {
			names = append(names, condition)
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || name == "user" || name == "event" || isMachine(name) })
}

// hears reports whether other systems may write the field pings.
func (c *chart) hears() bool {
	return slices.ContainsFunc(c.states, func(s *state) bool { return s.asks("event", "pings") })
}

func (s *state) asks(from, field string) bool {
	return slices.ContainsFunc(s.needs, func(n need) bool { return n.from == from && n.field == field })
}

func (s *state) callee(index int) string { return s.callees[index%len(s.callees)] }

// input is what one of the state's calls is given, unless a hook says otherwise.
func (s *state) input(index int) string {
	switch s.kind {
	case forEach:
		return s.items[index]
	case parallel:
		return s.tag + "." + string(rune('0'+index))
	}
	return s.tag
}

// over returns a chart's forEach as it is in a visit that has listed some items.
func (s *state) over(items []string) *state {
	visited := *s
	visited.items, visited.total = items, len(items)
	if s.need == s.total {
		visited.need = len(items)
	}
	return &visited
}

// flow builds a YAML mapping on one line.
type flow []string

func (f *flow) add(when bool, format string, args ...any) {
	if when {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

func (f flow) items() string  { return strings.Join(f, ", ") }
func (f flow) String() string { return "{ " + f.items() + " }" }

func (c *chart) yaml() string {
	var policy flow
	policy.add(true, "maxExchangesPerAgentPerStage: 3, maxVisits: %d", c.maxVisits)
	policy.add(c.timeout > 0, "timeout: %dms", c.timeout.Milliseconds())
	policy.add(c.retention > 0, "retention: %dms", c.retention.Milliseconds())
	policy.add(c.onFailure != "", "onFailure: %s", c.onFailure)
	policy.add(c.keys.max > 0, "%s", c.keys.yaml())
	policy.add(c.budget > 0, "budget: { tokens: %d }", c.budget)
	text := fmt.Sprintf(`fsm:
  name: %s
  initialState: %s
  functions: [%s, %s]
  policy: %s
  context: { log: { type: list }, trail: { type: list }, pings: { type: list }, out: { type: string }, note: { type: string },
    verdict: { type: enum, values: [a, b] }, ok: { type: string }, x: { type: int }, items: { type: list, default: [%s] } }
  states:
`, c.name, c.states[0].name, condition, strings.Join(hookNames, ", "), policy, strings.Join(firstItems, ", "))
	for _, s := range c.states {
		text += fmt.Sprintf("    %s: %s\n", s.name, s.yaml())
	}
	if c.scheduled {
		text += fmt.Sprintf("  schedule: { cron: %q, input: %s }\n", tickCron, tickInput)
	}
	return text
}

func (s *state) yaml() flow {
	var f, named, entry, needs, transitions, onError flow
	s.work(&f)
	f.add(s.attempts > 1, "retry: { attempts: %d, backoff: 1s }", s.attempts)
	f.add(s.timeout > 0, "timeout: %dms", s.timeout.Milliseconds())
	f.add(s.undo != "" && !s.told, "compensate: %s", s.undo)
	f.add(s.undo != "" && s.told, `compensate: { call: %s, input: { done: "{{ undo.finished }}", texts: ["{{ undo.input }}", "{{ output }}"] }, retry: { attempts: %d, backoff: 1s } }`,
		s.undo, toldAttempts)
	for _, hook := range s.hooks {
		named.add(true, "%s: %[1]s", hook)
	}
	f.add(named != nil, "hooks: %s", named)
	for _, n := range s.needs {
		from := n.from
		if from != "user" && from != "event" {
			from = "{ agent: " + from + " }"
		}
		needs.add(true, "{ name: %s, from: %s, required: %t }", n.field, from, !n.optional)
		entry.add(n.from != "event", `{ assign: { %s: "" } }`, n.field)
	}
	f.add(needs != nil, "requires: [%s]", needs.items())
	entry.add(s.fragile, `{ append: { trail: %s } }, { assign: { x: "{{ context.x + 0 }}" } }, { append: { trail: past } }`, s.tag)
	f.add(entry != nil, "onEnter: [%s]", entry.items())
	f.add(s.emits, "onExit: [{ emit: { type: %s } }]", emitted)
	for _, e := range s.edges {
		transitions.add(!e.onError, "%s", e.yaml(s))
		onError.add(e.onError, "%s", e.yaml(s))
	}
	f.add(transitions != nil, "transitions: [%s]", transitions.items())
	f.add(onError != nil, "onError: [%s]", onError.items())
	return f
}

func (s *state) work(f *flow) {
	call := func(f *flow, i int) {
		f.add(true, "call: %s", s.callee(i))
		f.add(s.kind != forEach, "input: %s", s.input(i))
		f.add(s.kind == forEach, `input: "{{ item }}"`)
		f.add(!isMachine(s.callee(i)), "writes: [log]")
		f.add(s.into && i == 0, "into: out")
	}
	var list flow
	switch s.kind {
	case terminal:
		f.add(s.fails, "terminal: true, fail: no good")
		f.add(!s.fails, `terminal: true, output: "of {{ run.id }}"`)
	case single, loop:
		call(f, 0)
		f.add(s.kind == loop && !s.until, "loop: { max: %d }", s.total)
		f.add(s.kind == loop && s.until, "loop: { max: %d, until: %q }", s.total, evenLog)
	case parallel:
		for i := range s.total {
			branch := flow{fmt.Sprint("name: b", i)}
			call(&branch, i)
			list.add(true, "%s", branch)
		}
		f.add(true, "parallel: [%s]", list.items())
	case forEach:
		call(f, 0)
		for i := range s.total {
			list.add(true, "'%s'", s.input(i))
		}
		f.add(!s.listed, `forEach: "[%s]"`, list.items())
		f.add(s.listed, "forEach: context.items")
		f.add(true, "concurrency: %d", s.concurrency)
	}
	if s.kind == parallel || s.kind == forEach {
		f.add(true, "join: %s", cmp.Or(map[int]string{0: "settled", 1: "any", s.total: "all"}[s.need], fmt.Sprint(s.need)))
	}
}

func (e edge) yaml(from *state) flow {
	f := flow{"toState: " + e.to}
	switch e.guard {
	case always:
	case asked:
		f.add(true, "guards: [{ backend: function, expression: %s }]", condition)
	default:
		f.add(true, "guards: [%q]", strings.Replace(string(e.guard), "%s", from.name, 1))
	}
	f.add(e.after > 0, "after: %dms", e.after.Milliseconds())
	f.add(e.priority > 0, "priority: %d", e.priority)
	return f
}
