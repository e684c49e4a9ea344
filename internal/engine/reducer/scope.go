package reducer

import (
	"cmp"
	"strings"

	"github.com/stagebell/stagebell/internal/expr"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// scope is what an expression sees of a run.
type scope struct {
	*Run
	item  any
	index int
	// midway shows, as output and data, what an unfinished fan-out has so far.
	midway bool
	// undoes is the call that a compensation is for. Its output stands for the last.
	undoes *stored.Deed
}

func (s scope) Has(field string) bool { return s.present(field) }

func (s scope) Spend(units int64) error { return s.values.spend(units) }

func (s scope) Private(field string) bool { return isPrivate(s.machine.Field(field)) }

func (s scope) Field(name string) (any, error) {
	v := s.Context[name]
	if blob, isBlob := refs.Blob(v); isBlob {
		return blob, nil
	}
	if v.Log != nil && !v.Log.Merge {
		return lazyList{&s.values, v.Log}, nil
	}
	return s.values.load(v)
}

func (s scope) Content(blob schemas.Blob) (string, error) { return s.values.text(refs.OfBlob(blob)) }

func (s scope) Visits(state string) int64 { return int64(s.visits(state)) }

func (r *Run) visits(state string) int {
	if count, counted := r.Visits[state]; counted || state != r.State {
		return count[0]
	}
	return 1
}

func (s scope) Var(name string) (any, error) {
	switch name {
	case "input":
		return s.values.text(s.Input)
	case "output", "data":
		return s.last(name)
	case "item":
		return s.item, nil
	case "index":
		return int64(s.index), nil
	case "iteration":
		return int64(s.Visit.Succeeded / max(len(s.state().Calls), 1)), nil
	case "error":
		var e schemas.Error
		if s.Error != nil {
			e = *s.Error
		}
		return map[string]any{"kind": string(e.Kind), "message": e.Message, "state": e.State, "code": e.Code}, nil
	case "run.id":
		return s.ID, nil
	case "run.thread":
		return cmp.Or(s.Thread, s.Root()), nil
	case "run.submitter":
		return s.RootSubmitter(), nil
	case "undo.key":
		return s.undoes.Key, nil
	case "undo.input":
		return s.values.text(orBlank(s.undoes.Input))
	case "undo.finished":
		return s.undoes.Output != nil, nil
	case "run.startedAt":
		return s.Started.Std(), nil
	case "now":
		return s.now.Std(), nil
	}
	return nil, errorOf(schemas.KindExpression, "%s has no value here", name)
}

func (s scope) last(name string) (any, error) {
	switch {
	case s.midway && name == "data":
		return lazyResults{s.Run}, nil
	case s.midway:
		_, outputs, err := s.results()
		return joinOutputs(outputs), err
	case name == "data":
		return s.values.load(s.data())
	}
	return s.values.text(s.output())
}

func (s scope) output() schemas.Value {
	if s.undoes != nil {
		return orBlank(s.undoes.Output)
	}
	return s.Run.output()
}

func (r *Run) output() schemas.Value { return orBlank(r.Output) }

func orBlank(text *schemas.Value) schemas.Value {
	if text == nil {
		return schemas.Value{Inline: ""}
	}
	return *text
}

func (r *Run) data() schemas.Value {
	if r.Data == nil {
		return schemas.Value{Inline: map[string]any{}}
	}
	return *r.Data
}

// passed returns the value that a template merely hands on, if that is a string or a blob held by
// reference. Such a value need not be loaded, and a blob stays bytes.
func (s scope) passed(sole string) (v schemas.Value, ok bool) {
	if field, isField := strings.CutPrefix(sole, "context."); isField {
		v = s.Context[field]
	} else if sole == "input" {
		v = s.Input
	} else if sole == "output" && !s.midway {
		v = s.output()
	}
	return v, v.Ref != nil && v.Ref.Format != schemas.FormatPacked
}

// expand gives a template's text, held in place if it is no larger than inline.
func (s scope) expand(t *expr.Template, inline int) (*schemas.Value, error) {
	if t == nil {
		return nil, nil
	}
	if v, ok := s.passed(t.Sole()); ok {
		return &v, nil
	}
	text, err := t.Text(s)
	if err != nil {
		return nil, err
	}
	v, err := s.values.hold(text, inline)
	return &v, err
}

// offer gives the value of an assign, an append or a with.
func (s scope) offer(t *expr.Tree) (Offer, error) {
	if v, ok := s.passed(t.Sole()); ok {
		return Offer{Value: v}, nil
	}
	plain, err := t.Value(s)
	if blob, isBlob := plain.(schemas.Blob); isBlob {
		return Offer{Value: refs.OfBlob(blob)}, err
	}
	return Offer{Value: schemas.Value{Inline: plain}}, err
}
