package client

import (
	"context"
	"errors"
	"io"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Retry describes a failed run to take on. It may set any field, in one of Context, Text and Files, as in [Start].
type Retry struct {
	Run     string
	Context map[string]any
	Text    map[string]string
	Files   map[string]io.Reader
}

// Retry takes a failed run on from where it failed, and its failed children with it. Stages and fan-out
// items that had finished are not done again. A run that has undone any step is refused: fork it.
func (c *Client) Retry(ctx context.Context, retry Retry) error {
	run, err := c.show(ctx, retry.Run)
	if err != nil {
		return err
	}
	body := schemas.RetryRequest{Run: retry.Run}
	if run.Status == schemas.StatusFailed {
		body.Failed = run.Updated
	}
	if body.Given, err = c.sender(ctx, retry.Run).given(retry.Context, retry.Text, retry.Files); err != nil {
		return err
	}
	_, err = c.send(ctx, jsonRequest(subjects.APIRetry, &body))
	return err
}

// Fork describes a new run that begins where another once stood. It may set any field, as [Retry] may.
type Fork struct {
	Run string
	// At is a state. The fork begins the original's last visit to it that parked.
	At string
	// ID is the new run's, and is made up if it is empty.
	ID      string
	Context map[string]any
	Text    map[string]string
	Files   map[string]io.Reader
}

// Fork makes a new run, and returns its id. The original is left alone, and the fork undoes only its own calls.
func (c *Client) Fork(ctx context.Context, fork Fork) (id string, err error) {
	if fork.ID == "" {
		fork.ID = NewID()
	}
	if err := errors.Join(checkRun(fork.Run), checkRun(fork.ID)); err != nil {
		return "", err
	}
	body := schemas.ForkRequest{Run: fork.Run, At: fork.At, ID: fork.ID}
	if body.Given, err = c.sender(ctx, fork.ID).given(fork.Context, fork.Text, fork.Files); err != nil {
		return "", err
	}
	request := jsonRequest(subjects.APIFork, &body)
	request.hold = c.patience // it copies the run's values
	if _, err = c.send(ctx, request); err != nil {
		return "", err
	}
	return fork.ID, nil
}

// Purge removes an ended run for good, with its children, their values and transcripts, and the memory
// of its own thread. They are hidden at once, and erased within an hour: see [Client.AwaitErased].
func (c *Client) Purge(ctx context.Context, id string) error {
	if _, err := c.show(ctx, id); err != nil && schemas.CodeOf(err) != schemas.CodeRefused { // a damaged run cannot be shown
		return err
	}
	if err := c.purge(ctx, schemas.PurgeRequest{Run: id}); schemas.CodeOf(err) != schemas.CodeNotFound { // an earlier try may have done it
		return err
	}
	return nil
}

// AwaitErased returns once all that has been purged so far is in no stream, and in no running coordinator's index.
func (c *Client) AwaitErased(ctx context.Context) error {
	return c.purge(ctx, schemas.PurgeRequest{Wait: true})
}

func (c *Client) purge(ctx context.Context, body schemas.PurgeRequest) error {
	request := jsonRequest(subjects.APIPurge, &body)
	request.hold = c.patience
	_, err := c.send(ctx, request)
	return err
}

// Migrate moves a run to the newest revision of its machine and of those that it calls, or says why it
// cannot. A child that has started is a run of its own, and is migrated by itself.
func (c *Client) Migrate(ctx context.Context, request schemas.MigrateRequest) (*schemas.Migration, error) {
	if err := checkRun(request.Run); err != nil {
		return nil, err
	}
	return ask[schemas.Migration](ctx, c, jsonRequest(subjects.APIMigrate, &request))
}
