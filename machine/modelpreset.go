package machine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// The presets in this file are led by a model. That model is the machine's one function, and what it
// returns picks the edges. Its prompt and tools stay with the worker that serves it.

func ledByModel(a *schemas.Agent) bool {
	return a.Type == schemas.AgentPlanExecute || a.Type == schemas.AgentSupervisor
}

func (l *loader) modelPreset(u *unit) *Machine {
	a, name := u.agent, u.callee.Name
	p := &presetBuilder{model: name + spec.ModelSuffix}
	if taken := l.byName[p.model]; taken != nil {
		taken.Errorf(taken.at, "%q is the name under which the model of %s is served: choose another id", p.model, name)
	} else if naming.CheckCallee("", name) == nil {
		u.check(u.at, naming.CheckCallee("name of its model", p.model))
	}
	fields := []*compiled.Field{
		{Field: schemas.Field{Name: spec.FieldTranscript, Type: schemas.TypeBlob}, Private: true},
		{Field: schemas.Field{Name: spec.FieldFailure, Type: schemas.TypeString}, Private: true},
		{Field: schemas.Field{Name: spec.FieldPlan, Type: schemas.TypeList}, Private: true},
	}
	p.env = expr.NewEnv(expr.Declarations{Fields: []schemas.Field{fields[2].Field}})

	var m *Machine
	if a.Type == schemas.AgentSupervisor {
		if len(a.SubAgents) == 0 {
			u.need(a, &a.SubAgents, "a supervisor needs sub_agents: list some entries or names, or make it a react agent")
		}
		u.limitStates(&a.SubAgents, len(a.SubAgents)+3)
		m = p.supervisor(name, a.SubAgents)
	} else {
		m = p.planExecute(name)
	}
	m.Functions, m.FieldsByName = map[string]bool{p.model: true}, map[string]*compiled.Field{}
	m.Fields = slices.Concat(fields, u.answerFields(fields))
	for _, f := range m.Fields {
		m.FieldsByName[f.Name] = f
	}
	if a.OutputSchema != nil {
		m.Data = compiled.DataOfOutput
	}
	if a.Budget != nil {
		m.Policy.BudgetTokens, m.Policy.BudgetCost = a.Budget.Tokens, a.Budget.Cost
	}
	return m
}

// answerFields gives each property of output_schema a field, which the model assigns with its answer.
func (u *unit) answerFields(own []*compiled.Field) (fields []*compiled.Field) {
	at := &u.agent.OutputSchema
	names := properties(*at)
	if *at != nil && names == nil && !u.Damaged(at) {
		u.Errorf(at, "the data of a %s agent is an object: make this { type: object, properties: { … } }", u.agent.Type)
	}
	for _, name := range names {
		if u.check(at, naming.Check("property", name)) && slices.ContainsFunc(own, func(f *compiled.Field) bool { return f.Name == name }) {
			u.Errorf(at, "the property %q has the name of one of the preset's own fields: rename it", name)
		}
		fields = append(fields, &compiled.Field{Field: schemas.Field{Name: name, Type: schemas.TypeJSON}})
	}
	return fields
}

func properties(schema json.RawMessage) []string {
	var object struct{ Properties map[string]json.RawMessage }
	_ = json.Unmarshal(schema, &object) // whatever is no such object has none
	return slices.Sorted(maps.Keys(object.Properties))
}

// storedSchema keeps the names of the properties. The rest is written for the model, as a prompt is.
func storedSchema(schema json.RawMessage) json.RawMessage {
	if schema == nil {
		return nil
	}
	names := map[string]any{}
	for _, name := range properties(schema) {
		names[name] = true
	}
	return json.RawMessage(schemas.JSON(map[string]any{"properties": names}))
}

// storedBudget keeps what the run enforces, over its sub-agents too. The model's worker counts the steps.
func storedBudget(b *schemas.AgentBudget) *schemas.AgentBudget {
	if b == nil || b.Budget == (schemas.Budget{}) {
		return nil
	}
	return &schemas.AgentBudget{Budget: b.Budget}
}

// modelOf returns the entry from which a worker serves a preset's model.
func (l *loader) modelOf(u *unit) *schemas.Agent {
	entry := *u.agent
	entry.SubAgents = make([]schemas.SubAgent, len(u.agent.SubAgents))
	for i, sub := range u.agent.SubAgents {
		told := &entry.SubAgents[i]
		told.Name, told.Remembers = sub.Name, l.remembers(sub.Name, map[string]bool{})
		if defined := l.byName[sub.Name]; defined != nil && defined.fsm != nil {
			told.Description = defined.fsm.Description
		} else if defined != nil {
			told.Description = defined.agent.Description
		}
	}
	return &entry
}

func (l *loader) remembers(name string, seen map[string]bool) bool {
	u := l.byName[name]
	if u == nil || seen[name] {
		return false
	}
	seen[name] = true
	return u.agent != nil && u.agent.Memory != nil || slices.ContainsFunc(u.uses, func(used use) bool { return l.remembers(used.name, seen) })
}

type presetBuilder struct {
	model string
	env   *expr.Env
}

// supervisor goes back and forth between its model and the sub-agents. The model's data.tasks lists
// the { agent, task } to hand out next, and is empty with the answer.
func (p *presetBuilder) supervisor(name string, subs []schemas.SubAgent) *Machine {
	var names []string
	for _, sub := range subs {
		// A faulty name has been reported, and may not fit into a guard.
		if naming.CheckCallee("", sub.Name) == nil && !slices.Contains(names, sub.Name) {
			names = append(names, sub.Name)
		}
	}
	decide := p.asking("decide")
	together := &compiled.State{
		Name: "together", Kind: compiled.ForEach, Counted: true, Concurrency: defaultConcurrency, Join: compiled.Join{Settled: true},
		Items: own(p.env.List("data.tasks", 0)),
		Calls: []compiled.Call{{Chosen: p.template("{{ item.agent }}", expr.Item), Choices: names, Input: p.template("{{ item.task }}", expr.Item)}},
	}
	states, task := []*compiled.State{decide, together}, p.template("{{ data.tasks[0].task }}", 0)
	for _, sub := range names {
		states = append(states, &compiled.State{Name: compiled.OwnID(sub), Kind: compiled.Single, Counted: true, Calls: []compiled.Call{{Callee: sub, Name: compiled.OwnID(sub), Input: task}}})
	}
	m := compiled.Chain(name, states...)

	out := []*compiled.Edge{p.edge(m.States[len(states)], "size(data.tasks) == 0"), p.edge(together, "size(data.tasks) > 1")}
	failure := []compiled.Action{{Assign: []compiled.Binding{{Name: spec.FieldFailure, Value: own(p.env.Tree("{{ error.kind }}: {{ error.message }}", 0))}}}}
	for i, alone := range states[2:] {
		out = append(out, p.edge(alone, fmt.Sprintf("data.tasks[0].agent == %q", names[i])))
		alone.OnError = []*compiled.Edge{{ID: 2, To: decide, OnTransition: failure}}
		connect(alone, &compiled.Edge{To: decide})
	}
	connect(decide, out...)
	connect(together, &compiled.Edge{To: decide})
	return m
}

// planExecute calls its model once for the plan, once for each step, and once for the answer.
func (p *presetBuilder) planExecute(name string) *Machine {
	plan, execute, answer := p.asking(spec.StatePlan), p.asking(spec.StateExecute), p.asking(spec.StateAnswer)
	replan := &compiled.State{Name: "replan", Kind: compiled.Decision, Counted: true}
	m := compiled.Chain(name, plan, execute, replan, answer)

	const steps = "context." + spec.FieldPlan
	planned := []compiled.Action{{Emit: &compiled.Emit{Type: "planned", Data: own(p.env.Tree(map[string]any{"steps": "{{ " + steps + " + [] }}"}, 0))}}}
	plan.OnExit, replan.OnExit = planned, planned
	onward := func() []*compiled.Edge { return []*compiled.Edge{p.edge(execute, "has("+steps+")"), {To: answer}} }
	connect(plan, onward()...)
	connect(execute, append([]*compiled.Edge{p.edge(replan, "has(data.replanned)")}, onward()...)...)
	connect(replan, onward()...)
	return m
}

// asking makes a state that calls the model. Counting its visits gives each one a key of its own.
func (p *presetBuilder) asking(state string) *compiled.State {
	return &compiled.State{Name: state, Kind: compiled.Single, Counted: true, Calls: []compiled.Call{{Callee: p.model, Name: "model", Input: p.template("{{ input }}", 0)}}}
}

func (p *presetBuilder) template(source string, extra expr.Extra) *expr.Template {
	return own(p.env.Template(source, extra))
}

func (p *presetBuilder) edge(to *compiled.State, guard string) *compiled.Edge {
	return &compiled.Edge{To: to, Guards: []compiled.Guard{{Expr: own(p.env.Condition(guard, 0))}}}
}

func connect(from *compiled.State, edges ...*compiled.Edge) {
	for i, e := range edges {
		e.ID = i + 1
	}
	from.Transitions = edges
}

// own takes an expression that is written in this file, and so has no problems.
func own[T any](compiled T, problems []expr.Problem) T {
	if len(problems) > 0 {
		panic("machine: a preset's own expression: " + problems[0].Message)
	}
	return compiled
}
