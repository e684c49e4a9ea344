package sim

import (
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
)

// position is where a run must be, and what its fields must hold. A fork inherits it.
type position struct {
	chart  *chart
	state  *state
	number int // of the visit
	visits map[string]int
	visit

	runInput, output  string // the last that a call has given
	log, trail, pings []string
	items             []string
	verdict, ok, note string
	x                 bool
	out               string
	outUnsure         bool // a call that may clear out has begun since it was written
}

type visit struct {
	entered     schemas.Time
	asked       schemas.Time // when the run said that it waits for a person
	entering    bool         // onEnter has stopped at its fragile action
	trailBefore int          // its length before onEnter
	exits       int          // times that onExit has run
	// cleared has what onEnter found in the fields that it cleared.
	cleared map[string]string

	finished   map[int]bool // calls with a result: true for a success, false for a settled failure
	begun      int          // past the last call that has been made
	firstItems []string     // of a forEach, as they were first listed
	outdated   bool         // an operator has given other items, which have yet to be listed
	again      map[int]int  // how often a finished call has been made again
	hooked     []string
	// beforeHook has what the enter hook found in the fields that it was the last to write.
	beforeHook  map[string][]string
	remapped    bool   // an operator has set a field, so the hooks before the work may run again
	reasked     bool   // and the finished calls too, if that changes their input
	input       string // from the input hook
	decided     string // the condition's verdict on the fields as they are
	wasAnswered bool
	raised      schemas.Kind

	migrated bool
	keyed    string // the state's name in the keys of its calls, if a migration has changed it
	resumed  bool   // after visit_limit, with its edge chosen already
}

func (p position) clone() position {
	p.visits = maps.Clone(p.visits) // a fork has a visit of its own
	p.log, p.trail, p.pings = slices.Clip(p.log), slices.Clip(p.trail), slices.Clip(p.pings)
	return p
}

func (p *position) stateName() string {
	if p.state == nil {
		return ""
	}
	return p.state.name
}

func (p *position) write(field, text, by string) {
	if list := p.list(field); list != nil {
		p.replace(field, append(slices.Clip(*list), text), by)
	} else {
		*p.text(field) = text
	}
}

func (p *position) replace(field string, items []string, by string) {
	delete(p.beforeHook, field)
	if by == enterHook {
		if p.beforeHook == nil {
			p.beforeHook = map[string][]string{}
		}
		p.beforeHook[field] = *p.list(field)
	}
	*p.list(field) = items
}

// assign follows a function that replaces pings. What has come since its copy was made stays.
func (r revision) assign(j *job, assigned []any) {
	seen := len(j.pings)
	must(seen <= len(r.pings) && sameTexts(j.pings, r.pings[:seen]), intact, "a function is shown pings as they never were")
	if seen < len(r.pings) {
		r.reach("write kept over an assign")
	}
	var pings []string
	for _, text := range assigned {
		pings = append(pings, text.(string))
	}
	r.replace("pings", append(pings, r.pings[seen:]...), j.Agent)
}

func sameTexts(got []any, want []string) bool {
	return slices.EqualFunc(got, want, func(a any, b string) bool { return a == b })
}

func (p *position) list(field string) *[]string {
	switch field {
	case "log":
		return &p.log
	case "pings":
		return &p.pings
	}
	return nil
}

func (p *position) text(field string) *string {
	switch field {
	case "verdict":
		return &p.verdict
	case "ok":
		return &p.ok
	}
	return &p.note
}

func (p *position) has(field string) bool {
	if field == "pings" {
		return len(p.pings) > 0
	}
	return *p.text(field) != ""
}

func (p *position) expectsAnswer() bool {
	return p.state.asks("event", "pings") || p.state.asks("user", "ok") && p.ok == ""
}

func (r revision) enter(e *schemas.Event) {
	if r.state == nil {
		must(e.State == r.chart.states[0].name, declared, "a run begins in %s", e.State)
		r.visits = map[string]int{}
	} else {
		r.checkEdge(e)
	}
	r.state, r.visit, r.halted = r.chart.state(e.State), visit{entered: e.Time}, nil
	r.number++
	r.visits[e.State]++
	r.reach(string(r.state.kind))
	r.onEnter()
}

func (p *position) onEnter() {
	if p.state.listed {
		p.state = p.state.over(p.items)
	}
	p.cleared = map[string]string{}
	for _, n := range p.state.needs {
		if n.from != "event" {
			p.cleared[n.field] = *p.text(n.field)
			p.write(n.field, "", "")
		}
	}
	p.trailBefore, p.entering = len(p.trail), p.state.fragile
	if p.entering {
		p.trail = append(p.trail, p.state.tag)
	}
	p.finishEntering()
}

// takeBackEntering is for a fork, which begins with the fields as they were before onEnter.
func (p *position) takeBackEntering() {
	p.trail = slices.Clip(p.trail[:p.trailBefore])
	for field, was := range p.cleared {
		*p.text(field) = was
	}
}

func (p *position) finishEntering() {
	if p.entering && p.x {
		p.trail, p.entering = append(p.trail, "past"), false
	}
}

func (r revision) checkEdge(e *schemas.Event) {
	s := r.state
	must(e.Edge >= 1 && e.Edge <= len(s.edges) && s.edges[e.Edge-1].to == e.State, declared, "%s has no such edge to %s", s.name, e.State)
	taken := s.edges[e.Edge-1]
	must(taken.onError == (r.raised != ""), declared, "an onError edge is taken without an error, or another after one")
	must(!s.emits || taken.onError || r.exits == 1, once, "onExit has run %d times", r.exits)
	switch {
	case r.resumed:
		return
	case taken.onError:
		r.reach("onError edge")
	case taken.after > 0:
		r.reach("timed edge")
		must(e.Time >= r.entered.Add(taken.after), declared, "a timed edge is taken early")
		r.checkAnswersBefore(r.entered.Add(taken.after))
		return
	default:
		must(r.workDone(), declared, "an edge leaves %s before its work is done", s.name)
	}
	must(r.holds(taken.guard), declared, "the guard of edge %d of %s does not hold", e.Edge, s.name)
	for i, other := range s.edges {
		if other.onError == taken.onError && other.after == 0 && (other.priority > taken.priority || other.priority == taken.priority && i < e.Edge-1) {
			must(!r.holds(other.guard) && (other.guard != asked || r.decided != ""), declared, "edge %d of %s comes first", i+1, s.name)
		}
	}
}

func (p *position) holds(g guard) bool {
	switch g {
	case evenLog:
		return len(p.log)%2 == 0
	case verdictA:
		return p.verdict == "a"
	case okA:
		return strings.HasPrefix(p.ok, "a")
	case readsX:
		return p.x
	case firstTime:
		return p.visits[p.state.name] < 2
	case timedOut:
		return p.raised == schemas.KindTimeout
	case asked:
		return p.decided == "true"
	}
	return true
}

func (p *position) successes() (count int) {
	for _, succeeded := range p.finished {
		if succeeded {
			count++
		}
	}
	return count
}

func (p *position) workDone() bool {
	s := p.state
	switch {
	case p.entering, !p.migrated && !slices.Equal(p.hooked, s.hooks):
		return false
	case s.callees == nil:
		return !slices.ContainsFunc(s.needs, func(n need) bool { return !n.optional && !p.has(n.field) })
	case s.need == 0:
		return len(p.finished) == s.total
	}
	return p.successes() >= s.need
}

// checkFields compares the record's context with all the writes that were allowed, each made once.
func (r revision) checkFields() {
	present := 0
	field := func(name string) any {
		v, found := r.record.Context[name]
		if found {
			present++
		}
		return r.load(v)
	}
	list := func(name string, want []string) {
		got, _ := field(name).([]any)
		if !sameTexts(got, want) {
			must(false, once, "%s is %v, and should be %v", name, got, want)
		}
	}
	text := func(name, want string, mayBeCleared bool) {
		if got, _ := field(name).(string); got != want && (got != "" || !mayBeCleared) {
			must(false, owners, "%s is %.40q, and should be %.40q", name, got, want)
		}
	}
	list("log", r.log)
	list("trail", r.trail)
	list("pings", r.pings)
	list("items", r.items)
	text("verdict", r.verdict, false)
	text("ok", r.ok, false)
	text("note", r.note, false)
	text("out", r.out, r.outUnsure)
	must((field("x") != nil) == r.x && present == len(r.record.Context), owners, "the record has a field that nobody gave")
}

func (r revision) load(v schemas.Value) any {
	if v.Ref == nil && v.Log == nil {
		return v.Inline
	}
	plain, err := refs.Load(v, r.loader(r.record))
	sound(err)
	return plain
}
