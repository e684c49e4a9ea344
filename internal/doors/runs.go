package doors

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Digest returns an id that is the same for the same plain values, and for no others.
func Digest(values ...any) string {
	sum := sha256.Sum256([]byte(schemas.JSON(values)))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:15]))
}

// Fields are values that are typed, that are text to be read by their field's type, or that are bytes.
type Fields struct {
	Typed map[string]any
	Text  map[string]string
	Files map[string]io.Reader
}

// Start is a run to start, or to find started.
type Start struct {
	Machine, ID, Input, Thread string
	Fields
	// Wait lets the reply wait a little for the run to end or to ask.
	Wait bool
}

// Start also reports whether the run was there before.
func (c *Caller) Start(ctx context.Context, start Start) (_ *schemas.Run, repeat bool, err error) {
	if err := cmp.Or(c.Allow(topology.APIStart), c.CheckOffered(start.Machine), apicall.CheckRun(start.ID)); err != nil {
		return nil, false, err
	}
	request := protocol.StartRequest{Machine: start.Machine, ID: start.ID, Thread: start.Thread, Until: protocol.UntilAsked, Whole: true}
	values := apicall.Sender(ctx, c.send, start.ID)
	values.Machine = start.Machine
	if request.Input, request.InputRef, err = values.Text(start.Input); err == nil {
		request.Given, err = values.Given(start.Typed, start.Text, start.Files)
	}
	if err != nil {
		return nil, false, err
	}
	r := apicall.Request{Endpoint: topology.APIStart, Work: values.Work()}
	if start.Wait {
		r.Hold, request.WaitMS = apicall.Poll, int(apicall.Poll.Milliseconds())
	}
	again := false // a further try finds the run that the first has made
	r.Body = func(age time.Duration) ([]byte, error) {
		again = age > 0
		return json.Marshal(&request)
	}
	started, err := apicall.Ask[protocol.Started](ctx, c.send, r)
	if err != nil {
		return nil, false, err
	}
	return started.Run, started.Repeat && !again, nil
}

// Show returns a root run of a machine that is offered. All that takes a run must have it from here, or from its start.
func (c *Caller) Show(ctx context.Context, id string) (*schemas.Run, error) {
	if err := apicall.CheckRun(id); err != nil {
		return nil, err
	}
	run, err := apicall.Ask[schemas.Run](ctx, c.send, apicall.JSON(topology.APIShow, protocol.RunRequest{Run: id}))
	if schemas.CodeOf(err) == schemas.CodeNotFound || err == nil && (run.Parent != "" || !slices.Contains(c.Offer, run.Machine)) {
		return nil, NoRun(id)
	}
	return run, err
}

// NoRun is the same for a run that does not exist and for one that is out of reach.
func NoRun(id string) error {
	return protocol.Errorf(schemas.CodeNotFound, "there is no run %s here", id)
}

// Await is [apicall.Await].
func (c *Caller) Await(ctx context.Context, run *schemas.Run, deadline time.Time, until protocol.Until) (*schemas.Run, error) {
	return apicall.Await(ctx, run, until, deadline, func(ctx context.Context) (*schemas.Run, error) {
		hold := min(time.Until(deadline), apicall.Poll)
		request := protocol.RunRequest{Run: run.ID, WaitMS: int(hold.Milliseconds()), Until: until}
		return apicall.Ask[schemas.Run](ctx, c.send, apicall.Run(topology.APIWait, request))
	})
}

// Watch returns nil once a run is as done says, and an error if it cannot be followed any further.
func (c *Caller) Watch(ctx context.Context, id string, done func(*schemas.Run) bool) error {
	request := protocol.RunRequest{Run: id, WaitMS: int(apicall.Poll.Milliseconds()), Until: protocol.UntilChange}
	for {
		run, err := apicall.Ask[schemas.Run](ctx, c.send, apicall.Run(topology.APIWait, request))
		switch {
		case schemas.CodeOf(err) == schemas.CodeUnavailable: // after a long patience, so this does not spin
		case err != nil || done(run):
			return err
		default:
			request.Seen = run.Seen
		}
	}
}

// Answer is for a run or a descendant.
type Answer struct {
	// To and Visit, unless they are empty, are those of the question.
	To    string
	Visit int
	// Request, unless it is empty, makes a repeat change nothing.
	Request string
	// Who is for the history.
	Who string
	Fields
}

// Answer returns the run as it stands afterwards.
func (c *Caller) Answer(ctx context.Context, run *schemas.Run, answer Answer) (_ *schemas.Run, err error) {
	if err := c.Allow(topology.APIAnswer); err != nil {
		return nil, err
	}
	request := protocol.AnswerRequest{Run: run.ID, To: answer.To, Visit: answer.Visit, Who: answer.Who, Request: cmp.Or(answer.Request, rand.Text())}
	values := apicall.Sender(ctx, c.send, run.ID)
	if request.Given, err = values.Given(answer.Typed, answer.Text, answer.Files); err != nil {
		return nil, err
	}
	if _, err = c.send(ctx, apicall.Answer(request, values.Work())); err != nil {
		return nil, err
	}
	return c.Show(ctx, run.ID)
}

// Cancel returns the run once it has undone its steps, or else as it stands after a few seconds.
func (c *Caller) Cancel(ctx context.Context, run *schemas.Run) (_ *schemas.Run, err error) {
	const undoing = 10 * time.Second
	if _, err = c.send(ctx, apicall.JSON(topology.APICancel, protocol.CancelRequest{Run: run.ID})); err == nil {
		run, err = c.Show(ctx, run.ID)
	}
	if err != nil {
		return nil, err
	}
	return c.Await(ctx, run, time.Now().Add(undoing), protocol.UntilSubmitter)
}

// Output is the result of a completed run, which need not be text.
type Output struct {
	Size int64
	// Read loads it.
	Read func() ([]byte, error)
}

// Output returns nil if the run has none, or none that the caller may see.
func (c *Caller) Output(ctx context.Context, run *schemas.Run) *Output {
	value, present := shown.Find(run, "output")
	if !present {
		return nil
	}
	load := apicall.Loader(ctx, c.send, run.ID)
	return &Output{Size: refs.Size(refs.Content(value)), Read: func() ([]byte, error) {
		if value.Ref != nil && value.Ref.Format != schemas.FormatPacked {
			return refs.Bytes(*value.Ref, load)
		}
		plain, err := refs.Load(value, load)
		return []byte(codec.Text(plain)), err
	}}
}
