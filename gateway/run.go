package gateway

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
)

const (
	eventsPerPage = 200
	shownWaits    = 20
)

type runView struct {
	*schemas.Run
	runValues
	Inspection inspection
	Graph      drawing
	Forms      []*answerForm
	Waits      []wait // that the forms do not cover
	MoreWaits  bool
	Timeline   []*span
	From, To   int  // the events in the timeline
	Whole      bool // they are all that there are
	Earlier    bool // they are not the newest
	Stages     []client.StageUsage
}

// Took is how long the run lasted, or has so far.
func (v *runView) Took() time.Duration {
	if v.Status.Ended() {
		return v.Updated.Sub(v.Started)
	}
	return time.Since(v.Started.Std())
}

// UndoingNow is the step whose undo is out, if the timeline has that.
func (v *runView) UndoingNow() string {
	if i := slices.IndexFunc(v.Timeline, func(s *span) bool { return s.Open && s.Undoes != "" }); i >= 0 && !v.Earlier {
		return v.Timeline[i].Undoes
	}
	return ""
}

// wait is a call, a question, or all the fields that one run wants from one source.
type wait struct {
	schemas.Waiting
	Fields []string
}

func waitsOf(run *schemas.Run) (waits []wait) {
	for _, w := range run.Waiting {
		last := len(waits) - 1
		switch {
		case asks(run, w):
		case w.Field == "" || w.Agent != "" && w.From != schemas.FromAgent: // the field of a call's question has a made-up name
			waits = append(waits, wait{Waiting: w})
		case last >= 0 && waits[last].Fields != nil && waits[last].Run == w.Run && waits[last].From == w.From && waits[last].Agent == w.Agent:
			waits[last].Fields = append(waits[last].Fields, w.Field)
		default:
			waits = append(waits, wait{w, []string{w.Field}})
		}
	}
	return waits
}

func (s *site) run(r *http.Request) (*page, error) {
	ctx := r.Context()
	run, err := s.c.Peek(ctx, r.PathValue("run"))
	if err != nil {
		return nil, err
	}
	v, known := &runView{Run: run}, s.definitions()
	if v.Forms, err = known.forms(ctx, run); err != nil {
		return nil, err
	}
	v.Waits = waitsOf(run)
	v.Waits, v.MoreWaits = v.Waits[:min(len(v.Waits), shownWaits)], run.Partial || len(v.Waits) > shownWaits
	if v.runValues, err = s.values(ctx, run, valuesRoom); err != nil {
		return nil, err
	}
	if v.Inspection, err = s.inspect(ctx, protocol.InspectRequest{Run: run.ID, Cursor: r.FormValue("failures")}); err != nil {
		return nil, err
	}
	before, _ := strconv.Atoi(r.FormValue("before")) // anything else is the newest page
	if err := s.addHistory(ctx, v, known, before); err != nil {
		return nil, err
	}
	p := &page{template: "run", Title: run.ID, Tab: "runs", Live: true, Body: v}
	if !run.Status.Ended() && s.ports != nil {
		p.Stream = "/runs/" + run.ID + "/live"
	}
	return p, nil
}

func (s *site) addHistory(ctx context.Context, v *runView, known definitions, before int) error {
	events, err := s.c.Recent(ctx, schemas.RecentRequest{Run: v.ID, Before: before, Limit: eventsPerPage})
	if err != nil {
		return err
	}
	if err := s.loadVerdicts(ctx, v.ID, events); err != nil {
		return err
	}
	now := schemas.TimeOf(time.Now())
	v.Earlier = before > 0
	if len(events) > 0 {
		last := events[len(events)-1]
		v.From, v.To = events[0].Seq, last.Seq
		if v.Earlier {
			now = last.Time
		}
	}
	v.Timeline, v.Whole = timelineOf(events, now), v.From == 1 && !v.Earlier
	if v.Whole && !v.Usage.IsZero() {
		if v.Stages, err = s.c.Usage(ctx, v.ID); err != nil {
			return err
		}
	}
	m, err := known.of(ctx, v.Run)
	if err != nil {
		return err
	}
	marks, err := trace(*v.Run, events)
	v.Graph = draw(m, marks)
	return err
}

// loadVerdicts brings in the newest answers to approvals whose arguments made them too large to come with their events.
func (s *site) loadVerdicts(ctx context.Context, run string, events []schemas.Event) error {
	left := shownWaits
	for i, e := range slices.Backward(events) {
		for name, held := range e.Stored {
			if !isApproval(name) || left == 0 || refs.Size(held) > shownBytes {
				continue
			}
			answer, err := s.c.Load(ctx, run, held)
			if left--; err != nil {
				return err
			}
			if events[i].Values == nil {
				events[i].Values = schemas.Fields{}
			}
			events[i].Values[name] = answer
		}
	}
	return nil
}
