package scenario

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/engine/world"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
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

func (p *play) begin() error {
	input, fields := schemas.Value{Inline: p.text(&p.test.Input)}, p.offers(p.root, p.test.Context)
	if p.test.From == nil {
		return p.world.Apply(p.id, reducer.Start{Machine: p.root.Name, Input: input, Fields: fields})
	}
	if err := p.world.Put(p.entering(p.test.From, input, fields)); err != nil {
		return err
	}
	return p.world.Apply(p.id, reducer.Tick{})
}

// entering makes the record of a run that has just come to a state, and has yet to run its onEnter.
func (p *play) entering(from *Beginning, input schemas.Value, fields map[string]reducer.Offer) *stored.Record {
	now, name := p.world.Now, codec.Pack(from.State)
	record := &stored.Record{
		V: stored.Format, ID: p.id, Machine: p.root.Name, Status: schemas.StatusRunning, Started: now, Input: input,
		State: from.State, Visit: stored.Visit{Entered: now, Entering: true},
		Path:    schemas.Log{Count: 1, Bytes: int64(len(name))},
		Context: map[string]schemas.Value{}, Visits: map[string][2]int{},
	}
	record.Path.Tail = append(record.Path.Tail, name)
	if timeout := p.root.Policy.Timeout; timeout > 0 {
		record.Deadline = now.Add(timeout)
	}
	if from.Output != nil {
		record.Output = &schemas.Value{Inline: p.text(&from.Output)}
	}
	if from.Data != nil {
		record.Data = &schemas.Value{Inline: from.Data}
	}
	for _, visits := range from.Visits {
		record.Visits[visits.Name] = [2]int{visits.Value, visits.Value}
	}
	visits := record.Visits[from.State][0] + 1
	record.Visits[from.State] = [2]int{visits, visits}
	for _, f := range p.root.Fields {
		value := f.Default
		if offer, given := fields[f.Name]; given {
			value, _ = fieldtype.Fit(f.Field, offer.Value.Inline) // checked on loading
		}
		if text, isText := value.(string); isText && f.Type == schemas.TypeBlob {
			record.Context[f.Name] = schemas.Value{Ref: new(p.world.Upload(p.id, []byte(text), schemas.FormatBlob))}
		} else if value != nil {
			record.Context[f.Name] = schemas.Value{Inline: value}
		}
	}
	return record
}

func (p *play) step(m *Move) {
	switch {
	case m.Expect != nil:
		p.compare(m.Expect, false)
	case m.Wait != nil:
		end := p.world.Now.Add(time.Duration(*m.Wait))
		p.until(end)
		p.world.Now = end
	case m.Trigger != "":
		p.message(m)
	case m.Cancel:
		p.must(m, p.world.Apply(p.id, reducer.Cancel{}))
	case m.Retry:
		p.must(m, p.world.Apply(p.id, reducer.Retry{}))
	default:
		p.answer(m)
	}
}

// answer goes to the first run that waits for its first field, or else to the root.
func (p *play) answer(m *Move) {
	run, err := p.world.View(p.id)
	if !p.must(m, err) {
		return
	}
	id, open := p.id, slices.DeleteFunc(run.Waiting, func(w schemas.Waiting) bool { return w.From == schemas.FromAgent })
	if i := slices.IndexFunc(open, func(w schemas.Waiting) bool { return nameOf(w) == m.Answer[0].Name }); i >= 0 {
		id = open[i].Run
	}
	record, err := p.world.Record(id)
	if !p.must(m, err) {
		return
	}
	offers := p.offers(p.set.Callee(record.Machine).Runs(false), m.Answer)
	for _, w := range open {
		if offer, given := offers[w.Tool]; given && w.Run == id {
			offers[w.Field] = offer
			delete(offers, w.Tool)
		}
	}
	p.judge(m, "answer", p.world.Apply(id, reducer.Answer{Fields: offers, Stamp: p.world.Now}))
}

// judge compares what has come of a step's answer or message with what the step expects.
func (p *play) judge(m *Move, what string, refusal error) {
	switch {
	case m.Refused == nil && refusal != nil:
		p.must(m, fmt.Errorf("the %s was refused: %w", what, refusal))
	case m.Refused != nil && refusal == nil:
		p.report(&m.Refused, nil, "the %s was taken, and not refused", what)
		p.halted = true
	case refusal != nil:
		p.compareText(&m.Refused, "the reason for the refusal", m.Refused, refusal.Error())
	}
}
