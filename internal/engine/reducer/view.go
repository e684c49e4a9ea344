package reducer

import (
	"maps"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/refs"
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
