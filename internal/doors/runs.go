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
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/upload"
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
	if err := cmp.Or(c.Allow(topology.APIStart), c.CheckOffered(start.Machine), checkID(start.ID)); err != nil {
		return nil, false, err
	}
	request := protocol.StartRequest{Machine: start.Machine, ID: start.ID, Thread: start.Thread, Until: protocol.UntilAsked, Whole: true}
	values := c.sender(ctx, start.ID)
	values.Machine = start.Machine
	if request.Input, request.InputRef, err = values.Text(start.Input); err == nil {
		request.Given, err = values.Given(start.Typed, start.Text, start.Files)
	}
	if err != nil {
		return nil, false, err
	}
	r := call{endpoint: topology.APIStart, work: values.Work()}
	if start.Wait {
		r.hold, request.WaitMS = apicall.Poll, int(apicall.Poll.Milliseconds())
	}
	again := false // a further try finds the run that the first has made
	r.body = func(age time.Duration) ([]byte, error) {
		again = age > 0
		return json.Marshal(&request)
	}
	started, err := ask[protocol.Started](ctx, c, r)
	if err != nil {
		return nil, false, err
	}
	return started.Run, started.Repeat && !again, nil
}

func checkID(id string) error {
	if err := naming.Check("run id", id); err != nil {
		return Invalid("%v", err)
	}
	return nil
}

func (c *Caller) sender(ctx context.Context, run string) *upload.Sender {
	return &upload.Sender{Run: run, Put: func(part protocol.PartRequest, data []byte) error {
		_, err := c.send(ctx, call{endpoint: topology.APIPut, part: &part, body: func(time.Duration) ([]byte, error) { return data, nil }})
		return err
	}}
}

// Show returns a root run of a machine that is offered. All that takes a run must have it from here, or from its start.
func (c *Caller) Show(ctx context.Context, id string) (*schemas.Run, error) {
	if err := checkID(id); err != nil {
		return nil, err
	}
	run, err := ask[schemas.Run](ctx, c, call{endpoint: topology.APIShow, body: fixed(protocol.RunRequest{Run: id})})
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
		return ask[schemas.Run](ctx, c, call{endpoint: topology.APIWait, body: fixed(request), hold: hold})
	})
}

// Watch returns nil once a run is as done says, and an error if it cannot be followed any further.
func (c *Caller) Watch(ctx context.Context, id string, done func(*schemas.Run) bool) error {
	request := protocol.RunRequest{Run: id, WaitMS: int(apicall.Poll.Milliseconds()), Until: protocol.UntilChange}
	for {
		run, err := ask[schemas.Run](ctx, c, call{endpoint: topology.APIWait, body: fixed(request), hold: apicall.Poll})
		switch {
		case schemas.CodeOf(err) == schemas.CodeUnavailable: // after a long patience, so this does not spin
		case err != nil || done(run):
			return err
		default:
			request.Seen = run.Seen
		}
	}
}

// Questions returns what a tree asks of its submitter and of other people, once it needs an answer.
func Questions(run *schemas.Run) []schemas.Waiting {
	if !shown.Asks(run) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(run.Waiting), func(w schemas.Waiting) bool { return !ForCaller(w) && w.From != schemas.FromUser })
}

// ForCaller reports a question that a model may answer.
func ForCaller(w schemas.Waiting) bool { return w.From == schemas.FromSubmitter }

// Question is what a model is told of one.
type Question struct {
	Run      string       `json:"run"`
	Visit    int          `json:"visit"`
	Field    string       `json:"field"`
	From     schemas.From `json:"from"`
	Type     schemas.Type `json:"type"`
	Label    string       `json:"label,omitempty"`
	Values   []string     `json:"values,omitempty"`
	Schema   any          `json:"schema,omitempty" jsonschema:"a JSON Schema that the answer must fit"`
	Optional bool         `json:"optional,omitempty"`
	Value    any          `json:"value,omitempty" jsonschema:"what the field has now, and keeps unless it is corrected"`
}

// Tell returns [Questions] as a model is told of them, and with them the fields that it may correct.
func Tell(run *schemas.Run) []Question {
	told, open := []Question{}, Questions(run)
	if open != nil {
		open = append(open, run.Correctable...)
	}
	for _, w := range open {
		q := Question{Run: w.Run, Visit: w.Visit, Field: w.Field, From: w.From, Type: w.Type, Optional: w.Optional}
		if ForCaller(w) {
			q.Label, q.Values, q.Schema, q.Value = w.Label, w.Values, orNil(w.Schema), orNil(w.Value)
		}
		told = append(told, q)
	}
	return told
}

func orNil(value json.RawMessage) any {
	if value == nil {
		return nil
	}
	return value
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
	values := c.sender(ctx, run.ID)
	if request.Given, err = values.Given(answer.Typed, answer.Text, answer.Files); err != nil {
		return nil, err
	}
	_, err = c.send(ctx, call{endpoint: topology.APIAnswer, work: values.Work(), body: func(age time.Duration) ([]byte, error) {
		if age > 0 {
			request.AgeMS = int(age.Milliseconds()) + 1
		}
		return json.Marshal(&request)
	}})
	if err != nil {
		return nil, err
	}
	return c.Show(ctx, run.ID)
}

// Cancel returns the run once it has undone its steps, or else as it stands after a few seconds.
func (c *Caller) Cancel(ctx context.Context, run *schemas.Run) (_ *schemas.Run, err error) {
	const undoing = 10 * time.Second
	if _, err = c.send(ctx, call{endpoint: topology.APICancel, body: fixed(protocol.CancelRequest{Run: run.ID})}); err == nil {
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
	load := func(id string, part int) ([]byte, error) {
		return c.send(ctx, call{endpoint: topology.APIGet, body: fixed(protocol.PartRequest{Run: run.ID, ID: id, Part: part})})
	}
	return &Output{Size: refs.Size(refs.Content(value)), Read: func() ([]byte, error) {
		if value.Ref != nil && value.Ref.Format != schemas.FormatPacked {
			return refs.Bytes(*value.Ref, load)
		}
		plain, err := refs.Load(value, load)
		return []byte(codec.Text(plain)), err
	}}
}
