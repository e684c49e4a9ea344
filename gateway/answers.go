package gateway

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// answerForm is for what a run asks of a person.
type answerForm struct {
	form
	Run   *schemas.Run
	Since schemas.Time
	// Question is the field that a suspended call asks for, and Approval is set if that is one.
	Question string
	Approval *approval
	Next     string // where to go afterwards, if not to the run
	Who      string

	// Values are what to judge by, on the first of a run's cards. The others are Further.
	Values  []value
	Further bool
	// A card that is Beyond the most of one run is not shown, but a browser to which the run is Known may keep it.
	Beyond, Known bool
}

func newAnswerForm(run *schemas.Run, w schemas.Waiting, question string) *answerForm {
	f := &answerForm{Run: run, Since: w.Since, Question: question}
	f.form = newForm(strings.Join([]string{"answer", run.ID, run.Basis, question}, "."), "/runs/"+run.ID+"/answer")
	f.Topic = strings.Join([]string{"answer", run.ID, question}, ".")
	return f
}

// asks reports whether a run itself, not a descendant, waits for this from a person.
func asks(run *schemas.Run, w schemas.Waiting) bool {
	return spec.Person(w.From) && w.Run == run.ID
}

// answerForms returns one for the fields of the run's state, if it asks for any, and one for each question of its calls.
func answerForms(run *schemas.Run) (forms []*answerForm) {
	var f *answerForm
	label := ""
	for _, w := range run.Waiting {
		switch {
		case !asks(run, w):
			continue
		case w.Agent != "":
			forms = append(forms, questionForm(run, w))
			continue
		case f == nil:
			f = newAnswerForm(run, w, "")
			forms = slices.Insert(forms, 0, f)
		}
		in := newInput(schemas.Field{Name: w.Field, Type: w.Type, Values: w.Values}, !w.Optional)
		if w.Label != label { // fields with none of their own all have the state's
			in.Question, label = read(w.Label), w.Label
		}
		f.Inputs = append(f.Inputs, in)
	}
	return forms
}

// cards returns a run's forms with what to judge by, which is not loaded again if the browser has it.
func (d definitions) cards(ctx context.Context, run *schemas.Run, has []string) ([]*answerForm, error) {
	forms, err := d.forms(ctx, run)
	known := slices.Contains(has, run.ID+"."+run.Basis)
	for i, f := range forms {
		f.Known, f.Further, f.Beyond = known, known || i > 0, i >= shownWaits
	}
	if len(forms) > 0 && !known {
		var values runValues
		values, err = d.site.values(ctx, run, previewRoom)
		forms[0].Values = values.All()
	}
	return forms, err
}

// cardsOf returns what a request's [cardsHeader] lists.
func cardsOf(r *http.Request) []string {
	runs := strings.Fields(r.Header.Get(cardsHeader))
	return runs[:min(len(runs), mostRuns)]
}

// answerView is the page of one run's questions.
type answerView struct {
	Run    *schemas.Run
	Cards  []*answerForm
	Unsent *unsent
}

func (s *site) answerView(r *http.Request, run *schemas.Run) (v answerView, err error) {
	v.Run = run
	v.Cards, err = s.definitions().cards(r.Context(), run, cardsOf(r))
	for _, f := range v.Cards {
		f.Next = r.FormValue("next")
	}
	return v, err
}

func (v answerView) page(status int) *page {
	return &page{template: "answer", status: status, Title: "Answer " + v.Run.ID, Tab: "inbox", Live: true, Body: v}
}

func (s *site) questions(r *http.Request) (*page, error) {
	run, err := s.c.Peek(r.Context(), r.PathValue("run"))
	if err != nil {
		return nil, err
	}
	v, err := s.answerView(r, run)
	return v.page(http.StatusOK), err
}

var errChanged = &schemas.APIError{Code: schemas.CodeRefused, Message: "this form is out of date: the question, or what was shown with it, has changed"}

func (s *site) answer(r *http.Request, in *sent) (*page, error) {
	ctx, id := r.Context(), r.PathValue("run")
	// The mesh compares the basis as it commits, and takes a request once.
	answer := client.Answer{Run: id, Basis: cmp.Or(r.FormValue("basis"), "none"), Request: in.request, Who: strings.TrimSpace(r.FormValue("who"))}
	run, f, why := s.asked(r, answer.Basis)
	if why == nil {
		why = s.send(r, f, in, answer)
	}
	// With no fields, it only finds out whether the first of two clicks has counted.
	if why == nil || statusOf(why) < http.StatusInternalServerError && s.c.Answer(ctx, answer) == nil {
		return &page{redirect: localURL(cmp.Or(r.FormValue("next"), "/runs/"+id))}, nil
	}
	if f != nil && statusOf(why) < http.StatusInternalServerError { // it may have changed meanwhile
		var changed error
		run, f, changed = s.asked(r, answer.Basis)
		why = cmp.Or(changed, why)
	}
	if run == nil {
		return stale(id, in, why), nil
	}
	v, err := s.answerView(r, run)
	if err != nil {
		return stale(id, in, why), nil //nolint:nilerr // the refusal matters more
	}
	if f == nil {
		v.Unsent = unsentOf(id, in, why)
		return v.page(statusOf(why)), nil
	}
	f = v.Cards[slices.IndexFunc(v.Cards, func(card *answerForm) bool { return card.ID == f.ID })]
	f.Who, f.Beyond = answer.Who, false
	f.refuse(in, why)
	if f.Question != "" && f.Approval == nil && statusOf(why) == http.StatusConflict { // it has one field
		f.Inputs[0].Fault, f.Inputs[0].Focus = f.Refusal, true
	}
	return v.page(statusOf(why)), nil
}

// asked returns a run as it stands, and the form that has been sent, unless that is out of date.
func (s *site) asked(r *http.Request, basis string) (*schemas.Run, *answerForm, error) {
	run, err := s.c.Peek(r.Context(), r.PathValue("run"))
	if err != nil {
		return nil, nil, err
	}
	forms, err := s.definitions().forms(r.Context(), run)
	switch i := slices.IndexFunc(forms, func(f *answerForm) bool { return f.Question == r.FormValue("question") }); {
	case err != nil:
		return nil, nil, err
	case i < 0:
		return run, nil, errStale
	case run.Basis != basis:
		return run, nil, errChanged
	default:
		return run, forms[i], nil
	}
}

func (s *site) send(r *http.Request, f *answerForm, in *sent, answer client.Answer) error {
	if f.Approval != nil {
		verdict, err := f.Approval.answer(r.FormValue("verdict"), in.typed)
		if err != nil {
			return err
		}
		answer.Text = map[string]string{f.Question: verdict}
		return s.c.Answer(r.Context(), answer)
	}
	answer.Text, answer.Files = in.given(), in.files
	for _, field := range f.Inputs { // a blank declines an optional field that is absent
		if _, given := answer.Text[field.Name]; !given && in.files[field.Name] == nil && field.Blank != keepsValue {
			answer.Text[field.Name] = ""
		}
	}
	return s.c.Answer(r.Context(), answer)
}
