package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"io"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/schemas"
)

// Answer gives a run's user and event fields, all or nothing. Context, Text and Files are as in [Start].
type Answer struct {
	Run string
	// Visit, unless it is 0, has the answer refused in any other visit.
	Visit   int
	Context map[string]any
	Text    map[string]string
	Files   map[string]io.Reader
	// Basis, if set, is the [schemas.Run.Basis] of the run as it was read. The answer is refused if that has changed, and goes to no descendant.
	Basis string
	// Request is made up if it is empty. An answer with one that the run has taken succeeds, and changes nothing.
	Request string
	// Who goes into the history, as who has answered. Nothing vouches for it.
	Who string
	// TakenBy, if set, gets the id of the run that took the answer.
	TakenBy *string
}

// Answer returns once the answer is on disk, or is refused. If the run does not wait for its fields,
// it goes to the descendant that does, and is refused if several do.
func (c *Client) Answer(ctx context.Context, answer Answer) error {
	if err := apicall.CheckRun(answer.Run); err != nil {
		return err
	}
	values := apicall.Sender(ctx, c.send, answer.Run)
	given, err := values.Given(answer.Context, answer.Text, answer.Files)
	if err != nil {
		return err
	}
	body := protocol.AnswerRequest{Run: answer.Run, Visit: answer.Visit, Basis: answer.Basis, Who: answer.Who, Given: given}
	body.Request = cmp.Or(answer.Request, rand.Text())
	taker, err := apicall.Ask[schemas.Summary](ctx, c.send, apicall.Answer(body, values.Work()))
	if err == nil && answer.TakenBy != nil {
		*answer.TakenBy = taker.ID
	}
	return err
}
