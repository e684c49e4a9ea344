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
	"github.com/stagebell/stagebell/gateway/internal/form"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// repairForm is for a cancel, a retry, an undo or a fork.
type repairForm struct {
	form.Form
	Run     *schemas.Run
	Action  string
	Started int64 // a purged run's id can be used again

	Inspection inspection
	Fields     []value
	At, NewID  string // of a fork
}

// Why is the mesh's reason to refuse the action, if it has one.
func (f *repairForm) Why() string { return f.Inspection.Barred[f.Action] }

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
	f.Form = form.New(fmt.Sprintf("%s.%s.%d", action, run.ID, run.Started), "/runs/"+run.ID+"/"+action)
	f.Inspection, err = s.inspect(ctx, protocol.InspectRequest{Run: id, Repair: true})
	if err != nil || action == "cancel" {
		return f, err
	}
	m, err := s.definitions().of(ctx, run)
	if err != nil {
		return nil, err
	}
	for _, field := range m.Fields {
		in := form.NewInput(field.Field, false)
		in.Suit(run.Context[field.Name])
		f.Inputs = append(f.Inputs, in)
	}
	f.At, f.NewID = run.State, client.NewID() // a form that is sent twice makes one fork
	if states := f.Inspection.ForkAt; len(states) > 0 && !slices.Contains(states, f.At) {
		f.At = states[len(states)-1]
	}
	values, err := s.values(ctx, run, valuesRoom)
	f.Fields = values.Fields
	return f, err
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

func (s *site) repair(r *http.Request, in *form.Sent) (*page, error) {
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
		// Only the failure that the form has shown is retried, and only once.
		failed, _ := strconv.ParseInt(r.FormValue("failed"), 10, 64)
		err = s.c.Retry(ctx, client.Retry{Run: id, Failed: schemas.Time(failed), Undo: f.Action == "undo", Text: in.Given(), Files: in.Files})
	case "fork":
		id, err = s.c.Fork(ctx, client.Fork{Run: id, At: f.At, ID: f.NewID, Text: in.Given(), Files: in.Files})
	}
	if err != nil && f.Why() != "" {
		return stale(f.Run.ID, in, err), nil
	} else if err != nil {
		f.Refuse(in, err)
		return f.page(statusOf(err)), nil
	}
	return &page{redirect: "/runs/" + id}, nil
}
