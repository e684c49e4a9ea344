package client

import (
	"context"
	"errors"
	"io"
	"time"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Retry describes a failed run to take on. It may set any field, in one of Context, Text and Files, as in [Start].
type Retry struct {
	Run string
	// Failed, if not 0, is the run's [schemas.Summary.Ended]. Only that failure is retried, and only once.
	Failed schemas.Time
	// Undo has a run that has ended run the compensations that have failed in its tree, or were left, and end again.
	Undo    bool
	Context map[string]any
	Text    map[string]string
	Files   map[string]io.Reader
}

// Retry takes a failed run on from where it failed, and its failed children with it. Stages and fan-out
// items that had finished are not done again. A run that has undone any step is refused: fork it.
func (c *Client) Retry(ctx context.Context, retry Retry) error {
	err := apicall.CheckRun(retry.Run)
	if err == nil && retry.Failed == 0 {
		retry.Failed, err = c.endedAt(ctx, retry.Run)
	}
	if err != nil {
		return err
	}
	body := protocol.RetryRequest{Run: retry.Run, Failed: retry.Failed, Undo: retry.Undo}
	if body.Given, err = apicall.Sender(ctx, c.send, retry.Run).Given(retry.Context, retry.Text, retry.Files); err != nil {
		return err
	}
	_, err = c.send(ctx, apicall.JSON(topology.APIRetry, &body))
	return err
}

// endedAt returns 0 for a run that has not ended.
func (c *Client) endedAt(ctx context.Context, id string) (schemas.Time, error) {
	run, err := c.show(ctx, id)
	if err != nil || !run.Status.Ended() {
		return 0, err
	}
	return run.Updated, nil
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
// Its thread is its own, and begins with what agents remembered in the mesh before that visit.
func (c *Client) Fork(ctx context.Context, fork Fork) (id string, err error) {
	if fork.ID == "" {
		fork.ID = NewID()
	}
	if err := errors.Join(apicall.CheckRun(fork.Run), apicall.CheckRun(fork.ID)); err != nil {
		return "", err
	}
	body := protocol.ForkRequest{Run: fork.Run, At: fork.At, ID: fork.ID}
	if body.Given, err = apicall.Sender(ctx, c.send, fork.ID).Given(fork.Context, fork.Text, fork.Files); err != nil {
		return "", err
	}
	request := apicall.JSON(topology.APIFork, &body)
	request.Hold = c.patience // it copies the run's values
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
	if err := c.purge(ctx, protocol.PurgeRequest{Run: id}); schemas.CodeOf(err) != schemas.CodeNotFound { // an earlier try may have done it
		return err
	}
	return nil
}

// PurgeThread removes what agents remember in the mesh under a thread, unless a run of that thread is live. The
// thread's runs stay: [Filter] finds them.
func (c *Client) PurgeThread(ctx context.Context, thread string) error {
	if thread == "" || !utf8.ValidString(thread) {
		return invalid(errors.New("a thread's label must be text, and not empty"))
	}
	return c.purge(ctx, protocol.PurgeRequest{Thread: thread})
}

// AwaitErased returns once all that has been purged so far is in no stream, and in no running coordinator's index.
// A backup that is under way holds it up. Like [Client.Wait], it goes on through outages.
func (c *Client) AwaitErased(ctx context.Context) error {
	// A leader that has died would never reply. But each try waits for all up to then, so they must grow.
	for hold := apicall.FirstTimeout; ; hold = min(2*hold, time.Minute) {
		request := apicall.JSON(topology.APIPurge, &protocol.PurgeRequest{Wait: true})
		request.Hold = hold
		_, err := c.send(ctx, request)
		if schemas.CodeOf(err) != schemas.CodeUnavailable {
			return err
		}
	}
}

func (c *Client) purge(ctx context.Context, body protocol.PurgeRequest) error {
	_, err := c.send(ctx, apicall.JSON(topology.APIPurge, &body))
	return err
}

// Migrate moves a run to the newest revision of its machine and of those that it calls, or says why it
// cannot. A child that has started is a run of its own, and is migrated by itself.
func (c *Client) Migrate(ctx context.Context, request schemas.MigrateRequest) (*schemas.Migration, error) {
	if err := apicall.CheckRun(request.Run); err != nil {
		return nil, err
	}
	return apicall.Ask[schemas.Migration](ctx, c.send, apicall.JSON(topology.APIMigrate, &request))
}
