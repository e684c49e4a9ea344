package gateway

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/gateway/internal/form"
	"github.com/stagebell/stagebell/schemas"
)

// answerView is the page of one run's questions.
type answerView struct {
	Run    *schemas.Run
	Cards  []*answerForm
	Unsent *unsent
	Next   string // where in the inbox the person was to go on
}

func (s *site) answerView(r *http.Request, run *schemas.Run) (v answerView, err error) {
	v.Run, v.Next = run, localURL(cmp.Or(r.FormValue("next"), "/inbox"))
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

func (s *site) answer(r *http.Request, in *form.Sent) (*page, error) {
	ctx, id := r.Context(), r.PathValue("run")
	// The mesh compares the basis as it commits, and takes a request once.
	answer := client.Answer{Run: id, Basis: cmp.Or(r.FormValue("basis"), "none"), Request: in.Request, Who: strings.TrimSpace(r.FormValue("who"))}
	run, f, why := s.asked(r, answer.Basis)
	if why == nil {
		why = s.send(r, f, in, answer)
	}
	// With no fields, it only finds out whether the first of two clicks has counted.
	if why == nil || refused(why) && s.c.Answer(ctx, answer) == nil {
		return &page{redirect: localURL(cmp.Or(r.FormValue("next"), "/runs/"+id))}, nil
	}
	if f != nil && refused(why) { // it may have changed meanwhile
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
	f.Refuse(in, why)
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

func (s *site) send(r *http.Request, f *answerForm, in *form.Sent, answer client.Answer) error {
	if f.Approval != nil {
		verdict, err := f.Approval.Answer(r.FormValue("verdict"), in.Typed)
		if err != nil {
			return err
		}
		answer.Text = map[string]string{f.Question: verdict}
		return s.c.Answer(r.Context(), answer)
	}
	answer.Text, answer.Files = in.Given(), in.Files
	for _, field := range f.Inputs { // a blank declines an optional field that is absent
		if _, given := answer.Text[field.Name]; !given && in.Files[field.Name] == nil && field.Blank != keepsValue {
			answer.Text[field.Name] = ""
		}
	}
	return s.c.Answer(r.Context(), answer)
}
