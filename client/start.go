package client

import (
	"context"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Start describes a run. A field may be in only one of Context, Text and Files.
type Start struct {
	// Machine is the name of a machine or of an agent.
	Machine string
	// ID is made up if it is empty. Starting an id twice is one run; with another input, an error.
	ID     string
	Input  string
	Thread string
	// Priority overrides the machine's.
	Priority schemas.Priority
	// Batch makes the runs that have the same one a share of their own, unless their machine has policy.share.
	Batch string
	// Context holds typed values for input fields.
	Context map[string]any
	// Text holds values that are read by their field's type, such as "80" for a number.
	Text map[string]string
	// Files is like Text, but streamed. A blob field takes any bytes.
	Files map[string]io.Reader
	// UntilParked makes [Client.Run] wait as [Client.WaitParked] does.
	UntilParked bool
}

// NewID returns a run id of 80 random bits.
func NewID() string { return apicall.NewID() }

// Start starts a run, and returns its id once the run is on disk.
func (c *Client) Start(ctx context.Context, start Start) (id string, err error) {
	run, err := c.start(ctx, start, 0)
	if err != nil {
		return "", err
	}
	return run.ID, nil
}

// Run starts a run and waits for its end, in one request if the run is quick. A run that fails or
// is cancelled is no error: see its Status.
func (c *Client) Run(ctx context.Context, start Start) (*schemas.Run, error) {
	run, err := c.start(ctx, start, apicall.Poll)
	if err != nil {
		return nil, err
	}
	if run.Status.Ended() && c.complete(ctx, run) == nil {
		return run, nil
	}
	if start.UntilParked {
		return c.WaitParked(ctx, run.ID)
	}
	return c.Wait(ctx, run.ID)
}

func (c *Client) start(ctx context.Context, start Start, hold time.Duration) (*schemas.Run, error) {
	if start.ID == "" {
		start.ID = NewID()
	}
	if err := start.check(); err != nil {
		return nil, err
	}
	body := protocol.StartRequest{Machine: start.Machine, ID: start.ID, Thread: start.Thread, Priority: start.Priority, Batch: start.Batch}
	body.WaitMS = int(hold.Milliseconds())
	if start.UntilParked {
		body.Until = protocol.UntilParked
	}
	values := apicall.Sender(ctx, c.send, start.ID)
	values.Machine = start.Machine
	var err error
	if body.Input, body.InputRef, err = values.Text(start.Input); err != nil {
		return nil, err
	}
	if body.Given, err = values.Given(start.Context, start.Text, start.Files); err != nil {
		return nil, err
	}
	r := apicall.JSON(topology.APIStart, &body)
	r.Hold, r.Work = hold, values.Work()
	return apicall.Ask[schemas.Run](ctx, c.send, r)
}

func (s *Start) check() error {
	switch {
	case len(s.Input) > schemas.MaxValueBytes:
		return invalid(fmt.Errorf("input: %w", schemas.ErrValueTooLarge))
	case !utf8.ValidString(s.Input):
		return invalid(fmt.Errorf("input: %w", codec.ErrNotText))
	case !utf8.ValidString(s.Thread):
		return invalid(fmt.Errorf("thread: %w", codec.ErrNotText))
	}
	if err := checkMachine(s.Machine); err != nil {
		return err
	}
	return apicall.CheckRun(s.ID)
}
