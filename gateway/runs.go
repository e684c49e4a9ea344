package gateway

import (
	"context"
	"html/template"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/gateway/internal/inert"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

const runsPerPage = 50

type runsView struct {
	Search                   search
	Problem                  string // with the search
	Machines, States, Fields []string
	Tally                    tally
	Counted                  bool // the tally is known
	Rows                     []runRow
	Pager                    pager
}

func (s *site) runs(r *http.Request) (*page, error) {
	ctx, query := r.Context(), r.URL.Query()
	if query.Has("open") {
		query.Set("id", query.Get("search"))
	}
	if id := strings.TrimSpace(query.Get("id")); id != "" {
		return &page{redirect: link("/runs/" + id)}, nil
	}
	found, problem := searchOf("/", query)
	v := &runsView{Search: found}
	if err := s.addChoices(ctx, v); err != nil {
		return nil, err
	}
	if problem == nil {
		problem = s.addRows(r, v)
	}
	p := &page{template: "runs", Title: "Runs", Tab: "runs", Live: found.quick(), Body: v}
	if refused(problem) {
		v.Problem, p.status, p.Live = problem.Error(), http.StatusBadRequest, false
		return p, nil
	}
	return p, problem
}

func (s *site) addChoices(ctx context.Context, v *runsView) error {
	f := v.Search.Filter
	counts, err := collect(s.c.Census(ctx, client.Filter{}))
	if err != nil {
		return err
	}
	v.Machines, v.States = []string{f.Machine}, []string{f.State}
	for _, c := range counts {
		if v.Machines = append(v.Machines, c.Machine); f.Machine == "" || f.Machine == c.Machine {
			v.States = append(v.States, c.State)
		}
	}
	v.Machines, v.States = choices(v.Machines), choices(v.States)
	v.Fields, err = s.indexed(ctx, f.Machine)
	return err
}

func (s *site) addRows(r *http.Request, v *runsView) error {
	found, f := v.Search, v.Search.Filter
	found.Filter.Details = true
	runs, pager, err := s.list(r, found, runsPerPage)
	v.Rows, v.Pager = rowsOf(runs), pager
	// The index has counts ready for these. For any other filter it would read the runs.
	if err == nil && v.Search.Hidden("machine", "state", "status", "asking", "held", "uncompensated", "roots", "order") == nil {
		var counts []schemas.Count
		f.Status = ""
		counts, err = collect(s.c.Census(r.Context(), f))
		v.Tally, v.Counted = tallyOf(counts), true
	}
	return err
}

// More reports whether the search uses a control that is otherwise folded away.
func (v *runsView) More() bool {
	return v.Search.Hidden("search", "machine", "state", "status", "roots", "order") != nil
}

// Where returns what was typed for each indexed field, as FIELD=VALUE.
func (v *runsView) Where() []string { return v.Search.query["where"] }

// Offers says which of "retry" and "cancel" could be done to some of the runs that are found.
func (v *runsView) Offers(action string) bool {
	f := v.Search.Filter
	switch {
	case !v.Search.Narrow() || len(v.Rows) == 0:
		return false
	case action == "retry":
		return (f.Status == "" || f.Status == schemas.StatusFailed) && !f.Asking && (!v.Counted || v.Tally.Failed > 0)
	}
	return f.Status != schemas.StatusCompleted && f.Status != schemas.StatusCancelled
}

// runRow is a run in a list.
type runRow struct{ schemas.Summary }

func rowsOf(runs []schemas.Summary) []runRow {
	rows := make([]runRow, len(runs))
	for i, run := range runs {
		rows[i].Summary = run
	}
	return rows
}

// Stuck reports whether the run will not move until somebody starts a worker, or ends a pause.
func (r runRow) Stuck() bool { return r.Delay == schemas.DelayWorker || r.Delay == schemas.DelayPause }

// Why says what holds the run back.
func (r runRow) Why() string {
	switch {
	case r.Delay == schemas.DelayWorker:
		return "no worker serves " + r.Agent
	case r.Delay == schemas.DelayPause && r.Agent == "":
		return r.Machine + " is paused"
	case r.Delay == schemas.DelayPause:
		return r.Agent + " is paused"
	case r.Delay == schemas.DelayLimit:
		return r.Agent + " is at its limit"
	case r.Delay == schemas.DelayTurn:
		return "waits its turn at " + r.Agent
	case r.Delay == schemas.DelayKey:
		return "another run has its key"
	}
	return ""
}

// Gist stands for the run's error.
func (r runRow) Gist() template.HTML { return inert.Gist(r.Error.Message) }

// filed is the value of an indexed field.
type filed struct{ Name, Value string }

// Filed returns the run's indexed fields, by name.
func (r runRow) Filed() (fields []filed) {
	for _, name := range slices.Sorted(maps.Keys(r.Indexed)) {
		fields = append(fields, filed{name, codec.Cut(codec.Text(r.Indexed[name]), 40)})
	}
	return fields
}
