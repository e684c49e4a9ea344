package reducer

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Asks reports whether [Run.Waits] would give a field for a person. It loads and evaluates nothing.
func (r *Run) Asks() bool {
	return r.hasQuestions() || slices.ContainsFunc(r.openFields(), func(q compiled.Requirement) bool { return spec.Person(q.From) })
}

// Listens is [Run.Asks] for the fields of people and other systems alike.
func (r *Run) Listens() bool { return r.hasQuestions() || len(r.openFields()) > 0 }

func (r *Run) waiting() schemas.Waiting {
	return schemas.Waiting{Run: r.ID, Visit: r.Path.Count, State: r.State, Since: r.Visit.Entered}
}

func forField(w schemas.Waiting, q schemas.Requirement, from schemas.From) schemas.Waiting {
	w.Field, w.From, w.Type, w.Values, w.Label, w.Optional = q.Name, from, q.Type, q.Values, q.Label, !q.Required
	return w
}

// listFields describes fields to the people and systems that may give them. Those with no label of their own get the usual one.
func (r *Run) listFields(fields []compiled.Requirement, usual *expr.Template) (waits []schemas.Waiting) {
	room := schemasRoom
	for _, q := range fields {
		f := q.Field.Field
		label := cmp.Or(r.label(cmp.Or(q.Label, usual), maxLabelBytes), f.Description)
		w := forField(r.waiting(), schemas.Requirement{Field: f, Required: q.Required, Label: label}, q.From)
		if f.Schema != "" && len(f.Schema) <= room {
			w.Schema, room = json.RawMessage(f.Schema), room-len(f.Schema)
		}
		waits = append(waits, w)
	}
	return waits
}

// Correctable returns the optional fields of people that are not asked for, since they have a value, and that an
// answer would replace. It would add to a list or a map.
func (r *Run) Correctable() ([]schemas.Waiting, error) {
	const valueBytes = 2 << 10 // the run's context has the rest
	var fields []compiled.Requirement
	for _, q := range r.required() {
		if f := q.Field; spec.Person(q.From) && !q.Required && r.present(f.Name) && !fieldtype.Collects(f.Type) && !slices.Contains(r.Visit.Answered, f.Name) {
			fields = append(fields, q)
		}
	}
	listed := r.listFields(fields, nil)
	for i, w := range listed {
		if v := r.Context[w.Field]; w.Type == schemas.TypeBlob || refs.Size(v) <= valueBytes {
			if plain, err := r.values.load(v); err == nil {
				listed[i].Value = json.RawMessage(codec.JSON(plain))
			}
		}
	}
	return listed, r.values.fault
}

// Waits returns what the run itself waits for.
func (r *Run) Waits() (waits []schemas.Waiting, err error) {
	base := r.waiting()
	if open := r.openFields(); open != nil {
		waits = r.listFields(open, r.state().Description)
	}
	for i := range r.Calls {
		c := &r.Calls[i]
		if c.Child || c.Suspended() {
			continue
		}
		listed := len(waits)
		for _, q := range r.requirements(c) {
			if c.Role == stored.RoleTurn && !r.present(q.Name) {
				w := forField(base, q, schemas.FromAgent)
				w.Agent, w.Calls, w.Since = c.Callee, 1, cmp.Or(c.Sent, r.Updated)
				waits = append(waits, w)
			}
		}
		if j := slices.IndexFunc(waits, func(w schemas.Waiting) bool { return w.Agent == c.Callee }); j < 0 {
			w := base
			w.From, w.Agent, w.Calls, w.Since = schemas.FromAgent, c.Callee, 1, cmp.Or(c.Sent, r.Updated)
			waits = append(waits, w)
		} else if j < listed {
			waits[j].Calls++
		}
	}
	return r.listQuestions(waits, base), r.values.fault
}
