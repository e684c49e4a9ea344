package a2a

import (
	"context"
	"errors"
	"fmt"
	"time"

	protocol "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/stagebell/stagebell/internal/host"
	tasks "github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

const (
	firstPoll, slowestPoll = 20 * time.Millisecond, 2 * time.Second
	// outageLimit is how long an agent may be out of reach while its task is followed.
	outageLimit = time.Minute
	// parting is how long a request may go on after the call has ended.
	parting = 3 * time.Second
)

// task is one attempt's dealings with the remote agent. It polls, which every agent supports, and
// which any worker can take up from a task's id alone.
type task struct {
	client  *client
	journal *journal
	open    protocol.TaskID // the remote task, while it may be unfinished
	// told is when this holder last sent an answer, or else when it began.
	told time.Time
}

func (t *task) run(ctx context.Context, text string) (stageworker.Result, error) {
	defer func() {
		if callIsOver(ctx) {
			t.cancel(ctx)
		}
	}()
	remote, err := t.resume(ctx)
	if err != nil {
		return stageworker.Result{}, err
	}
	var reply protocol.SendMessageResult = remote
	if remote == nil {
		reply, err = t.send(ctx, &protocol.Message{ID: t.journal.messageID(text)}, text)
	}
	for wait := firstPoll; err == nil; wait = min(wait*3/2, slowestPoll) {
		if message, isMessage := reply.(*protocol.Message); isMessage {
			return fromMessage(message, t.client.body)
		}
		remote, _ = reply.(*protocol.Task)
		if remote == nil || remote.ID == "" {
			return stageworker.Result{}, errors.New("its reply is neither a message nor a task")
		}
		state := remote.Status.State
		t.open = remote.ID
		if state.Terminal() {
			t.open = ""
		}
		ended := state.Terminal() || state == protocol.TaskStateAuthRequired
		if err := t.journal.save(remote.ID, ended); err != nil {
			return stageworker.Result{}, err
		}
		if ended {
			defer t.cancel(ctx) // nobody will authorize a task that waits
			return fromTask(remote, t.client.body)
		}
		q, asks := t.question(remote)
		outcome, answered := t.journal.call.Outcomes[q.id]
		switch {
		case !asks:
			reply, err = t.get(ctx, wait)
		case !answered:
			return stageworker.Result{Needs: []schemas.Need{{ID: q.id, Ask: q.text}}}, nil
		default:
			reply, err = t.answer(ctx, remote, q, outcome)
			wait = firstPoll
		}
	}
	return stageworker.Result{}, err
}

// resume returns the task that an earlier worker or attempt began, or nil if a new one is needed.
func (t *task) resume(ctx context.Context) (*protocol.Task, error) {
	t.open = t.journal.inherited()
	if t.open == "" {
		return nil, nil
	}
	remote, err := t.get(ctx, 0)
	if err != nil && !errors.Is(err, protocol.ErrTaskNotFound) {
		return nil, err
	}
	if err != nil || !t.journal.sameAttempt() && remote.Status.State.Terminal() && remote.Status.State != protocol.TaskStateCompleted {
		t.open = ""
		return nil, nil
	}
	return remote, nil
}

// send outlasts ctx a little, since a task cannot be cancelled before the reply has given its id.
func (t *task) send(ctx context.Context, message *protocol.Message, text string) (protocol.SendMessageResult, error) {
	message.Role, message.Parts = protocol.MessageRoleUser, protocol.ContentParts{protocol.NewTextPart(text)}
	sending, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(parting, cancel) })()
	return t.client.SendMessage(sending, &protocol.SendMessageRequest{
		Config:  &protocol.SendMessageConfig{ReturnImmediately: true, HistoryLength: new(0)},
		Message: message,
	})
}

// get waits, and then reads the open task. It rides out a short outage.
func (t *task) get(ctx context.Context, wait time.Duration) (*protocol.Task, error) {
	for began := time.Now(); ; wait = min(max(2*wait, firstPoll), slowestPoll) {
		if tasks.Sleep(ctx, wait) != nil {
			return nil, context.Cause(ctx)
		}
		asking, cancel := context.WithTimeout(ctx, requestLimit)
		remote, err := t.client.GetTask(asking, &protocol.GetTaskRequest{ID: t.open, HistoryLength: new(0)})
		cancel()
		if err == nil && remote.ID != t.open {
			err = errors.New("the reply is not that task")
		}
		switch {
		case err == nil:
			return remote, nil
		case errors.Is(err, protocol.ErrTaskNotFound), errors.Is(err, schemas.ErrValueTooLarge), time.Since(began) > outageLimit:
			return nil, fmt.Errorf("its task %s cannot be followed: %w", t.open, err)
		}
	}
}

// cancel only asks. An agent may refuse, and then a later attempt takes the task up.
func (t *task) cancel(ctx context.Context) {
	if t.open == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), parting)
	defer cancel()
	_, _ = t.client.CancelTask(ctx, &protocol.CancelTaskRequest{ID: t.open})
	t.open = ""
}

// callIsOver tells a cancellation or a timeout from the call's going to another worker, which needs the task alive.
func callIsOver(ctx context.Context) bool {
	cause := context.Cause(ctx)
	return cause != nil && (errors.Is(cause, ctx.Err()) || errors.Is(cause, host.ErrCancelled))
}
