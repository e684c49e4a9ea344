package gateway

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/gateway/internal/form"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

// startForm is for the template "start-form".
type startForm struct {
	form.Form
	Machine                        string
	Input, RunID, Thread, Priority string
}

func newStartForm(m *compiled.Machine) *startForm {
	f := &startForm{Form: form.New("start."+m.Name, "/machines/"+m.Name+"/start"), Machine: m.Name}
	for _, field := range m.Fields {
		if !field.Input {
			continue
		}
		in := form.NewInput(field.Field, false)
		if in.Suit(field.Default); field.Default != nil {
			in.Blank = "blank is " + codec.Cut(codec.JSON(field.Default), 80)
		}
		f.Inputs = append(f.Inputs, in)
	}
	return f
}

// Priorities are those to choose from.
func (f *startForm) Priorities() []string {
	return []string{string(schemas.PriorityLow), string(schemas.PriorityNormal), string(schemas.PriorityHigh)}
}

func (f *startForm) page(status int) *page {
	return &page{template: "start", status: status, Title: "Start " + f.Machine, Tab: "machines", Body: f}
}

func (s *site) offerStart(r *http.Request) (*page, error) {
	m, err := s.compile(r.Context(), r.PathValue("name"), 0, false)
	if err != nil {
		return nil, err
	}
	return newStartForm(m).page(http.StatusOK), nil
}

func (s *site) start(r *http.Request, in *form.Sent) (*page, error) {
	m, err := s.compile(r.Context(), r.PathValue("name"), 0, false)
	if err != nil {
		in.Typed["input"] = form.WithLF(r.FormValue("input"))
		return stale("", in, err), nil
	}
	f := newStartForm(m)
	f.Input, f.Priority = form.WithLF(r.FormValue("input")), r.FormValue("priority")
	f.RunID, f.Thread = strings.TrimSpace(r.FormValue("id")), strings.TrimSpace(r.FormValue("thread"))
	id, err := s.c.Start(r.Context(), client.Start{
		Machine: f.Machine, ID: cmp.Or(f.RunID, in.Request), // so that a form that is sent twice starts one run
		Input: f.Input, Thread: f.Thread, Priority: schemas.Priority(f.Priority), Text: in.Given(), Files: in.Files,
	})
	if err != nil {
		f.Refuse(in, err)
		return f.page(statusOf(err)), nil
	}
	return &page{redirect: "/runs/" + id}, nil
}
