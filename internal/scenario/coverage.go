package scenario

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/schemas"
)

// Coverage is the edges that tests have taken in the machines that they ran, over any number of suites.
// The zero Coverage is empty.
type Coverage struct {
	machines []*covered
	// Suites load their definitions apart, so a machine is known again by its source.
	bySource  map[schemas.Source]*covered
	byMachine map[*compiled.Machine]*covered
}

type covered struct {
	*compiled.Machine
	folder string
	taken  map[edgeKey]bool
}

type edgeKey struct {
	from string
	id   int
}

// Edge is an edge that no test took.
type Edge struct {
	Folder  string `json:"folder"` // of the first test file that ran the machine
	Machine string `json:"machine"`
	From    string `json:"from"`
	To      string `json:"to"`
	// ID is as in an entered event.
	ID int `json:"edge"`
	// When tells it from the state's other edges. It is empty for a transition that is always open.
	When string `json:"when"`
}

func (c *Coverage) add(s *Suite, name string, events []schemas.Event) {
	callee := s.set.Callee(name)
	if callee.Machine == nil { // a run of an agent has no edges of the user's
		return
	}
	m := c.of(s, callee)
	for _, e := range events {
		if e.Type == schemas.EventEntered {
			m.taken[edgeKey{e.From, e.Edge}] = true
		}
	}
}

func (c *Coverage) of(s *Suite, callee *compiled.Callee) *covered {
	if m, known := c.byMachine[callee.Machine]; known {
		return m
	}
	if c.byMachine == nil {
		c.byMachine, c.bySource = map[*compiled.Machine]*covered{}, map[schemas.Source]*covered{}
	}
	source := s.set.Sources[slices.Index(s.set.Callees, callee)]
	if c.bySource[source] == nil {
		c.bySource[source] = &covered{callee.Machine, filepath.Dir(s.file.Name), map[edgeKey]bool{}}
		c.machines = append(c.machines, c.bySource[source])
	}
	c.byMachine[callee.Machine] = c.bySource[source]
	return c.bySource[source]
}

// Missed returns the edges that no test took, as they are declared, and how many edges there are in all.
func (c *Coverage) Missed() (missed []Edge, total int) {
	for _, m := range c.machines {
		for _, state := range m.States {
			edges := slices.Concat(state.Transitions, state.OnError)
			slices.SortFunc(edges, func(a, b *compiled.Edge) int { return a.ID - b.ID })
			total += len(edges)
			for _, e := range edges {
				if !m.taken[edgeKey{state.Name, e.ID}] {
					missed = append(missed, Edge{m.folder, m.Name, state.Name, e.To.Name, e.ID, when(state, e)})
				}
			}
		}
	}
	return missed, total
}

func when(state *compiled.State, e *compiled.Edge) string {
	var parts, guards []string
	if e.ID > len(state.Transitions) {
		parts = append(parts, "on error")
	}
	if e.Timed {
		parts = append(parts, "after "+terminal.Duration(e.After))
	}
	for _, g := range e.Guards {
		if g.Expr == nil {
			guards = append(guards, g.Function)
		} else {
			guards = append(guards, strings.Join(strings.Fields(g.Expr.String()), " "))
		}
	}
	if guards != nil {
		parts = append(parts, "if "+strings.Join(guards, " and "))
	}
	return strings.Join(parts, ", ")
}
