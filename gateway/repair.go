package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/stagebell/stagebell/client"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/schemas"
)

// repairForm is for a cancel, a retry, an undo or a fork.
type repairForm struct {
	form
	Run     *schemas.Run
	Action  string
	Started int64 // a purged run's id can be used again

	States    []string // to fork at
	At, NewID string
}

// repairFormFor returns the empty form of an action on a run as it stands.
func (s *site) repairFormFor(ctx context.Context, id, action string) (*repairForm, error) {
	if !slices.Contains([]string{"cancel", "retry", "undo", "fork"}, action) {
		return nil, errNoPage
	}
	run, err := s.c.Peek(ctx, id)
	if err != nil {
		return nil, err
	}
	f := &repairForm{Run: run, Action: action, Started: int64(run.Started)}
	f.form = newForm(fmt.Sprintf("%s.%s.%d", action, run.ID, run.Started), "/runs/"+run.ID+"/"+action)
	if action == "cancel" {
		return f, nil
	}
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

func sleeps(state *compiled.State) bool {
	return slices.ContainsFunc(state.Transitions, func(e *compiled.Edge) bool { return e.Timed })
}

func (f *repairForm) page(status int) *page {
	return &page{template: "repair", status: status, Title: f.Action + " " + f.Run.ID, Tab: "runs", Body: f}
}

func (s *site) offer(r *http.Request) (*page, error) {
	f, err := s.repairFormFor(r.Context(), r.PathValue("run"), r.PathValue("action"))
	if err != nil {
		return nil, err
	}
	return f.page(http.StatusOK), nil
}

func (s *site) repair(r *http.Request, in *sent) (*page, error) {
	ctx, id := r.Context(), r.PathValue("run")
	f, err := s.repairFormFor(ctx, id, r.PathValue("action"))
	switch {
	case errors.Is(err, errNoPage):
		return nil, err
	case err != nil:
		return stale(id, in, err), nil
	case r.FormValue("started") != strconv.FormatInt(f.Started, 10):
		return stale(id, in, errStale), nil
	}
	f.At, f.NewID = r.FormValue("at"), strings.TrimSpace(r.FormValue("id"))
	switch f.Action {
	case "cancel":
		cancel := s.c.Cancel
		if r.FormValue("steps") == "leave" {
			cancel = s.c.CancelNoUndo
		}
		err = cancel(ctx, id)
	case "retry", "undo":
		err = s.c.Retry(ctx, client.Retry{Run: id, Undo: f.Action == "undo", Text: in.given(), Files: in.files})
	case "fork":
		id, err = s.c.Fork(ctx, client.Fork{Run: id, At: f.At, ID: f.NewID, Text: in.given(), Files: in.files})
	}
	if err != nil {
		f.refuse(in, err)
		return f.page(statusOf(err)), nil
	}
	return &page{redirect: "/runs/" + id}, nil
}
