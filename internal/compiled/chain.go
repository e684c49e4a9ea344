package compiled

import (
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/schemas"
)

func singleCall(agent string) *Machine {
	return Chain(agent, &State{Name: OwnID(agent), Kind: Single, Calls: []Call{{Callee: agent, Name: OwnID(agent)}}})
}

// Chain makes a machine that goes through the states in order and then ends. It renames those whose name is taken.
func Chain(name string, states ...*State) *Machine {
	m := &Machine{
		Name: name, Preset: true, Policy: DefaultPolicy, StatesByName: map[string]*State{},
		States: append(states, &State{Name: "done", Kind: Terminal}),
	}
	m.Initial, m.Policy.MaxVisits = m.States[0], 0
	repeats := map[string]int{}
	for i, s := range m.States {
		for base := s.Name; m.StatesByName[s.Name] != nil; {
			repeats[base]++
			s.Name = fmt.Sprintf("%.*s-%d", schemas.MaxNameLength-8, base, repeats[base]+1)
		}
		m.StatesByName[s.Name] = s
		if i > 0 {
			m.States[i-1].Transitions = []*Edge{{ID: 1, To: s}}
		}
	}
	return m
}

// OwnID is the last part of a nested agent's name.
func OwnID(name string) string { return name[strings.LastIndexByte(name, '.')+1:] }

// DefaultPolicy is that of a machine whose definition sets none.
var DefaultPolicy = Policy{MaxExchangesPerStage: 30, MaxExchangesPerAgentPerStage: 15, CheckpointEvery: 1, MaxVisits: 100}
