package gateway

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/schemas"
)

// answerForm is for what a run asks of a person.
type answerForm struct {
	form
	Run *schemas.Run
	// Visit and Started tie an answer to what was asked. A purged run's id can be used again.
	Visit   int
	Started int64
	Since   schemas.Time
	Inbox   bool // go back there afterwards

	// Question is the field that a suspended call asks for, and Approval is set if that is one.
	Question string
	Approval *approval
}

func newAnswerForm(run *schemas.Run, visit int, question string) *answerForm {
	id := fmt.Sprintf("answer.%s.%d.%d%s", run.ID, run.Started, visit, question)
	return &answerForm{form: newForm(id, "/runs/"+run.ID+"/answer"), Run: run, Started: int64(run.Started), Visit: visit, Question: question}
}

// asks reports whether a run itself, not a descendant, waits for this from a person.
func asks(run *schemas.Run, w schemas.Waiting) bool {
	return spec.Person(w.From) && w.Run == run.ID
}

// answerForms returns one for the fields of the run's state, if it asks for any, and one for each question of its calls.
func answerForms(run *schemas.Run) (forms []*answerForm) {
	f := newAnswerForm(run, 0, "")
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
	f.ID = newAnswerForm(run, f.Visit, "").ID
	return slices.Insert(forms, 0, f)
}

func (s *site) answer(r *http.Request, in *sent) (*page, error) {
	id := r.PathValue("run")
	run, err := s.c.Peek(r.Context(), id)
	if err != nil {
		return stale(id, in, err), nil
	}
	forms, err := s.definitions().forms(r.Context(), run)
	if err != nil {
		return stale(id, in, err), nil
	}
	i := slices.IndexFunc(forms, func(f *answerForm) bool { return f.Question == r.FormValue("question") })
	if i < 0 || r.FormValue("visit") != strconv.Itoa(forms[i].Visit) || r.FormValue("started") != strconv.FormatInt(forms[i].Started, 10) {
		return stale(id, in, errStale), nil
	}
	f, text := forms[i], in.given()
	f.Inbox = r.FormValue("inbox") != ""
	for _, field := range f.Inputs { // a blank declines an optional field that is absent
		if in.files[field.Name] == nil && !field.Corrects {
			text[field.Name] = in.typed[field.Name]
		}
	}
	if f.Approval != nil {
		f.Approval.fill(r, in.typed)
		clear(text)
		text[f.Question], err = f.Approval.answer()
	}
	if err == nil { // the mesh checks the visit again, as it commits
		err = s.c.Answer(r.Context(), client.Answer{Run: id, Visit: f.Visit, Text: text, Files: in.files})
	}
	switch {
	case err != nil:
		f.refuse(in, err)
		return &page{template: "answer", status: statusOf(err), Title: "Answer " + id, Tab: "inbox", Body: f}, nil
	case f.Inbox:
		return &page{redirect: link("/inbox", "answered", id)}, nil
	}
	return &page{redirect: "/runs/" + id}, nil
}
