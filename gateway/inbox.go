package gateway

import (
	"net/http"
	"slices"

	"github.com/stagebell/stagebell/client"
)

const questionsPerPage = 10

type inboxView struct {
	Questions []question
	Pager     pager
	Answered  string // the run that the last form was for
}

// question is a form, with the input and the context to judge by.
type question struct {
	Form   *answerForm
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
