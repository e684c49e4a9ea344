// Package client starts, answers, follows and inspects the runs of a mesh.
//
// Every request is safe to repeat, and is repeated while no coordinator answers, so a change of
// leader or a restart of the server is not an error. A request that was not carried out gives a
// [*schemas.APIError]. After one with [schemas.CodeUnavailable] the outcome is unknown.
package client

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// pollEvery is how long a wait is held, and how soon a lost live event is made up for.
const pollEvery = apicall.Poll

// Config is optional in every part.
type Config struct {
	// Namespace is the mesh's; the default is "stagebell".
	Namespace string
	// Patience is how long a request is repeated while no coordinator answers; the default is 15 s.
	Patience time.Duration
}

// Client talks to one mesh. It is safe for concurrent use.
type Client struct {
	nc       *nats.Conn
	ns       subjects.Namespace
	patience time.Duration
}

// New returns a client on a connection, which stays the caller's to close.
func New(nc *nats.Conn, config Config) (*Client, error) {
	ns, err := subjects.Parse(config.Namespace)
	if err != nil {
		return nil, err
	}
	return &Client{nc: nc, ns: ns, patience: cmp.Or(config.Patience, apicall.Patience)}, nil
}

// Connect is [nats.Connect] for a connection that notices a dead server within seconds, and reconnects quickly and without end.
func Connect(url string, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(url, append([]nats.Option{bus.Reconnect}, options...)...)
}

// request is an [apicall.Request] by its endpoint.
type request struct {
	endpoint   topology.Endpoint
	header     nats.Header
	body       func(age time.Duration) ([]byte, error)
	hold, work time.Duration
}

func jsonRequest(endpoint topology.Endpoint, body any) request {
	return request{endpoint: endpoint, body: func(time.Duration) ([]byte, error) { return json.Marshal(body) }}
}

// ask sends a request and decodes its JSON reply.
func ask[T any](ctx context.Context, c *Client, r request) (*T, error) {
	data, err := c.send(ctx, r)
	if err != nil {
		return nil, err
	}
	reply := new(T)
	if err := json.Unmarshal(data, reply); err != nil {
		return nil, fmt.Errorf("cannot read the reply to %s: %w", topology.API(c.ns, r.endpoint), err)
	}
	return reply, nil
}

// send repeats a request until it is answered or patience runs out.
func (c *Client) send(ctx context.Context, r request) ([]byte, error) {
	line := apicall.Line{Conn: c.nc, Namespace: c.ns, Patience: c.patience}
	return line.Send(ctx, apicall.Request{Subject: topology.API(c.ns, r.endpoint), Header: r.header, Body: r.body, Hold: r.hold, Work: r.work})
}

// invalid makes a fault that the client finds look like one that the coordinator finds.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return &schemas.APIError{Code: schemas.CodeInvalid, Message: err.Error()}
}

func checkRun(id string) error { return invalid(naming.Check("run id", id)) }

func checkMachine(name string) error { return invalid(naming.CheckCallee("machine", name)) }
