package machine

import (
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/decode"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// compiler compiles one fsm block. It goes on after an error, with the likeliest meaning or none, so
// that later checks still find what else is wrong; the machine is then thrown away.
type compiler struct {
	expressions
	loader *loader
	m      *Machine

	fieldNames, stateNames, agentNames []string
	nodes                              []*node // one for each state
	nodeOf                             map[*compiled.State]*node
	permitted                          map[permit]bool
	permittedIn                        map[*compiled.State][]string
	listed                             map[string]*spec.Permit
	untyped                            map[*compiled.Field]bool // their type could not be read
	// unsure means that an edge or a state could not be read, so the graph may not be what was meant.
	unsure bool
}

type permit struct {
	agent string
	state *compiled.State
}

// declareMachine compiles all that comes before the states.
func (l *loader) declareMachine(u *unit) *compiler {
	decl := u.fsm
	m := &Machine{
		Name: decl.Name, Version: decl.Version, Description: decl.Description, Policy: u.policy(&decl.Policy), Schedule: u.schedule(decl.Schedule),
		FieldsByName: map[string]*compiled.Field{}, StatesByName: map[string]*compiled.State{},
	}
	u.callee.Machine = m
	u.verbatimMachine(decl)
	c := &compiler{expressions: expressions{unit: u}, loader: l, m: m, nodeOf: map[*compiled.State]*node{}, untyped: map[*compiled.Field]bool{}}
	indexed := 0
	for i := range decl.Context {
		f := u.declareField(&decl.Context[i])
		if f.Index {
			indexed++
			if indexed == schemas.MaxIndexed+1 {
				u.Errorf(&decl.Context[i].Value.Index, "a machine may index at most %d fields: take index off one", schemas.MaxIndexed)
			}
		}
		c.untyped[f] = f.Type != decl.Context[i].Value.Type
		m.Fields, m.FieldsByName[f.Name], c.fieldNames = append(m.Fields, f), f, append(c.fieldNames, f.Name)
	}
	for i, name := range decl.Functions {
		if m.Functions == nil {
			m.Functions = map[string]bool{}
		}
		if m.Functions[name] {
			u.Errorf(&decl.Functions[i], "the function %q is listed twice: remove one", name)
		}
		u.check(&decl.Functions[i], naming.CheckCallee("function name", name))
		m.Functions[name] = true
	}
	return c
}

// fieldsUnread reports whether the machine's context could not be read, so that any field would seem unknown.
func (u *unit) fieldsUnread() bool {
	return u.fsm != nil && (u.Bad(&u.fsm.Context) || u.Partial(u.fsm) && !u.Has(&u.fsm.Context))
}

func (u *unit) limitStates(at any, n int) bool {
	if n > schemas.MaxStates {
		u.Errorf(at, "this makes %d states, and the limit is %d: move some into a machine of their own", n, schemas.MaxStates)
	}
	return n <= schemas.MaxStates
}

func (c *compiler) compile() {
	decl := c.fsm
	if len(decl.States) == 0 {
		c.Errorf(&decl.States, "the machine has no states: add at least one")
		return
	}
	if !c.limitStates(&decl.States, len(decl.States)) || c.fieldsUnread() {
		return
	}
	for i := range decl.States {
		entry := &decl.States[i]
		c.check(&entry.Name, naming.Check("state name", entry.Name))
		n := &node{State: &compiled.State{Name: entry.Name}, spec: &entry.Value, index: i}
		c.m.States, c.m.StatesByName[n.Name] = append(c.m.States, n.State), n.State
		c.nodes, c.nodeOf[n.State], c.stateNames = append(c.nodes, n), n, append(c.stateNames, n.Name)
	}
	declarations := expr.Declarations{States: c.stateNames, Shapes: map[string]expr.Shape{}}
	for _, f := range c.m.Fields {
		declarations.Fields = append(declarations.Fields, f.Field)
		if !c.stored { // it may be older than the check of members
			declarations.Shapes[f.Name] = f.Shape
		}
	}
	c.env = expr.NewEnv(declarations)
	c.unsure = c.Partial(&decl.States)
	c.m.Initial = c.state(&decl.InitialState)
	c.turns(&decl.Policy)
	c.permits()
	for _, n := range c.nodes {
		c.compileState(n)
	}

	c.triggers()

	c.countVisits()
	c.checkReach(c.checkSpins())
	c.checkEdges()
	c.checkInputs()
	c.checkStale()
}

// lookUp reports an unknown name, and then returns the nearest one's value, if any.
func lookUp[T any](u *unit, at *string, what string, known map[string]*T, names []string) *T {
	if found := known[*at]; found != nil || u.Bad(at) {
		return found
	}
	guess := u.Nearest(*at, names)
	u.Errorf(at, "unknown %s %q: %s", what, codec.Cut(*at, 80), decode.Advice(guess, names))
	return known[guess]
}

func (c *compiler) state(at *string) *compiled.State {
	return lookUp(c.unit, at, "state", c.m.StatesByName, c.stateNames)
}

func (c *compiler) field(at *string) *compiled.Field {
	return lookUp(c.unit, at, "field", c.m.FieldsByName, c.fieldNames)
}

func (c *compiler) function(at *string) string {
	if c.Has(at) && !c.m.Functions[*at] && !c.Damaged(&c.fsm.Functions) {
		c.Errorf(at, "unknown function %q, which fsm.functions must list: %s",
			codec.Cut(*at, 80), decode.Advice(c.Nearest(*at, c.fsm.Functions), c.fsm.Functions))
	}
	return *at
}

// permits reads fsm.agents.
func (c *compiler) permits() {
	c.permitted, c.permittedIn, c.listed = map[permit]bool{}, map[*compiled.State][]string{}, map[string]*spec.Permit{}
	for i := range c.fsm.Agents {
		entry := &c.fsm.Agents[i]
		c.check(&entry.Name, naming.CheckCallee("agent name", entry.Name))
		c.listed[entry.Name], c.agentNames = &entry.Value, append(c.agentNames, entry.Name)
		for j := range entry.Value.CanTransition {
			s := c.state(&entry.Value.CanTransition[j])
			if p := (permit{entry.Name, s}); s != nil && !c.permitted[p] {
				c.permitted[p], c.permittedIn[s] = true, append(c.permittedIn[s], entry.Name)
			}
		}
	}
}

// actor checks a name that a state summons, calls or compensates with.
func (c *compiler) actor(at *string, s *compiled.State) string {
	name := *at
	if c.Bad(at) || !c.check(at, naming.CheckCallee("agent name", name)) || c.m.Functions[name] {
		return name
	}
	switch listed := c.listed[name]; {
	case c.fsm.Agents == nil || c.permitted[permit{name, s}]:
		c.uses = append(c.uses, use{name, at})
	case listed == nil:
		advice := "add it, with canTransition: [" + s.Name + "]"
		if guess := c.Nearest(name, c.agentNames); guess != "" {
			advice += ", or " + decode.Advice(guess, nil)
		}
		c.Errorf(at, "agent %q acts in state %q, but is not in fsm.agents: %s", name, s.Name, advice)
	case !c.Damaged(listed):
		c.Errorf(at, "agent %q may not act in state %q: add %s to its canTransition in fsm.agents", name, s.Name, s.Name)
	}
	return name
}
