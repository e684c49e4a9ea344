package gateway

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

const (
	questionsPerPage = 10
	fieldPrefix      = "field." // of a control's name, so that no field is taken for one of the form's own
)

// form is something that a person can do to a run.
type form struct {
	Run    *schemas.Run
	Action string // answer, cancel, retry, undo or fork
	// Visit and Started tie an answer to what was asked. A purged run's id can be used again.
	Visit   int
	Started int64
	Since   schemas.Time
	Inputs  []input
	Inbox   bool // go back there afterwards

	// Question is the field that a suspended call asks for, and Approval is set if that is one.
	Question string
	Approval *approval

	NoUndo bool // of a cancel

	States    []string // to fork at
	At, NewID string

	Refusal string
	Stale   bool // it can never be sent: Inputs is only what was typed
}

// ID sets the form apart from that of any other visit, so that a browser never takes one for the other.
func (f *form) ID() string {
	return fmt.Sprintf("%s.%s.%d.%d%s", f.Action, f.Run.ID, f.Started, f.Visit, f.Question)
}

// Typed reports whether any input has a value.
func (f *form) Typed() bool {
	return slices.ContainsFunc(f.Inputs, func(in input) bool { return in.Typed != "" })
}

// input is the control for one field.
type input struct {
	Name, Label string
	Type        schemas.Type
	Choices     []string
	Required    bool
	Corrects    bool // the field has a value, which a blank keeps
	Typed       string
}

func newInput(f schemas.Field, required bool) input {
	in := input{Name: f.Name, Label: f.Description, Type: f.Type, Choices: f.Values, Required: required}
	if f.Type == schemas.TypeBool {
		in.Choices = []string{"yes", "no"}
	}
	return in
}

// Key is the control's name.
func (in input) Key() string { return fieldPrefix + in.Name }

// Hint says how to write a value, where the control does not.
func (in input) Hint() string {
	return map[schemas.Type]string{
		schemas.TypeInt: "a whole number", schemas.TypeNumber: "a number", schemas.TypeList: "a JSON array, or text for one item",
		schemas.TypeMap: "a JSON object", schemas.TypeJSON: "JSON",
	}[in.Type]
}

// asks reports whether a run itself, not a descendant, waits for this from a person.
func asks(run *schemas.Run, w schemas.Waiting) bool {
	return spec.Person(w.From) && w.Run == run.ID
}

// answerForms returns one for the fields of the run's state, if it asks for any, and one for each question of its calls.
func answerForms(run *schemas.Run) (forms []*form) {
	f := &form{Run: run, Action: "answer", Started: int64(run.Started)}
	label := ""
	for _, w := range run.Waiting {
		if !asks(run, w) {
			continue
		}
		if w.Agent != "" {
			forms = append(forms, questionForm(run, w))
			continue
		}
		field := schemas.Field{Name: w.Field, Type: w.Type, Values: w.Values}
		if w.Label != label { // fields with none of their own all have the state's
			field.Description, label = w.Label, w.Label
		}
		f.Visit, f.Since, f.Inputs = w.Visit, w.Since, append(f.Inputs, newInput(field, !w.Optional))
	}
	if f.Inputs == nil {
		return forms
	}
	return slices.Insert(forms, 0, f)
}

// formFor returns the empty form of an action on a run as it stands.
func (s *site) formFor(ctx context.Context, id, action, question string) (*form, error) {
	run, err := s.c.Peek(ctx, id)
	if err != nil {
		return nil, err
	}
	f := &form{Run: run, Action: action, Started: int64(run.Started)}
	switch action {
	case "answer":
		forms, err := s.definitions().forms(ctx, run)
		for _, asked := range forms {
			if asked.Question == question {
				f = asked
			}
		}
		return f, err
	case "cancel":
		return f, nil
	case "retry", "undo", "fork":
		m, err := s.compile(ctx, run.Machine, run.Catalog, run.Outer)
		if err != nil {
			return nil, err
		}
		for _, field := range m.Fields {
			f.Inputs = append(f.Inputs, newInput(field.Field, false))
		}
		_, longPath := run.Stored["path"]
		for _, state := range m.States {
			parks := state.Kind != compiled.Terminal && (state.Kind != compiled.Decision || sleeps(state))
			if parks && (longPath || slices.Contains(run.Path, state.Name)) {
				f.States = append(f.States, state.Name)
			}
		}
		f.At, f.NewID = run.State, client.NewID() // a form that is sent twice makes one fork
		return f, nil
	}
	return nil, errNoPage
}

func sleeps(state *compiled.State) bool {
	return slices.ContainsFunc(state.Transitions, func(e *compiled.Edge) bool { return e.Timed })
}

func (f *form) page(status int) *page {
	return &page{template: "action", status: status, Title: f.Action + " " + f.Run.ID, Tab: "runs", Body: f}
}

func (s *site) offer(r *http.Request) (*page, error) {
	f, err := s.formFor(r.Context(), r.PathValue("run"), r.PathValue("action"), "")
	if err != nil {
		return nil, err
	}
	if f.Action == "answer" {
		return &page{redirect: "/runs/" + f.Run.ID}, nil
	}
	return f.page(http.StatusOK), nil
}

type inboxView struct {
	Questions []question
	Pager     pager
	Answered  string // the run that the last form was for
}

// question is a form, with the input and the context to judge by.
type question struct {
	Form   *form
	Fields []value
}

func (s *site) inbox(r *http.Request) (*page, error) {
	asking, pager, err := s.list(r, client.Filter{Asking: true}, questionsPerPage)
	if err != nil {
		return nil, err
	}
	runs, err := each(r.Context(), asking, s.c.Peek)
	if err != nil {
		return nil, err
	}
	v := inboxView{Pager: pager, Answered: r.FormValue("answered")}
	known := s.definitions()
	for _, run := range runs {
		forms, err := known.forms(r.Context(), run)
		if err != nil {
			return nil, err
		}
		if forms == nil { // someone has just answered
			continue
		}
		values, err := s.values(r.Context(), run, 0)
		if err != nil {
			return nil, err
		}
		fields := values.Fields
		if values.Input != nil {
			fields = slices.Insert(fields, 0, *values.Input)
		}
		for _, f := range forms[:min(len(forms), shownWaits)] {
			f.Inbox, v.Questions = true, append(v.Questions, question{f, fields})
		}
	}
	return &page{template: "inbox", Title: "Inbox", Tab: "inbox", Live: true, Body: v}, nil
}
