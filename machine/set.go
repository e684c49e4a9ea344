// Package machine loads definitions, checks them, and compiles them to the machines that a mesh runs.
package machine

import (
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

// Machine is a checked state machine, from an fsm block or from a preset. Package graph draws one.
type Machine = compiled.Machine

// Callee is what a name stands for: its Name, and its Machine, which is nil for an agent that workers serve.
type Callee = compiled.Callee

// Set is the definitions of some files. It is empty if they have an error.
type Set struct {
	// Callees are the machines, presets and agents, nested ones by their full names, in order of appearance.
	Callees []*Callee
	// Agents are the entries that workers serve, whole. Their ID is the full name.
	Agents []schemas.Agent
	// Sources has one source for each of Callees, to apply.
	Sources []schemas.Source
	// Descriptions are those of the agents and presets, by name. Their sources leave them out.
	Descriptions map[string]string

	byName map[string]*Callee
}

// Callee returns the named definition, or nil.
func (s *Set) Callee(name string) *Callee { return s.byName[name] }

// Roots returns what no other definition in the set calls: if the set has machines, only those and the agents that
// call something. If there is none, it returns all the machines, or else all the agents.
func (s *Set) Roots() []*Callee {
	called := map[string]bool{}
	var machines, callers []*Callee
	for _, c := range s.Callees {
		names := c.Callees()
		for _, name := range names {
			called[name] = called[name] || name != c.Name
		}
		if c.Machine != nil {
			machines = append(machines, c)
		}
		if c.Machine != nil || names != nil {
			callers = append(callers, c)
		}
	}
	if machines == nil {
		machines, callers = slices.Clone(s.Callees), slices.Clone(s.Callees)
	}
	if roots := slices.DeleteFunc(callers, func(c *Callee) bool { return called[c.Name] }); len(roots) > 0 {
		return roots
	}
	return machines
}
