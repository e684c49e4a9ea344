package a2a

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	protocol "github.com/a2aproject/a2a-go/v2/a2a"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
)

const (
	questionBytes = 32 << 10
	// digesting is how long a task may go on showing the very question that has been answered, before that counts as
	// asking it again.
	digesting = 30 * time.Second
)

// question is what a task that needs input asks.
type question struct {
	id   string // among the call's needs
	mark string // of the status that asks it
	text string
}

// question returns what the task asks, unless it asks nothing or has had the answer.
func (t *task) question(remote *protocol.Task) (q question, asks bool) {
	if remote.Status.State != protocol.TaskStateInputRequired {
		return q, false
	}
	message := cmp.Or(remote.Status.Message, &protocol.Message{})
	said, _ := fromMessage(message, t.client.body)
	q.text = cmp.Or(said.Output, "The agent needs more input.")
	// Some agents make up a status's time, and a message's id, whenever they are asked. So those are left out of the
	// id, or the answer would never find its question.
	q.mark = digest(message.ID, remote.Status.Timestamp, q.text)
	q.id = digest(remote.ID, t.journal.answersBefore(q), q.text)
	if why := t.journal.last.Refusal; why != "" {
		q.text = "That was not taken: " + why + "\n\n" + q.text
	}
	return q, q.mark != t.journal.last.Answered || time.Since(t.told) > digesting
}

// answer sends the task what a person has said. After a crash it may do so again, in a message with the same id.
func (t *task) answer(ctx context.Context, remote *protocol.Task, q question, outcome schemas.Outcome) (protocol.SendMessageResult, error) {
	if outcome.Error != nil {
		return nil, fmt.Errorf("the question of its task %s cannot be asked: %s", remote.ID, outcome.Error.Message)
	}
	text, err := t.journal.call.Text(outcome.Value)
	if err == nil {
		err = t.journal.saveSending(q)
	}
	if err != nil {
		return nil, err
	}
	reply, err := t.send(ctx, &protocol.Message{ID: t.journal.messageID(q.id), TaskID: remote.ID, ContextID: remote.ContextID}, text)
	if errors.Is(err, protocol.ErrInvalidParams) { // a person's slip must not end the call
		return remote, t.journal.saveRefused(codec.Cut(err.Error(), schemas.MaxErrorBytes))
	} else if err != nil {
		return nil, err
	}
	t.told = time.Now()
	return reply, t.journal.saveSent()
}

func digest(parts ...any) string {
	sum := sha256.Sum256([]byte(schemas.JSON(parts)))
	return fmt.Sprintf("%x", sum[:16])
}
