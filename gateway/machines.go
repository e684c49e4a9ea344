package gateway

import (
	"net/http"
	"slices"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/machine/graph"
	"github.com/stagebell/stagebell/schemas"
)

const shownRevisions = 10 // besides those with live runs

func (s *site) machines(r *http.Request) (*page, error) {
	counts, err := collect(s.c.Census(r.Context(), client.Filter{}))
	if err != nil {
		return nil, err
	}
	byMachine := map[string][]schemas.Count{}
	for _, c := range counts {
		byMachine[c.Machine] = append(byMachine[c.Machine], c)
	}
	type row struct {
		schemas.Applied
		Tally tally
	}
	var rows []row
	definitions, err := collect(s.c.Machines(r.Context(), ""))
	for _, d := range definitions {
		if d.Machine || byMachine[d.Name] != nil { // an agent can be started by itself
			rows = append(rows, row{d, tallyOf(byMachine[d.Name])})
		}
	}
	return &page{template: "machines", Title: "Machines", Tab: "machines", Live: true, Body: rows}, err
}

func (s *site) machine(r *http.Request) (*page, error) {
	ctx, name := r.Context(), r.PathValue("name")
	m, err := s.compile(ctx, name, 0, false)
	if err != nil {
		return nil, err
	}
	counts, err := collect(s.c.Census(ctx, client.Filter{Machine: name}))
	if err != nil {
		return nil, err
	}
	stays, sampled, err := s.sample(ctx, name)
	if err != nil {
		return nil, err
	}
	loads := loadsOf(m, counts, stays)
	marks := graph.Marks{States: map[string]graph.StateMark{}}
	for _, l := range loads {
		marks.States[l.State] = l.mark()
	}
	v := &machineView{Machine: m, Name: name, Start: newStartForm(m), Tally: tallyOf(counts), Graph: draw(m, marks), Loads: loads, Sampled: sampled, Events: sampledEvents}
	revisions, err := collect(s.c.Machines(ctx, name))
	slices.Reverse(revisions)
	for i, revision := range revisions {
		if v.Pause = (pauser{name, revision.Paused, "machine"}); i < shownRevisions || revision.Live > 0 || revision.Newest {
			v.Revisions = append(v.Revisions, revision)
		}
	}
	v.Older = len(revisions) - len(v.Revisions)
	return &page{template: "machine", Title: name, Tab: "machines", Live: true, Body: v}, err
}

type machineView struct {
	Machine         *compiled.Machine
	Name            string
	Tally           tally
	Pause           pauser
	Start           *startForm
	Graph           drawing
	Loads           []*load
	Sampled, Events int
	Revisions       []schemas.Applied
	Older           int // revisions that are not shown
}

// Inputs returns the fields that a start may set.
func (v *machineView) Inputs() []*compiled.Field {
	return slices.DeleteFunc(slices.Clone(v.Machine.Fields), func(f *compiled.Field) bool { return !f.Input })
}

// Default is that of an input field, as it would be typed.
func (v *machineView) Default(f *compiled.Field) string {
	if f.Default == nil {
		return ""
	}
	return codec.Cut(codec.JSON(f.Default), 200)
}

// NextTick is when the schedule next starts a run, or "" if that depends on when it last did.
func (v *machineView) NextTick() string {
	if s := v.Machine.Schedule; s.Line != nil {
		if next := s.Next(time.Now()); !next.IsZero() {
			return next.In(s.Zone).Format("2006-01-02 15:04:05 MST")
		}
	}
	return ""
}
