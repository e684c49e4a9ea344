package a2a

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// maxOutputBytes is the most that a reply holds, and outputRoom the most that all do at once.
	maxOutputBytes = 32 << 20
	outputRoom     = 128 << 20
)

var endings = map[schemas.Status]sdk.TaskState{
	schemas.StatusCompleted: sdk.TaskStateCompleted, schemas.StatusFailed: sdk.TaskStateFailed, schemas.StatusCancelled: sdk.TaskStateCanceled,
}

func contextOf(run *schemas.Run) string { return cmp.Or(run.Thread, run.ID) }

// questions returns those for the caller, and first those that need an answer.
func questions(run *schemas.Run) (open []schemas.Waiting) {
	all := doors.Questions(run)
	for _, optional := range []bool{false, true} {
		for _, w := range all {
			if doors.ForCaller(w) && w.Optional == optional {
				open = append(open, w)
			}
		}
	}
	return open
}

// task returns a run as a task, or the error of getting it.
func (a *agent) task(ctx context.Context, run *schemas.Run, err error) (*sdk.Task, error) {
	if err != nil {
		return nil, explain(err)
	}
	task := &sdk.Task{ID: sdk.TaskID(run.ID), ContextID: contextOf(run)}
	task.Status = sdk.TaskStatus{State: cmp.Or(endings[run.Status], sdk.TaskStateWorking), Timestamp: new(run.Updated.Std().UTC())}
	say := func(id string, parts ...*sdk.Part) {
		task.Status.Message = &sdk.Message{ID: id, Role: sdk.MessageRoleAgent, TaskID: task.ID, ContextID: task.ContextID, Parts: parts}
	}
	switch open := questions(run); {
	case run.Status == schemas.StatusFailed && run.Error != nil:
		say(doors.Digest(run.ID, run.Updated), sdk.NewTextPart(run.Error.Message), sdk.NewDataPart(map[string]any{"error": run.Error}))
	case len(open) > 0: // the status stays the same for as long as the question does
		first := open[0]
		text := cmp.Or(first.Label, "Give "+first.Field+".")
		if first.Values != nil {
			text += "\nAnswer with one of: " + strings.Join(first.Values, ", ")
		}
		if first.Schema != nil {
			text += "\nThe answer must fit this JSON Schema: " + string(first.Schema)
		}
		told := slices.DeleteFunc(doors.Tell(run), func(q doors.Question) bool { return q.From != schemas.FromSubmitter })
		task.Status.State, task.Status.Timestamp = sdk.TaskStateInputRequired, new(first.Since.Std().UTC())
		say(doors.Digest(first.Run, first.Visit, first.Field), sdk.NewTextPart(text), sdk.NewDataPart(map[string]any{"questions": told}))
	case len(doors.Questions(run)) > 0:
		say(doors.Digest(run.ID, run.Updated), sdk.NewTextPart("It waits for a person at this end."))
	case run.Status == schemas.StatusQueued:
		task.Status.State = sdk.TaskStateSubmitted
	}
	if output := a.Output(ctx, run); output != nil {
		part, err := a.part(ctx, run, output)
		if err != nil {
			return nil, explain(err)
		}
		task.Artifacts = []*sdk.Artifact{{ID: "output", Name: "output", Parts: sdk.ContentParts{part}}}
	}
	return task, nil
}

// part holds room for a large output until the request is over.
func (a *agent) part(ctx context.Context, run *schemas.Run, output *doors.Output) (*sdk.Part, error) {
	if output.Size > maxOutputBytes {
		return nil, protocol.Errorf(schemas.CodeRefused, "task %s has completed, but its output is larger than the limit of %d MiB: get it from %s",
			run.ID, maxOutputBytes>>20, a.address("/v1/runs/"+run.ID+"/output"))
	}
	if output.Size > schemas.PartBytes {
		waiting, stop := context.WithTimeout(ctx, 10*time.Second)
		defer stop()
		if a.outputs.Acquire(waiting, output.Size) != nil {
			return nil, protocol.Errorf(schemas.CodeUnavailable, "too many large outputs are being sent just now: ask again for task %s", run.ID)
		}
		context.AfterFunc(a.request.Context(), func() { a.outputs.Release(output.Size) })
	}
	data, err := output.Read()
	if utf8.Valid(data) {
		return sdk.NewTextPart(string(data)), err
	}
	part := sdk.NewRawPart(data)
	part.MediaType = "application/octet-stream"
	return part, err
}
