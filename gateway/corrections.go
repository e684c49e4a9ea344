package gateway

import (
	"context"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

// definitions compiles each machine once for a page.
type definitions struct {
	site  *site
	known map[definition]*compiled.Machine
}

type definition struct {
	name    string
	catalog uint64
	outer   bool
}

func (s *site) definitions() definitions { return definitions{s, map[definition]*compiled.Machine{}} }

func (d definitions) of(ctx context.Context, run *schemas.Run) (m *compiled.Machine, err error) {
	key := definition{run.Machine, run.Catalog, run.Outer}
	if d.known[key] == nil {
		d.known[key], err = d.site.compile(ctx, run.Machine, run.Catalog, run.Outer)
	}
	return d.known[key], err
}

const keepsValue = "blank keeps its value"

// forms is [answerForms] with what the machine says of each field, and with the corrections, which the run takes but does not wait for.
func (d definitions) forms(ctx context.Context, run *schemas.Run) ([]*answerForm, error) {
	forms := answerForms(run)
	if forms == nil || forms[0].Question != "" {
		return forms, nil
	}
	m, err := d.of(ctx, run)
	if err != nil {
		return nil, err
	}
	f := forms[0]
	for i, asked := range f.Inputs {
		field := m.Field(asked.Name)
		in := newInput(field.Field, asked.Required)
		in.Question, in.Prose = asked.Question, !in.short && !field.Index
		if in.Question == read(in.Description) { // it stands in for a label
			in.Description = ""
		}
		f.Inputs[i] = in
	}
	for _, w := range run.Correctable {
		if w.Run == run.ID {
			in := newInput(m.Field(w.Field).Field, false)
			in.Blank, in.Prose = keepsValue, true
			in.suit(run.Context[w.Field])
			f.Inputs = append(f.Inputs, in)
		}
	}
	return forms, nil
}
