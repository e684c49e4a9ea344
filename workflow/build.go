package workflow

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/stageworker"
)

// Check returns what `stagebell check` would find in the workflow and its children, all at once, each
// at the line that declares its state or variable. Apply, Serve and Run check first.
func (w *Workflow) Check() machine.Findings { return w.build().findings }

// Machine returns the compiled machine, such as for drawing it, or the errors of [Workflow.Check].
func (w *Workflow) Machine() (*machine.Machine, error) {
	b := w.build()
	if err := b.findings.Err(); err != nil {
		return nil, err
	}
	return b.set.Callee(w.name).Machine, nil
}

// build is a workflow and its children as definitions, with the handlers that they need.
type build struct {
	set      *machine.Set
	handlers map[string]stageworker.Handler
	limits   map[string]limit
	findings machine.Findings
}

func (w *Workflow) build() *build { return w.buildWith(func(*spec.FSM) {}) }

func (w *Workflow) buildWith(adjust func(*spec.FSM)) *build {
	b := &build{handlers: map[string]stageworker.Handler{}, limits: map[string]limit{}}
	for _, member := range w.family() {
		maps.Copy(b.handlers, member.agents)
	}
	var files []machine.File
	for i, member := range w.family() {
		fsm := b.fsm(member)
		adjust(fsm)
		// What is checked is the text that a mesh will store and compile.
		text, err := spec.Definition{FSM: fsm}.Canonical()
		if err != nil {
			b.report(member.place, "a default, a schema, a value of With or of an Effect, or the data of an event is no JSON value: %v", err)
			continue
		}
		files = append(files, machine.File{Name: fmt.Sprint(member.name, "#", i), Data: text, Origin: member.origin})
	}
	set, findings := machine.Parse(append(files, b.limitFiles()...)...)
	b.findings = append(b.findings, findings...)
	slices.SortStableFunc(b.findings, func(x, y machine.Finding) int {
		return cmp.Or(cmp.Compare(x.File, y.File), cmp.Compare(x.Line, y.Line))
	})
	b.set = set
	return b
}

// origin is [machine.File.Origin].
func (w *Workflow) origin(section, entry string) (file string, line int) {
	at := w.place
	if i := slices.IndexFunc(w.vars, func(v *variable) bool { return v.name == entry }); section == "context" && i >= 0 {
		at = w.vars[i].place
	} else if s := w.named[entry]; section == "states" && s != nil {
		at = s.place
	}
	return at.file, at.line
}

func (b *build) report(at place, format string, args ...any) {
	b.findings = append(b.findings, machine.Finding{File: at.file, Line: at.line, Column: 1, Message: fmt.Sprintf(format, args...)})
}

func (b *build) fsm(w *Workflow) *spec.FSM {
	fsm := w.head()
	fsm.Triggers = b.triggers(w)
	declared := map[string]bool{}
	for _, v := range w.vars {
		if declared[v.name] {
			b.report(v.place, "the workflow has a variable %s already: rename this one", v.name)
			continue
		}
		declared[v.name] = true
		decl := v.spec
		decl.Schema = v.schema()
		fsm.Context = append(fsm.Context, spec.Named[spec.FieldSpec]{Name: v.name, Value: decl})
	}
	for _, s := range w.states {
		fsm.InitialState = cmp.Or(fsm.InitialState, s.name)
		fsm.States = append(fsm.States, spec.Named[spec.StateSpec]{Name: s.name, Value: stateBuild{b, fsm, s}.spec()})
	}
	if slices.ContainsFunc(w.states, func(s *State) bool { return len(s.work) > 0 && s.work[0].choices != nil }) {
		fsm.Agents = w.permits()
	}
	return fsm
}

// permits lists every callee with its states. A machine that chooses a name at run time must have that list.
func (w *Workflow) permits() (permits spec.Ordered[spec.Permit]) {
	states := map[string][]string{}
	for _, s := range w.states {
		names := []string{s.spec.Compensate.Call}
		for _, work := range slices.Concat(s.work, s.branches) {
			if work.choices != nil {
				names = append(names, work.choices...)
			} else if !work.function {
				names = append(names, work.callee)
			}
		}
		for _, r := range s.spec.Requires {
			names = append(names, r.From.Agent)
		}
		for _, name := range names {
			if name != "" && !slices.Contains(states[name], s.name) {
				states[name] = append(states[name], s.name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(states)) {
		permits = append(permits, spec.Named[spec.Permit]{Name: name, Value: spec.Permit{CanTransition: states[name]}})
	}
	return permits
}

type stateBuild struct {
	*build
	fsm   *spec.FSM
	state *State
}

// bind serves a function under a name made of its place, and returns the name. No function has none.
// Names are never numbered: a build that added one function would then give old runs another's code.
func (b stateBuild) bind(r role, detail string, action Action) string {
	if action == nil {
		return ""
	}
	name := strings.TrimSuffix(b.fsm.Name+"."+b.state.name+"."+string(r)+"-"+detail, "-")
	if b.handlers[name] != nil {
		b.report(b.state.place, "two functions are bound as %s: tell conditions apart with Named, and branches by their names", name)
		return name
	}
	b.handlers[name], b.fsm.Functions = action.handler(r), append(b.fsm.Functions, name)
	return name
}

func (b stateBuild) spec() spec.StateSpec {
	s := b.state
	decl := s.withFields()
	if len(s.work) > 1 {
		b.report(s.place, "state %s has more than one of Do, Call and Child: give each a state of its own, or use Parallel", s.name)
	}
	if s.mapInput != nil && (decl.ForEach != "" || decl.Loop != nil) {
		b.report(s.place, "state %s has MapInput, which runs once, so every call would get the same input: use Input", s.name)
	}
	for _, method := range s.twice {
		b.report(s.place, "state %s has %s twice: call both from one function", s.name, method)
	}
	for _, work := range slices.Concat(s.work, s.branches) {
		if work.action == nil && (work.function || work.callee == "") {
			b.report(s.place, "state %s is given nothing to do: a function or child is nil, or a callee has no name", s.name)
		}
	}
	var work Work
	if len(s.work) > 0 {
		work = s.work[0]
	}
	work.spec, work.Attach = s.call.spec, s.Attach
	decl.CallSpec = b.call(work)
	for _, branch := range s.branches {
		decl.Parallel = append(decl.Parallel, spec.BranchSpec{Name: cmp.Or(branch.Name, strings.ReplaceAll(branch.callee, ".", "-")), CallSpec: b.call(branch)})
	}
	decl.Hooks = spec.HooksSpec{
		Enter: b.bind(roleEnter, "", s.enter.action()), Input: b.bind(roleInput, "", s.mapInput),
		Output: b.bind(roleOutput, "", s.mapOutput.action()), Exit: b.bind(roleExit, "", s.exit.action()),
	}
	decl.Compensate.Call = cmp.Or(b.bind(roleUndo, "", s.undo.action()), decl.Compensate.Call)
	decl.Transitions, decl.OnError = b.edges(s.edges, ""), b.edges(s.onError, "-on-error")
	if decl.Compensate.Call == "" && decl.Compensate != (spec.CompensateSpec{}) {
		b.report(s.place, "state %s has a Compensate, but no Undo or UndoBy", s.name)
		decl.Compensate = spec.CompensateSpec{}
	}
	b.limit(&decl)
	return decl
}

func (b stateBuild) call(work Work) spec.CallSpec {
	work.spec.Call = cmp.Or(b.bind(roleAction, work.callee, work.action), work.callee)
	for _, v := range work.Attach {
		work.spec.Attach = append(work.spec.Attach, v.field().name)
	}
	return work.spec
}

// edges puts fallbacks after all others, whatever their priorities.
func (b stateBuild) edges(edges []edge, suffix string) (specs []spec.EdgeSpec) {
	var fallbacks []spec.EdgeSpec
	lowest := 0
	for _, e := range edges {
		switch {
		case e.condition != nil:
			r, detail := roleCondition, e.spec.ToState+suffix
			if e.name != "" {
				r, detail = roleNamedCondition, e.name
			}
			name := b.bind(r, detail, e.condition.action())
			e.spec.Guards = append(slices.Clip(e.spec.Guards), spec.GuardSpec{Backend: spec.BackendFunction, Expression: name})
		case e.conditional:
			b.report(b.state.place, "the condition from %s to %s is nil", b.state.name, e.spec.ToState)
		case e.name != "":
			b.report(b.state.place, "the edge from %s to %s is Named, but has no Go condition", b.state.name, e.spec.ToState)
		}
		if e.fallback {
			fallbacks = append(fallbacks, e.spec)
		} else {
			specs, lowest = append(specs, e.spec), min(lowest, e.spec.Priority)
		}
	}
	for _, decl := range fallbacks {
		decl.Priority = lowest
		specs = append(specs, decl)
	}
	return specs
}
