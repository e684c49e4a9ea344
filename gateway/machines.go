package gateway

import (
	"context"
	"html/template"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/terminal"
	"github.com/stagebell/stagebell/machine"
	"github.com/stagebell/stagebell/machine/graph"
	"github.com/stagebell/stagebell/schemas"
)

// The stays that have ended come from a machine's newest runs and, since those may all be in its first states, from
// its newest completed ones too. Those that go on are all counted.
const (
	sampledRuns    = 10 // of each kind
	sampledEvents  = 100
	shownRevisions = 10 // besides those with live runs
)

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
	definitions, err := collect(s.c.Revisions(r.Context(), ""))
	for _, d := range definitions {
		if d.Machine || byMachine[d.Name] != nil { // an agent can be started by itself
			rows = append(rows, row{d, tallyOf(byMachine[d.Name])})
		}
	}
	return &page{template: "machines", Title: "Machines", Tab: "machines", Live: true, Body: rows}, err
}

// compile returns a machine as of a catalog, or for 0 the newest.
func (s *site) compile(ctx context.Context, name string, catalog uint64, outer bool) (*compiled.Machine, error) {
	source, err := s.c.Source(ctx, name, catalog)
	if err != nil {
		return nil, err
	}
	callee, err := machine.Compile(source)
	if err != nil {
		return nil, err
	}
	return callee.Runs(outer), nil
}

// drawing is a graph, or why there is none.
type drawing struct {
	SVG template.HTML
	Err error
}

func draw(m *compiled.Machine, marks graph.Marks) drawing {
	svg, err := graph.InlineSVG(m, marks) // it escapes all text
	return drawing{template.HTML(svg), err}
}

// load is how much one state holds up its machine.
type load struct {
	State           string
	Tally           tally
	Gone            bool // only an older revision has it
	Stays           []time.Duration
	Median, Longest time.Duration
	Waited          time.Duration // by each run that is here now, in the mean
	time            float64       // of all those, and of the stays
	Share           float64
	Slowest         bool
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
	revisions, err := collect(s.c.Revisions(ctx, name))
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

// sample returns how long some recent runs stayed in the states that they have left.
func (s *site) sample(ctx context.Context, name string) (stays map[string][]time.Duration, runs int, err error) {
	var chosen []schemas.Summary
	for _, status := range []schemas.Status{"", schemas.StatusCompleted} {
		for run, err := range s.c.List(ctx, client.Filter{Machine: name, Status: status, Limit: sampledRuns, Brief: true}) {
			if err != nil {
				return nil, 0, err
			}
			if !slices.ContainsFunc(chosen, func(other schemas.Summary) bool { return other.ID == run.ID }) {
				chosen = append(chosen, run)
			}
		}
	}
	histories, err := each(ctx, chosen, func(ctx context.Context, run string) ([]schemas.Event, error) {
		return s.c.Recent(ctx, schemas.RecentRequest{Run: run, Limit: sampledEvents})
	})
	stays = map[string][]time.Duration{}
	for _, events := range histories {
		for _, span := range timelineOf(events, schemas.TimeOf(time.Now())) {
			if span.Kind == spanState && !span.Open {
				stays[span.Name] = append(stays[span.Name], span.Took())
			}
		}
	}
	return stays, len(histories), err
}

func loadsOf(m *compiled.Machine, counts []schemas.Count, stays map[string][]time.Duration) (loads []*load) {
	byState := map[string]*load{}
	for _, state := range m.States {
		l := &load{State: state.Name}
		if state.Kind != compiled.Terminal {
			l.Stays = slices.Sorted(slices.Values(stays[state.Name]))
		}
		byState[l.State], loads = l, append(loads, l)
	}
	for _, c := range counts {
		if c.State == "" { // it is queued, and has not begun
			continue
		}
		if byState[c.State] == nil {
			byState[c.State] = &load{State: c.State, Gone: true}
			loads = append(loads, byState[c.State])
		}
		l := byState[c.State]
		if l.Tally.add(c); !c.Status.Ended() {
			l.time += float64(c.Runs) * float64(max(time.Since(c.Entered.Std()), 0))
		}
	}
	whole, slowest := 0.0, loads[0]
	for _, l := range loads {
		l.Waited = time.Duration(l.time / float64(max(l.Tally.Open(), 1)))
		for _, stay := range l.Stays {
			l.time += float64(stay)
		}
		if n := len(l.Stays); n > 0 {
			l.Median, l.Longest = (l.Stays[(n-1)/2]+l.Stays[n/2])/2, l.Stays[n-1]
		}
		if whole += l.time; l.time > slowest.time {
			slowest = l
		}
	}
	for _, l := range loads {
		l.Share = l.time / max(whole, 1)
	}
	slowest.Slowest = slowest.Share > 0
	return loads
}

func (l *load) mark() graph.StateMark {
	var notes []string
	for _, c := range []statusCount{{"here", l.Tally.Open()}, {"failed", l.Tally.Failed}, {"completed", l.Tally.Completed}} {
		if c.Runs > 0 {
			notes = append(notes, number(c.Runs)+" "+c.Status)
		}
	}
	if l.Median > 0 {
		notes = append(notes, terminal.Duration(l.Median))
	}
	return graph.StateMark{Current: l.Slowest, Note: strings.Join(notes, " · ")}
}
