package machine

import (
	"slices"

	"github.com/stagebell/stagebell/schemas"
)

// Set is the definitions of some files. It is empty if they have an error.
type Set struct {
	// Callees are the machines, presets and agents, nested ones by their full names, in order of appearance.
	Callees []*Callee
	// Agents are the entries that workers serve, whole. Their ID is the full name.
	Agents []schemas.Agent
	// Sources has one source for each of Callees, to apply.
	Sources []schemas.Source

	byName map[string]*Callee
}

// Callee returns the named definition, or nil.
func (s *Set) Callee(name string) *Callee { return s.byName[name] }

// Roots returns what no other definition in the set calls: machines if the set has any, else agents.
// If every machine is called by another, it returns all of them.
func (s *Set) Roots() []*Callee {
	called := map[string]bool{}
	var machines []*Callee
	for _, c := range s.Callees {
		if c.Machine == nil {
			continue
		}
		machines = append(machines, c)
		for _, name := range c.Machine.Callees() {
			called[name] = called[name] || name != c.Name
		}
	}
	if machines == nil {
		return slices.Clone(s.Callees)
	}
	if roots := slices.DeleteFunc(slices.Clone(machines), func(c *Callee) bool { return called[c.Name] }); len(roots) > 0 {
		return roots
	}
	return machines
}

// Callees returns, sorted, every name that the machine may summon, call or compensate with, and its functions.
func (m *Machine) Callees() []string {
	var names []string
	for name := range m.Functions {
		names = append(names, name)
	}
	for _, s := range m.States {
		names = append(names, s.Compensate)
		for _, r := range s.Requires {
			names = append(names, r.Agent)
		}
		for _, c := range s.Calls {
			names = append(append(names, c.Callee), c.Choices...)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}
