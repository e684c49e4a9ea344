package reducer

import (
	"cmp"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// SummonOf rebuilds the summon of one attempt, or returns nil if that is not out with an agent.
func (r *Run) SummonOf(token string) *schemas.Summon {
	i := r.find(r.Calls, token)
	if i < 0 || r.Calls[i].Child {
		return nil
	}
	return r.summon(&r.Calls[i])
}

func (r *Run) summon(c *stored.Call) *schemas.Summon {
	m := r.machine
	function := m.Functions[c.Callee]
	s := &schemas.Summon{
		V: schemas.Version, Run: r.ID, Machine: r.Machine, State: cmp.Or(c.State, r.State), Agent: c.Callee,
		Token: r.Token(c), Attempt: c.Attempt, Key: r.key(c), Thread: cmp.Or(r.threadOf(c), r.Root()), Time: c.Sent,
		Input: r.inputOf(c), Objective: c.Objective, Requires: r.requirements(c), Turn: c.Turn, Refused: c.Refused,
		TimeoutMS: (r.timeout(c).Microseconds() + 999) / 1000, Binary: r.binary(c) != nil, Budgeted: r.budgeted(),
		Retried: r.Visit.Retried, Trace: r.Life,
	}
	s.Tools, s.Ask = r.terms(c, r.callee(c.Callee)), r.Gated(c)
	resumption(s, c)
	if r.Parent != nil {
		s.Root = r.Parent.Root
	}
	if c.Deed != nil {
		s.Undoes = c.Deed.Key
	}
	if r.Thread == "" || r.inItem(c) {
		s.Life = r.Life
	}
	if m.Policy.CheckpointEvery > 1 {
		s.CheckpointEvery = m.Policy.CheckpointEvery
	}
	if c.Role == stored.RoleTurn {
		left, _, _ := r.exchangesLeft(c.Callee)
		s.Exchanges = max(left, 1)
	}
	if function || s.Requires != nil {
		s.RunInput = new(r.Input)
	}
	if function {
		s.Scope = &schemas.Scope{
			Output: r.output(), Data: r.data(), Error: r.Error, Index: c.Index, Visits: r.visits(r.State), Started: r.Started,
			Seq: r.Seq,
		}
		if deed := c.Deed; deed != nil {
			s.Scope.UndoInput, s.Scope.UndoFinished = deed.Input, deed.Output != nil
		}
	}
	for name, v := range r.Context {
		if f := m.Field(name); f != nil && (function || !f.Private) {
			if s.Context == nil {
				s.Context = make(map[string]schemas.Value, len(r.Context))
			}
			s.Context[name] = v
		}
	}
	r.attach(s, c)
	return s
}

// threadOf gives each forEach item a thread of its own.
func (r *Run) threadOf(c *stored.Call) string {
	if c.For != nil {
		return c.For.Thread
	}
	if r.forItem(c) {
		return r.Root() + "/" + r.key(c)
	}
	return r.Thread
}

func (r *Run) forItem(c *stored.Call) bool {
	return c.Role == stored.RoleWork && r.state().Kind == compiled.ForEach
}

// inItem reports whether a call is for a forEach item, here or in an ancestor.
func (r *Run) inItem(c *stored.Call) bool {
	return r.forItem(c) || c.For != nil && c.For.Item || r.Parent != nil && r.Parent.Item
}

func (r *Run) requirements(c *stored.Call) (list []schemas.Requirement) {
	for _, f := range r.writable(c) {
		q := schemas.Requirement{Field: f.Field}
		if c.Role == stored.RoleTurn {
			requires := r.state().Requires
			own := requires[slices.IndexFunc(requires, func(q compiled.Requirement) bool { return q.Field == f && q.Agent == c.Callee })]
			q.Required, q.Label = own.Required, r.label(own.Label, inlineBytes)
		}
		list = append(list, q)
	}
	return list
}
