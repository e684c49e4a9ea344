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
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/naming"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

const (
	defaultPatience = 15 * time.Second // a change of leader takes up to 10 s
	firstTimeout    = 2 * time.Second  // of one try; it doubles, so that a slow request can finish
	firstPause      = 5 * time.Millisecond
	longestPause    = 250 * time.Millisecond
	// pollEvery is how long a wait is held, and how soon a lost live event is made up for.
	pollEvery = 3 * time.Second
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
	return &Client{nc: nc, ns: ns, patience: cmp.Or(config.Patience, defaultPatience)}, nil
}

// Connect is [nats.Connect] with [Reconnect].
func Connect(url string, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(url, append([]nats.Option{Reconnect}, options...)...)
}

// Reconnect is a [nats.Option] that makes a connection notice a dead server within seconds, and
// reconnect quickly and without end.
func Reconnect(o *nats.Options) error {
	o.MaxReconnect = -1
	o.ReconnectWait = 100 * time.Millisecond
	o.PingInterval = 3 * time.Second
	return nil
}

// request is one message to the API.
type request struct {
	endpoint topology.Endpoint
	header   nats.Header
	// body is called for each try, with the time since the first.
	body func(age time.Duration) ([]byte, error)
	// hold is how long the coordinator may keep its reply back.
	hold time.Duration
	// work is how much longer than usual the coordinator may need. A try that is given up too soon only adds to it.
	work time.Duration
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
	began, timeout, pause := time.Now(), firstTimeout, firstPause
	var told error // why the mesh is unavailable, by its last reply
	for age := time.Duration(0); ; age = time.Since(began) {
		body, err := r.body(age)
		if err != nil {
			return nil, err
		}
		reply, err := c.try(ctx, r, body, r.hold+r.work+min(timeout, max(c.patience-age, longestPause)))
		switch {
		case err == nil:
			return reply, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, context.DeadlineExceeded):
			timeout *= 2
			if c.patience-age < firstTimeout { // this try was too short to mean anything
				err = cmp.Or(told, err)
			}
		case !errors.Is(err, nats.ErrNoResponders) && !errors.Is(err, nats.ErrDisconnected) && schemas.CodeOf(err) != schemas.CodeUnavailable:
			return nil, err
		default:
			told = err
		}
		if time.Since(began) >= c.patience+r.work {
			return nil, c.unavailable(err)
		}
		if err := task.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		pause = min(2*pause, longestPause)
	}
}

func (c *Client) try(ctx context.Context, r request, body []byte, timeout time.Duration) ([]byte, error) {
	if len(body) > schemas.MaxMessageBytes {
		return nil, invalid(fmt.Errorf("the request is larger than the limit of %d KiB", schemas.MaxMessageBytes>>10))
	}
	// A connection that is down would keep the message, and send it after its caller has given up.
	if c.nc.IsReconnecting() {
		return nil, nats.ErrDisconnected
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	before := c.nc.LastError()
	reply, err := c.nc.RequestMsgWithContext(ctx, &nats.Msg{Subject: topology.API(c.ns, r.endpoint), Header: r.header, Data: body})
	if errors.Is(err, nats.ErrMaxPayload) {
		return nil, protocol.Errorf(schemas.CodeRefused, "%v", cmp.Or(bus.CheckPayload(c.nc), err))
	}
	if err != nil {
		return nil, cmp.Or(c.denied(topology.API(c.ns, r.endpoint), before), err)
	}
	code := reply.Header.Get(protocol.CodeHeader)
	if code == "" {
		return reply.Data, nil
	}
	refusal := new(schemas.APIError)
	if err := json.Unmarshal(reply.Data, refusal); err != nil {
		return nil, fmt.Errorf("cannot read the error (%s) from %s: %w", code, topology.API(c.ns, r.endpoint), err)
	}
	return nil, refusal
}

func (c *Client) unavailable(last error) error {
	cause := "run `stagebell serve`, or check the server and the namespace"
	if schemas.CodeOf(last) == schemas.CodeUnavailable {
		return &schemas.APIError{Code: schemas.CodeUnavailable, Message: fmt.Sprintf("the mesh is still unavailable after %s: %v", c.patience, last)}
	}
	if errors.Is(last, nats.ErrDisconnected) {
		cause = "the NATS server is down; run `stagebell serve`"
	}
	return &schemas.APIError{
		Code:    schemas.CodeUnavailable,
		Message: fmt.Sprintf("no coordinator answers in namespace %s after %s: %s", c.ns, c.patience, cause),
	}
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
