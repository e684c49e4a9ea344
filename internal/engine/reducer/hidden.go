package reducer

import (
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/secret"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// A tool's with is worked out when its agent's call opens, and stays as it is for all attempts. It reads each field
// in the nearest machine that declares it, so a child is started with those that the tools beneath it read.

// toolScope is what a tool's with sees. It may read private fields, and reading an absent one is an error.
type toolScope struct{ scope }

func (toolScope) Private(string) bool { return true }

func (toolScope) Absent(field string) error { return fmt.Errorf("context.%s is absent", field) }

// toolField returns a field as tools see it.
func (r *Run) toolField(name string) (v schemas.Value, present bool) {
	if !r.machine.Preset && r.machine.Field(name) != nil {
		return r.Context[name], r.present(name)
	}
	v, present = r.Around[name]
	return v, present
}

// around returns the fields that a child needs for the tools at and beneath it.
func (r *Run) around(callee string) (fields map[string]schemas.Value) {
	child := r.callee(callee)
	if child == nil || len(r.Context)+len(r.Around) == 0 {
		return nil
	}
	names, err := child.ToolReads(r.Catalog, func(name string) (*compiled.Callee, error) { return r.callee(name), r.values.fault })
	for i := 0; i < len(names) && err == nil; i++ {
		if v, present := r.toolField(names[i]); present {
			if fields == nil {
				fields = map[string]schemas.Value{}
			}
			fields[names[i]] = v
		}
	}
	return fields
}

// hide works out the hidden arguments of a call's tools.
func (r *Run) hide(c *stored.Call) error {
	c.Hidden = nil
	agent := r.callee(c.Callee)
	for i := 0; agent != nil && i < len(agent.Tools); i++ {
		tool := &agent.Tools[i]
		if tool.With == nil {
			continue
		}
		hidden, err := r.hiddenOf(tool)
		if m := withFields(r.callee(tool.Callee)); m != nil && err == nil {
			if _, misfit := r.inputs(m, fieldOffers(m, hidden)); misfit != nil {
				return &schemas.Error{Message: fmt.Sprintf("the with of %s's tool %s does not fit %s: %v", c.Callee, tool.Name, m.Name, misfit), Private: true}
			}
		}
		if c.Hidden == nil {
			c.Hidden = map[string]schemas.Value{}
		}
		if err == nil {
			c.Hidden[tool.Name], err = r.values.hold(hidden, inlineFor(len(agent.Tools)*r.concurrency()))
		}
		if err != nil {
			return fmt.Errorf("the with of %s's tool %s: %w", c.Callee, tool.Name, err)
		}
	}
	return nil
}

func (r *Run) hiddenOf(tool *compiled.Tool) (map[string]any, error) {
	record, seen := *r.Record, *r
	seen.Record, record.Context = &record, map[string]schemas.Value{}
	defer func() { r.values = seen.values }()
	hidden := make(map[string]any, len(tool.With))
	for _, b := range tool.With {
		for _, name := range b.Value.Reads().Fields {
			if v, present := r.toolField(name); present {
				record.Context[name] = v
			}
		}
		value, err := b.Value.Value(toolScope{scope{Run: &seen}})
		if err == nil {
			value, err = codec.Plain(value) // a blob becomes {ref, size}
		}
		if _, literal := b.Value.Literal(); err == nil && !literal && codec.Blank(value) {
			err = fmt.Errorf("it has no value in this run of %s", r.Machine)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", b.Name, err)
		}
		hidden[b.Name] = value
	}
	return hidden, nil
}

// hideAnew gives the open calls the hidden arguments of the run's new revision, where those differ from an older one's.
func (r *Fold) hideAnew(older uint64) error {
	sources := func(agent *compiled.Callee) map[string]string {
		all := map[string]string{}
		for i := 0; agent != nil && i < len(agent.Tools); i++ {
			if t := &agent.Tools[i]; t.With != nil {
				all[t.Name] = t.Source
			}
		}
		return all
	}
	for i := range r.Calls {
		if c := &r.Calls[i]; !c.Child && !maps.Equal(sources(r.calleeAt(c.Callee, older)), sources(r.callee(c.Callee))) {
			if err := r.hide(c); err != nil {
				return err
			}
		}
	}
	return nil
}

// maskHidden takes a tool's hidden arguments out of its callee's error, which often quotes them.
func (r *Run) maskHidden(c *stored.Call, tool, message string) string {
	hidden, err := r.arguments(c.Hidden[tool])
	if err != nil {
		return "its error is withheld"
	}
	return secret.Set{}.With(codec.Texts(hidden)...).MaskValues(message)
}

// terms returns what a call's worker is told of its tools.
func (r *Run) terms(c *stored.Call, agent *compiled.Callee) map[string]schemas.ToolTerms {
	if agent == nil || agent.Tools == nil {
		return nil
	}
	all := make(map[string]schemas.ToolTerms, len(agent.Tools))
	for i := range agent.Tools {
		tool := &agent.Tools[i]
		terms := schemas.ToolTerms{NeedsApproval: tool.NeedsApproval}
		if hidden, has := c.Hidden[tool.Name]; has && tool.Callee == "" {
			terms.With = &hidden
		}
		if m := r.machineOf(tool.Callee); m != nil {
			terms.Machine, terms.Description = true, m.Description
			for _, f := range slices.DeleteFunc(slices.Clone(m.Fields), func(f *compiled.Field) bool { return !f.Input || tool.Hides(f.Name) }) {
				terms.Fields = append(terms.Fields, schemas.Requirement{Field: f.Field, Required: f.Default == nil})
			}
		}
		all[tool.Name] = terms
	}
	return all
}

// Gated reports whether an attempt is only for a worker that heeds the terms of its tools, and its attached files.
func (r *Run) Gated(c *stored.Call) bool { return r.callee(c.Callee).Gated() || len(r.attached(c)) > 0 }
