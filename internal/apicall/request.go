package apicall

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

// Request is one message to the API.
type Request struct {
	Endpoint topology.Endpoint
	// Forwarded means that a coordinator asks in the name of the principal in Header.
	Forwarded bool
	Header    nats.Header
	// Body is called for each try, with the time since the first.
	Body func(age time.Duration) ([]byte, error)
	// Hold is how long the coordinator may keep its reply back.
	Hold time.Duration
	// Work is how much longer than usual the coordinator may need. A try that is given up too soon only adds to it.
	Work time.Duration
}

// JSON returns a request whose body is the same in every try.
func JSON(endpoint topology.Endpoint, body any) Request {
	return Request{Endpoint: endpoint, Body: func(time.Duration) ([]byte, error) { return json.Marshal(body) }}
}

// Run returns a request to show a run, or to wait for it.
func Run(endpoint topology.Endpoint, body protocol.RunRequest) Request {
	r := JSON(endpoint, body)
	r.Hold = time.Duration(body.WaitMS) * time.Millisecond
	return r
}

// Answer returns a request each of whose repeats says how old the answer is.
func Answer(body protocol.AnswerRequest, work time.Duration) Request {
	return Request{Endpoint: topology.APIAnswer, Work: work, Body: func(age time.Duration) ([]byte, error) {
		if age > 0 {
			body.AgeMS = int(age.Milliseconds()) + 1 // rounded up: a repeat never looks like a first try
		}
		return json.Marshal(&body)
	}}
}

// SendFunc is [Line.Send], or something that adds to a request on its way there.
type SendFunc func(context.Context, Request) ([]byte, error)

// Ask sends a request, and decodes its JSON reply.
func Ask[Reply any](ctx context.Context, send SendFunc, r Request) (*Reply, error) {
	data, err := send(ctx, r)
	if err != nil {
		return nil, err
	}
	reply := new(Reply)
	if err := codec.DecodeReply(data, reply); err != nil {
		return nil, fmt.Errorf("cannot read the reply to %s: %w", r.Endpoint, err)
	}
	return reply, nil
}

// Sender stores the large values of one request under a run.
func Sender(ctx context.Context, send SendFunc, run string) *upload.Sender {
	return &upload.Sender{Run: run, Put: func(part protocol.PartRequest, data []byte) error {
		_, err := send(ctx, Request{
			Endpoint: topology.APIPut,
			Header:   nats.Header{protocol.PartHeader: {schemas.JSON(part)}},
			Body:     func(time.Duration) ([]byte, error) { return data, nil },
		})
		return err
	}}
}

// Loader reads the stored values of a run's tree or, with no run, the sources of definitions.
func Loader(ctx context.Context, send SendFunc, run string) refs.Loader {
	return func(id string, part int) ([]byte, error) {
		return send(ctx, JSON(topology.APIGet, protocol.PartRequest{Run: run, ID: id, Part: part}))
	}
}

// NewID returns a run id of 80 random bits.
func NewID() string { return strings.ToLower(rand.Text()[:16]) }

// CheckRun refuses a run id as the coordinator would.
func CheckRun(id string) error {
	if err := naming.Check("run id", id); err != nil {
		return protocol.Errorf(schemas.CodeInvalid, "%v", err)
	}
	return nil
}
