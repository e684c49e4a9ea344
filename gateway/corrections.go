package gateway

import (
	"context"
	"slices"

	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/spec"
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

// forms is [answerForms] with the corrections: a person's optional fields to which another has given a value.
// The run does not wait for those, but takes them. An answer cannot correct a list or a map, since it adds to it.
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
	for _, q := range m.State(run.State).Requires {
		name := q.Field.Name
		_, present := shown.Find(run, contextPrefix+name)
		listed := slices.ContainsFunc(f.Inputs, func(in input) bool { return in.Name == name })
		if present && !listed && !q.Required && !fieldtype.Collects(q.Field.Type) && spec.Person(q.From) && !spec.Person(schemas.From(run.Writers[name])) {
			in := newInput(q.Field.Field, false)
			in.Corrects = true
			f.Inputs = append(f.Inputs, in)
		}
	}
	return forms, nil
}
