package machine

import (
	"fmt"

	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/schemas"
)

func singleCall(agent string) *Machine {
	return chain(agent, &State{Name: ownID(agent), Kind: Single, Calls: []Call{{Callee: agent, Name: ownID(agent)}}})
}

// preset compiles a sequential, parallel or loop entry.
func (u *unit) preset() *Machine {
	a, name := u.agent, u.callee.Name
	if a.SubAgents == nil {
		u.need(a, &a.SubAgents, "a %s agent needs sub_agents: add a list of entries or names", a.Type)
	}
	calls := make([]Call, len(a.SubAgents))
	for i, sub := range a.SubAgents {
		calls[i] = Call{Callee: sub.Name, Name: ownID(sub.Name)}
	}
	if a.Type == schemas.AgentSequential {
		u.limitStates(&a.SubAgents, len(calls)+1)
		stages := make([]*State, len(calls))
		for i, call := range calls {
			stages[i] = &State{
				Name: call.Name, Kind: Single, Calls: []Call{call}, Stage: i,
				ErrorPrefix: fmt.Sprintf("sequential agent %s: %s: ", ownID(name), call.Name),
			}
		}
		m := chain(name, stages...)
		m.Data = DataOfLastCall
		return m
	}

	s := &State{Name: a.Type, Calls: calls}
	if a.Type == schemas.AgentParallel {
		s.Kind, s.Join = Parallel, u.joinOfBranches(&a.Join, &a.SubAgents, len(calls))
	} else {
		if a.MaxIterations == 0 {
			u.need(a, &a.MaxIterations, "a loop agent needs max_iterations: add the most rounds that it may take")
		}
		x := &expressions{unit: u, env: expr.NewEnv(expr.Declarations{States: []string{s.Name}})}
		s.Kind, s.Max, s.Until = Loop, a.MaxIterations, x.condition(&a.Until, expr.Iteration)
		s.Counted = x.readsVisits(s.Name)
	}
	if len(calls) == 0 {
		return chain(name)
	}
	m := chain(name, s)
	if s.Kind == Loop {
		m.Data = DataOfLastCall
	}
	return m
}

// chain makes a machine that goes through the states in order and then ends. It renames those whose name is taken.
func chain(name string, states ...*State) *Machine {
	m := &Machine{
		Name: name, Policy: defaultPolicy, states: map[string]*State{},
		States: append(states, &State{Name: "done", Kind: Terminal}),
	}
	m.Initial, m.Policy.MaxVisits = m.States[0], 0
	repeats := map[string]int{}
	for i, s := range m.States {
		for base := s.Name; m.states[s.Name] != nil; {
			repeats[base]++
			s.Name = fmt.Sprintf("%.*s-%d", schemas.MaxNameLength-8, base, repeats[base]+1)
		}
		m.states[s.Name] = s
		if i > 0 {
			m.States[i-1].Transitions = []*Edge{{ID: 1, To: s}}
		}
	}
	return m
}
