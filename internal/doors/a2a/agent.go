package a2a

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"time"

	sdk "github.com/a2aproject/a2a-go/v2/a2a"
	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// longestWait bounds a request that blocks, and a stream.
const longestWait = 24 * time.Hour

// agent is one machine, for one request. It keeps no task of its own, so any coordinator can go on with any.
type agent struct {
	*doors.Caller
	name    string
	request *http.Request
	body    []byte
	outputs *semaphore.Weighted
}

// admit checks what the SDK's bare transports do not.
func (a *agent) admit(e topology.Endpoint) error {
	version := cmp.Or(a.request.Header.Get(sdk.SvcParamVersion), a.request.URL.Query().Get(sdk.SvcParamVersion), "0.3")
	if ours := string(sdk.Version); !strings.HasPrefix(version+".", ours+".") {
		return sdk.NewError(sdk.ErrVersionNotSupported, fmt.Sprintf("the request is of A2A %s: send the header %s: %s", codec.Cut(version, 20), sdk.SvcParamVersion, ours))
	}
	return a.Allow(e)
}

// explain gives an error its kind in A2A.
func explain(err error) error {
	kind := sdk.ErrServerError
	switch code := schemas.CodeOf(err); {
	case err == nil, errors.As(err, new(*sdk.Error)):
		return err
	case errors.Is(err, doors.ErrNoPermission):
		kind = sdk.ErrUnauthorized
	case code == schemas.CodeNotFound:
		kind = sdk.ErrTaskNotFound
	case code == schemas.CodeInvalid, code == schemas.CodeRefused:
		kind = sdk.ErrInvalidParams
	}
	return sdk.NewError(kind, err.Error())
}

func (a *agent) find(ctx context.Context, e topology.Endpoint, id sdk.TaskID) (*schemas.Run, error) {
	if err := a.admit(e); err != nil {
		return nil, err
	}
	run, err := a.Show(ctx, string(id))
	if schemas.CodeOf(err) == schemas.CodeInvalid && id != "" || err == nil && run.Machine != a.name {
		return nil, doors.NoRun(codec.Cut(string(id), schemas.MaxNameLength))
	}
	return run, err
}

func (a *agent) GetTask(ctx context.Context, request *sdk.GetTaskRequest) (*sdk.Task, error) {
	run, err := a.find(ctx, topology.APIShow, request.ID)
	return a.task(ctx, run, err)
}

func (a *agent) CancelTask(ctx context.Context, request *sdk.CancelTaskRequest) (*sdk.Task, error) {
	run, err := a.find(ctx, topology.APICancel, request.ID)
	if err == nil && !run.Status.Ended() { // a run that is held has failed, and is for a person to repair
		run, err = a.Cancel(ctx, run)
		if schemas.CodeOf(err) == schemas.CodeRefused {
			err = sdk.NewError(sdk.ErrTaskNotCancelable, err.Error())
		}
	}
	if err == nil && run.Status.Ended() && run.Status != schemas.StatusCancelled {
		err = sdk.NewError(sdk.ErrTaskNotCancelable, over(run))
	}
	return a.task(ctx, run, err)
}

func over(run *schemas.Run) string {
	return fmt.Sprintf("task %s has already ended as %s", run.ID, run.Status)
}

func (a *agent) SendMessage(ctx context.Context, request *sdk.SendMessageRequest) (sdk.SendMessageResult, error) {
	blocks := request.Config == nil || !request.Config.ReturnImmediately
	run, err := a.take(ctx, request, blocks)
	if err == nil && blocks {
		run, err = a.Await(ctx, run, time.Now().Add(longestWait), protocol.UntilSubmitter)
	}
	task, err := a.task(ctx, run, err)
	if err != nil {
		return nil, err
	}
	return task, nil
}

func (a *agent) SendStreamingMessage(ctx context.Context, request *sdk.SendMessageRequest) iter.Seq2[sdk.Event, error] {
	run, err := a.take(ctx, request, false)
	if err == nil && settled(run) { // so that a reader gets the same events however quick the run is
		return a.stream(ctx, run, &sdk.Task{ID: sdk.TaskID(run.ID), ContextID: contextOf(run), Status: sdk.TaskStatus{State: sdk.TaskStateWorking}}, nil)
	}
	task, err := a.task(ctx, run, err)
	return a.stream(ctx, run, task, err)
}

func settled(run *schemas.Run) bool { return run.Status.Ended() || len(questions(run)) > 0 }

func (a *agent) SubscribeToTask(ctx context.Context, request *sdk.SubscribeToTaskRequest) iter.Seq2[sdk.Event, error] {
	run, err := a.find(ctx, topology.APIWait, request.ID)
	if err == nil && run.Status.Ended() {
		err = sdk.NewError(sdk.ErrUnsupportedOperation, over(run)+": use GetTask")
	}
	task, err := a.task(ctx, run, err)
	return a.stream(ctx, run, task, err)
}

// stream gives a run's task, and once that has ended or asks the caller, its artifact and its status. Hanging up cancels nothing.
func (a *agent) stream(ctx context.Context, run *schemas.Run, task *sdk.Task, err error) iter.Seq2[sdk.Event, error] {
	return func(yield func(sdk.Event, error) bool) {
		if err != nil {
			yield(nil, err)
			return
		}
		if !yield(task, nil) || task.Status.State == sdk.TaskStateInputRequired {
			return
		}
		run, err := a.Await(ctx, run, time.Now().Add(longestWait), protocol.UntilSubmitter)
		if task, err = a.task(ctx, run, err); err != nil {
			yield(nil, err)
			return
		}
		for _, artifact := range task.Artifacts {
			if !yield(&sdk.TaskArtifactUpdateEvent{TaskID: task.ID, ContextID: task.ContextID, Artifact: artifact, LastChunk: true}, nil) {
				return
			}
		}
		yield(&sdk.TaskStatusUpdateEvent{TaskID: task.ID, ContextID: task.ContextID, Status: task.Status}, nil)
	}
}

func (*agent) ListTasks(context.Context, *sdk.ListTasksRequest) (*sdk.ListTasksResponse, error) {
	return nil, sdk.NewError(sdk.ErrUnsupportedOperation, "tasks cannot be listed: keep their ids")
}

func (*agent) GetExtendedAgentCard(context.Context, *sdk.GetExtendedAgentCardRequest) (*sdk.AgentCard, error) {
	return nil, sdk.ErrUnsupportedOperation
}

func (*agent) GetTaskPushConfig(context.Context, *sdk.GetTaskPushConfigRequest) (*sdk.PushConfig, error) {
	return nil, sdk.ErrPushNotificationNotSupported
}

func (*agent) ListTaskPushConfigs(context.Context, *sdk.ListTaskPushConfigRequest) (*sdk.ListTaskPushConfigResponse, error) {
	return nil, sdk.ErrPushNotificationNotSupported
}

func (*agent) CreateTaskPushConfig(context.Context, *sdk.PushConfig) (*sdk.PushConfig, error) {
	return nil, sdk.ErrPushNotificationNotSupported
}

func (*agent) DeleteTaskPushConfig(context.Context, *sdk.DeleteTaskPushConfigRequest) error {
	return sdk.ErrPushNotificationNotSupported
}
