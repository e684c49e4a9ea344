package reducer

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/fieldtype"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// maxLabelBytes is room for a question that quotes a whole draft.
	maxLabelBytes = 64 << 10
	// schemasRoom is for those of one state's fields. A definition may have more than a reply can hold.
	schemasRoom = 64 << 10
)

// label expands a label when it is shown, so that it has the newest values. It moves nothing, so a
// fault in it is shown in its place.
func (r *Run) label(t *expr.Template, limit int) string {
	if t == nil {
		return ""
	}
	text, err := t.Text(scope{Run: r})
	if err != nil {
		text = t.String() + " (" + err.Error() + ")"
	}
	return codec.Cut(text, limit)
}

// Definition is the run's machine.
func (r *Run) Definition() *compiled.Machine { return r.machine }

// Asks reports whether [Run.Waits] would give a field for a person. It loads and evaluates nothing.
func (r *Run) Asks() bool {
	return r.hasQuestions() || slices.ContainsFunc(r.openFields(), func(q compiled.Requirement) bool { return spec.Person(q.From) })
}

// Listens is [Run.Asks] for the fields of people and other systems alike.
func (r *Run) Listens() bool { return r.hasQuestions() || len(r.openFields()) > 0 }

// Child is a run that its parent waits on.
type Child struct {
	ID, Token string
	Stopping  bool
}

// Children returns the runs that one waits on.
func Children(record *stored.Record) (children []Child) {
	r := &Run{Record: record}
	for i := range r.Stopping {
		if c := &r.Stopping[i]; c.Child {
			children = append(children, Child{r.childID(c), r.Token(c), true})
		}
	}
	for i := range r.Calls {
		if c := &r.Calls[i]; c.Child && c.N != 0 {
			children = append(children, Child{r.childID(c), r.Token(c), false})
		}
	}
	return children
}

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

// View returns a run as its users see it, but for what [Run.Waits] and [Run.Due] give. It loads values up to
// about room bytes, and lists the others as stored.
func View(record *stored.Record, load refs.Loader, room int64) (view *schemas.Run, err error) {
	view = &schemas.Run{
		ID: record.ID, Machine: record.Machine, Status: record.Status, State: record.State,
		Context: schemas.Fields{}, Waiting: []schemas.Waiting{}, Writers: maps.Clone(record.Writers),
		Error: ErrorOf(record), Catalog: record.Catalog, Outer: record.Outer, Thread: record.Thread,
		Started: record.Started, Updated: record.Updated, Usage: record.Usage, Priority: stored.TurnOf(record).Priority,
	}
	showFate(record, view)
	if record.Parent != nil {
		view.Parent, view.Root = record.Parent.Run, record.Parent.Root
	}
	if v := &record.Visit; v.Total > 1 && !record.Status.Ended() {
		view.Progress = schemas.Progress{Succeeded: v.Succeeded, Failed: v.Failed, Total: v.Total}
	}
	fits := func(key string, v schemas.Value) bool {
		if v.Ref == nil && v.Log == nil || refs.Size(v) <= room {
			room -= refs.Size(v)
			return true
		}
		if view.Stored == nil {
			view.Stored = map[string]schemas.Value{}
		}
		view.Stored[key] = v
		return false
	}
	if path := record.Path; fits("path", schemas.Value{Log: &path}) {
		if view.Path, err = refs.ReadLog[string](path, load); err != nil {
			return nil, err
		}
	}
	if output := record.Output; output != nil && record.Status == schemas.StatusCompleted {
		if blob, isBlob := refs.Blob(*output); isBlob {
			view.OutputBlob = &blob
		} else if fits("output", *output) {
			plain, err := refs.Load(*output, load)
			if err != nil {
				return nil, err
			}
			view.Output = new(codec.Text(plain))
		}
	}
	for _, name := range sortedKeys(record.Context) {
		v := record.Context[name]
		_, isBlob := refs.Blob(v)
		if isBlob {
			view.Blobs = append(view.Blobs, name)
		}
		if isBlob || fits("context."+name, v) {
			if view.Context[name], err = refs.Load(v, load); err != nil {
				return nil, err
			}
		}
	}
	return view, nil
}

// Events returns the events of a record's last revision, as they are published.
func Events(record *stored.Record, load refs.Loader) ([]schemas.Event, error) {
	events, err := refs.ReadLog[schemas.Event](record.Events, load)
	for i := range events {
		e := &events[i]
		e.Time = cmp.Or(e.Time, record.Updated)
		if strings.HasPrefix(e.Call, "-") {
			e.Call = record.Token(&stored.Call{N: AttemptOf(e.Call)})
		}
	}
	return Address(record, events), err
}

// packEvent leaves out what [Events] can tell from the record: the time, and of a token all but its number.
// They would be a tenth of the archive.
func packEvent(record *stored.Record, e *schemas.Event) []byte {
	at, call := e.Time, e.Call
	if at == record.Updated {
		e.Time = 0
	}
	if dash := strings.IndexByte(call, '-'); dash > 0 {
		e.Call = call[dash:]
	}
	packed := codec.Pack(e)
	e.Time, e.Call = at, call
	return packed
}

// Address fills in what events leave to their record.
func Address(record *stored.Record, events []schemas.Event) []schemas.Event {
	for i := range events {
		e := &events[i]
		e.V, e.Run, e.Machine = schemas.Version, record.ID, record.Machine
		if record.Parent != nil {
			e.Parent, e.Root = record.Parent.Run, record.Parent.Root
		}
	}
	return events
}
