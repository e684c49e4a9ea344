package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// View says who calls whom at one version, or after a change of it. It is not safe for concurrent use.
type View struct {
	// Err is the first failure to read a definition. What the view has said since is worth nothing.
	Err error

	catalog *Catalog
	ctx     context.Context
	version uint64
	changed map[string]*compiled.Callee // nil for a name that is removed
	called  map[string][]string
}

// View returns that of a version that the catalog has read.
func (c *Catalog) View(ctx context.Context, version uint64) *View {
	return &View{catalog: c, ctx: ctx, version: version, changed: map[string]*compiled.Callee{}, called: map[string][]string{}}
}

func (v *View) put(name string, callee *compiled.Callee) {
	v.changed[name] = callee
	delete(v.called, name)
}

// callee is nil for a definition that can never be read, too: that must not stand in the way of mending it.
func (v *View) callee(name string) *compiled.Callee {
	if callee, changed := v.changed[name]; changed || v.version == 0 || v.Err != nil {
		return callee
	}
	callee, err := v.catalog.Callee(v.ctx, name, v.version)
	if !task.Lasting(err) && !errors.Is(err, schemas.ErrNoValue) {
		v.Err = err
	}
	return callee
}

// calls returns, sorted, the names that a machine or an agent may call.
func (v *View) calls(name string) []string {
	names, known := v.called[name]
	if !known {
		names = v.callee(name).Callees()
		v.called[name] = names
	}
	return names
}

// Calls reports whether a machine or an agent itself may call a name.
func (v *View) Calls(machine, name string) bool {
	_, found := slices.BinarySearch(v.calls(machine), name)
	return found
}

// callers names the machines that the version has before any change, and the agents that may call something.
func (v *View) callers() (names []string) {
	for _, applied := range v.catalog.List(v.version) {
		if applied.Machine || v.calls(applied.Name) != nil {
			names = append(names, applied.Name)
		}
	}
	return names
}

// reach returns some names, and all that they may call at any depth.
func (v *View) reach(names ...string) map[string]bool {
	reached := map[string]bool{}
	for queue := slices.Clone(names); len(queue) > 0; queue = queue[1:] {
		if !reached[queue[0]] {
			reached[queue[0]] = true
			queue = append(queue, v.calls(queue[0])...)
		}
	}
	return reached
}

// Needs returns all that a run may still call, at any depth, if it stands in a state. Any of its steps may have to be undone.
func (v *View) Needs(name, state string) map[string]bool {
	callee := v.callee(name)
	if callee == nil || callee.Machine == nil || callee.Machine.State(state) == nil {
		return v.reach(name)
	}
	m := callee.Machine
	ahead, seen := []*compiled.State{m.State(state)}, map[string]bool{state: true}
	var functions []string
	for i := 0; i < len(ahead); i++ {
		s := ahead[i]
		functions = append(functions, s.Hooks.Enter, s.Hooks.Input, s.Hooks.Output, s.Hooks.Exit)
		for _, edge := range slices.Concat(s.Transitions, s.OnError) {
			for _, guard := range edge.Guards {
				functions = append(functions, guard.Function)
			}
			if !seen[edge.To.Name] {
				ahead, seen[edge.To.Name] = append(ahead, edge.To), true
			}
		}
	}
	for _, s := range m.States {
		ahead = append(ahead, &compiled.State{Compensate: s.Compensate})
	}
	needs := v.reach(append(functions, (&compiled.Machine{States: ahead}).Callees()...)...)
	delete(needs, "")
	return needs
}

// Unserved returns a test of whether a plan leaves an agent without a worker, for a run that has the definitions of some
// view. That is so if nothing will call the agent any more, and its workers are those of what the plan replaces, or
// it has none.
func (p *Plan) Unserved(served func(agent string) bool) func(run *View, agent string) bool {
	var names []string
	for _, a := range p.Applied {
		names = append(names, a.Name)
	}
	replaced := p.Before.reach(names...)
	others := slices.DeleteFunc(p.Before.callers(), func(name string) bool { return replaced[name] })
	wanted := p.After.reach(append(others, names...)...)
	return func(run *View, agent string) bool {
		d := p.catalog.Find(agent, run.version)
		if d != nil && d.Machine {
			return false
		}
		if callee := p.After.callee(agent); wanted[agent] && (callee == nil || callee.Machine == nil) {
			return false
		}
		own := d != nil && d.Entry != "" && len(d.With) > 0 || topology.WorkflowOf(agent) != ""
		return own || !served(agent)
	}
}
