package scenario

import (
	"fmt"
	"iter"
	"regexp"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/engine/world"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// runID is the id of a test's run, unless a trigger gives it one.
const runID = "test"

// Result is how one test went. It has passed if it has no problems.
type Result struct {
	File     string    `json:"file"`
	Line     int       `json:"line"`
	Name     string    `json:"name"`
	Problems []Problem `json:"problems"`
	// Run is the run as the test left it, or nil if it never began.
	Run *schemas.Run `json:"run,omitempty"`
}

// Problem is a reason why a test fails, at the place in its file that is not borne out.
type Problem struct {
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
	// Difference is nil unless two values were compared.
	*Difference
}

// Difference is two plain values that should have agreed.
type Difference struct {
	Want any `json:"want"`
	Got  any `json:"got"`
}

// Run runs the tests whose names match, and adds the edges that they take to coverage.
func (s *Suite) Run(match *regexp.Regexp, coverage *Coverage) iter.Seq[Result] {
	return func(yield func(Result) bool) {
		for i := range s.tests {
			if t := &s.tests[i]; match.MatchString(t.Name) && !yield(s.run(t, coverage)) {
				return
			}
		}
	}
}

// play is one test as it runs.
type play struct {
	*Suite
	test     *Test
	id       string // of its run
	world    *world.World
	problems []Problem
	// halted means that the run cannot go on as the test has it. What would follow from that is not reported.
	halted bool

	scripts map[string]*script
	uses    map[string]*use // by the keys of the calls that are suspended
	pending []*attempt      // by when they are due
	// resting holds, for each run that has some, when its next retry goes out.
	resting   map[string]schemas.Time
	revisions int
	early     []early
	// ended means that the only timer left is that of policy.retention, which a test has no use for.
	ended bool
}

func (s *Suite) run(t *Test, coverage *Coverage) Result {
	p := &play{
		Suite: s, test: t, id: runID, world: world.New(s.set.Callee), problems: []Problem{},
		scripts: scriptsOf(t), uses: map[string]*use{}, resting: map[string]schemas.Time{},
	}
	p.world.OnCommit = func(ready *engine.Ready) {
		p.committed(ready.Record, ready.Events)
		coverage.add(s, ready.Record.Machine, ready.Events)
	}
	if !p.beginsByMessage() {
		p.must(t, p.begin())
	}
	for i := range t.Steps {
		p.settle(false)
		if !p.halted {
			p.step(&t.Steps[i])
		}
	}
	p.settle(true)
	if !p.halted && p.finishMessages() && !p.halted {
		p.compare(&t.Expect, true)
		p.reportUnused()
	}
	run, _ := p.world.View(p.id) // compare has reported any fault
	return Result{File: s.file.Name, Line: s.file.Position(&t.Name).Line, Name: t.Name, Problems: p.problems, Run: run}
}

func (p *play) report(at any, d *Difference, format string, args ...any) {
	position := p.file.Position(at)
	p.problems = append(p.problems, Problem{position.Line, position.Column, fmt.Sprintf(format, args...), d})
}

// must halts the test if there is an error.
func (p *play) must(at any, err error) bool {
	if err != nil && !p.halted {
		p.report(at, nil, "%v", err)
		p.halted = true
	}
	return err == nil
}

func (p *play) offers(m *compiled.Machine, fields spec.Ordered[any]) map[string]reducer.Offer {
	offers := map[string]reducer.Offer{}
	for i := range fields {
		offers[fields[i].Name] = reducer.Offer{Value: schemas.Value{Inline: p.value(m, &fields[i])}}
	}
	return offers
}
