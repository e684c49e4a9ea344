// Package client starts, answers, follows and inspects the runs of a mesh.
//
// Every request is safe to repeat, and is repeated while no coordinator answers, so a change of
// leader or a restart of the server is not an error. A request that was not carried out gives a
// [*schemas.APIError]. After one with [schemas.CodeUnavailable] the outcome is unknown.
package client

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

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
	return nats.Connect(url, slices.Concat([]nats.Option{bus.Reconnect}, options, []nats.Option{bus.Gather})...)
}

// send repeats a request until it is answered or patience runs out.
func (c *Client) send(ctx context.Context, r apicall.Request) ([]byte, error) {
	line := apicall.Line{Conn: c.nc, Namespace: c.ns, Patience: c.patience}
	return line.Send(ctx, r)
}

// invalid makes a fault that the client finds look like one that the coordinator finds.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return &schemas.APIError{Code: schemas.CodeInvalid, Message: err.Error()}
}

func checkMachine(name string) error { return invalid(naming.CheckCallee("machine", name)) }
