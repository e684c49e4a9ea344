package machine

import (
	"fmt"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/schemas"
)

// preset compiles a sequential, parallel or loop entry.
func (u *unit) preset() *Machine {
	a, name := u.agent, u.callee.Name
	if a.SubAgents == nil {
		u.need(a, &a.SubAgents, "a %s agent needs sub_agents: add a list of entries or names", a.Type)
	}
	calls := make([]compiled.Call, len(a.SubAgents))
	for i, sub := range a.SubAgents {
		calls[i] = compiled.Call{Callee: sub.Name, Name: compiled.OwnID(sub.Name)}
	}
	if a.Type == schemas.AgentSequential {
		u.limitStates(&a.SubAgents, len(calls)+1)
		stages := make([]*compiled.State, len(calls))
		for i, call := range calls {
			stages[i] = &compiled.State{
				Name: call.Name, Kind: compiled.Single, Calls: []compiled.Call{call}, Stage: i,
				ErrorPrefix: fmt.Sprintf("sequential agent %s: %s: ", compiled.OwnID(name), call.Name),
			}
		}
		m := compiled.Chain(name, stages...)
		m.Data = compiled.DataOfLastCall
		return m
	}

	s := &compiled.State{Name: a.Type, Calls: calls}
	if a.Type == schemas.AgentParallel {
		s.Kind, s.Join = compiled.Parallel, u.joinOfBranches(&a.Join, &a.SubAgents, len(calls))
	} else {
		if a.MaxIterations == 0 {
			u.need(a, &a.MaxIterations, "a loop agent needs max_iterations: add the most rounds that it may take")
		}
		x := &expressions{unit: u, env: expr.NewEnv(expr.Declarations{States: []string{s.Name}})}
		s.Kind, s.Max, s.Until = compiled.Loop, a.MaxIterations, x.condition(&a.Until, expr.Iteration)
		s.Counted = x.readsVisits(s.Name)
	}
	if len(calls) == 0 {
		return compiled.Chain(name)
	}
	m := compiled.Chain(name, s)
	if s.Kind == compiled.Loop {
		m.Data = compiled.DataOfLastCall
	}
	return m
}
