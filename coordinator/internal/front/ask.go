package front

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// patience outlasts a change of leader.
	patience     = 15 * time.Second
	firstTimeout = 2 * time.Second // of a try at another coordinator; it doubles, so that a slow request can finish
	firstPause   = 5 * time.Millisecond
	longestPause = 250 * time.Millisecond
	// longestTry is for an operation in this process.
	longestTry = 2 * time.Minute
)

// Call is one operation with its request.
type Call[Request, Reply any] struct {
	Endpoint topology.Endpoint
	// Do is the service's method for the endpoint.
	Do      func(context.Context, service.Principal, *Request) (Reply, error)
	Request Request
	// Again, if set, changes the request for a further try, given the time since the first.
	Again func(request *Request, age time.Duration)
	// Hold is how long the leader may keep its reply back.
	Hold time.Duration
	// Data is the body of a put, whose request goes in a header.
	Data []byte
}

// Ask carries out a call for a principal at whichever coordinator leads, and repeats it through a change of leader.
// Its error has a code.
func Ask[Request, Reply any](ctx context.Context, f *Front, who service.Principal, c Call[Request, Reply]) (reply Reply, err error) {
	if err := Allow(who, c.Endpoint); err != nil {
		return reply, err
	}
	began, timeout, pause := time.Now(), firstTimeout, firstPause
	for {
		_, standsBy := f.Service.Leader()
		if standsBy == nil {
			reply, err = c.here(ctx, f, who)
		} else {
			reply, err = c.forward(ctx, f, who, c.Hold+timeout)
		}
		if err == nil {
			return reply, nil
		}
		if errors.Is(err, errSilent) {
			timeout *= 2
		}
		failure := service.Explain(err)
		// Overload and a full disk are the caller's to wait out, so that no requests pile up here.
		passing := failure.Code == schemas.CodeUnavailable && failure.Message != service.ErrBusy.Error() && !errors.Is(err, streams.ErrFull)
		if !passing || time.Since(began) > patience+c.Hold || f.Tasks.Err() != nil || task.Sleep(ctx, pause) != nil {
			if standsBy == nil && ctx.Err() == nil {
				f.Refused(failure.Code)
			}
			return reply, failure
		}
		pause = min(2*pause, longestPause)
		if c.Again != nil {
			c.Again(&c.Request, time.Since(began))
		}
	}
}

// queries holds the places of the operations that may each hold a message's worth of memory.
type queries struct {
	once   sync.Once
	places chan struct{}
}

func (q *queries) enter(ctx context.Context) error {
	q.once.Do(func() { q.places = make(chan struct{}, 256) })
	select {
	case q.places <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *Call[Request, Reply]) here(ctx context.Context, f *Front, who service.Principal) (_ Reply, err error) {
	switch c.Endpoint {
	case topology.APIStart, topology.APIWait, topology.APIAnswer, topology.APICancel, topology.APIRetry: // which the service bounds
	default:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, longestTry)
		defer cancel()
		if err := f.queries.enter(ctx); err != nil {
			return *new(Reply), err
		}
		defer func() { <-f.queries.places }()
	}
	defer func() {
		if panicked, ok := errors.AsType[*engine.PanicError](err); ok {
			f.Tasks.Setbacks.Error().Err(err).Bytes("stack", panicked.Stack).Msg("cannot answer a request")
		}
	}()
	defer engine.Contain(&err)
	request := c.Request // an operation may clear it
	return c.Do(ctx, who, &request)
}

var errSilent = errors.New("the leading coordinator does not answer")

func (c *Call[Request, Reply]) forward(ctx context.Context, f *Front, who service.Principal, timeout time.Duration) (reply Reply, _ error) {
	if !f.Conn.IsConnected() { // it would keep the message, and send it after its caller has given up
		return reply, errors.New("the NATS server is down")
	}
	body, err := json.Marshal(&c.Request)
	if err != nil || len(body) > schemas.MaxMessageBytes {
		return reply, protocol.Errorf(schemas.CodeInvalid, "%v", cmp.Or(err, fmt.Errorf("the request is larger than the limit of %d KiB", schemas.MaxMessageBytes>>10)))
	}
	msg := &nats.Msg{Subject: topology.Forwarded(f.Namespace, c.Endpoint), Header: nats.Header{protocol.PrincipalHeader: {schemas.JSON(who)}}, Data: body}
	if c.Endpoint == topology.APIPut {
		msg.Header.Set(protocol.PartHeader, string(body))
		msg.Data = c.Data
	}
	try, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	answer, err := f.Conn.RequestMsgWithContext(try, msg)
	switch {
	case errors.Is(err, nats.ErrNoResponders):
		return reply, errors.New("no coordinator leads")
	case err != nil && ctx.Err() == nil && try.Err() != nil:
		return reply, errSilent
	case err != nil:
		return reply, err
	case answer.Header.Get(protocol.CodeHeader) != "":
		failure := new(schemas.APIError)
		return reply, cmp.Or(json.Unmarshal(answer.Data, failure), error(failure))
	}
	if raw, isRaw := any(&reply).(*[]byte); isRaw {
		*raw = answer.Data
		return reply, nil
	}
	err = codec.DecodeReply(answer.Data, &reply)
	return reply, err
}
