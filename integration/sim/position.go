package sim

import (
	"maps"
	"slices"

	"github.com/stagebell/stagebell/schemas"
)

// position is where a run must be, and what its fields must hold. A fork inherits it.
type position struct {
	chart  *chart
	state  *state
	number int // of the visit
	visits map[string]int
	visit

	log, trail, pings []string
	verdict, ok, note string
	x                 bool
	out               string
	outDoubted        bool // a call that may clear out has begun since it was written
}

type visit struct {
	entered     schemas.Time
	asked       schemas.Time // when the run said that it waits for a person
	entering    bool         // onEnter has stopped at its fragile action
	trailBefore int          // its length before onEnter
	exits       int          // times that onExit has run

	finished    map[int]bool // calls with a result: true for a success, false for a settled failure
	hooked      []string
	remapped    bool   // an operator has set a field, so the input hook may run again
	input       string // from the input hook
	decided     string // the condition's verdict on the fields as they are
	wasAnswered bool
	raised      schemas.Kind

	migrated bool
	resumed  bool // after visit_limit, with its edge chosen already
}

func (p position) clone() position {
	p.visits, p.finished = maps.Clone(p.visits), maps.Clone(p.finished)
	p.log, p.trail, p.pings, p.hooked = slices.Clip(p.log), slices.Clip(p.trail), slices.Clip(p.pings), slices.Clip(p.hooked)
	return p
}

func (p *position) stateName() string {
	if p.state == nil {
		return ""
	}
	return p.state.name
}

func (p *position) write(field, text string) {
	switch field {
	case "log":
		p.log = append(p.log, text)
	case "pings":
		p.pings = append(p.pings, text)
	default:
		*p.text(field) = text
	}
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
	for _, n := range p.state.needs {
		if n.from != "event" {
			p.write(n.field, "")
		}
	}
	p.trailBefore, p.entering = len(p.trail), p.state.fragile
	if p.entering {
		p.trail = append(p.trail, p.state.name)
	}
	p.finishEntering()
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
	must(!s.fragile || taken.onError || r.exits == 1, once, "onExit has run %d times", r.exits)
	switch {
	case r.resumed:
		return
	case taken.onError:
		r.reach("onError edge")
	case taken.after > 0:
		r.reach("timed edge")
		r.checkTimer(e, r.entered.Add(taken.after))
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

func (r revision) checkTimer(e *schemas.Event, due schemas.Time) {
	must(e.Time >= due, declared, "a timed edge is taken early")
	for _, a := range r.answers {
		waited := r.asked != 0 && a.stamp > r.asked && a.stamp < due && a.field == "ok" && (a.visit == 0 || a.visit == r.number)
		must(!waited || r.wasAnswered || r.migrated || r.clockWentBack, onTime, "a timed edge passes over answer %s", a.request)
	}
}

func (p *position) holds(g guard) bool {
	switch g {
	case evenLog:
		return len(p.log)%2 == 0
	case verdictA:
		return p.verdict == "a"
	case okA:
		return p.ok == "a"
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
		if !slices.EqualFunc(got, want, func(a any, b string) bool { return a == b }) {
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
	text("verdict", r.verdict, false)
	text("ok", r.ok, false)
	text("note", r.note, false)
	text("out", r.out, r.outDoubted)
	must((field("x") != nil) == r.x && present == len(r.record.Context), owners, "the record has a field that nobody gave")
}

func (r revision) load(v schemas.Value) any {
	if v.Ref == nil && v.Log == nil {
		return v.Inline
	}
	plain, err := v.Load(r.mesh.loader(r.record.Root()))
	sound(err)
	return plain
}
