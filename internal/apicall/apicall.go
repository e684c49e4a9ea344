// Package apicall sends a request to the API on NATS, and repeats it through a change of leader or a restart of the server.
package apicall

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

const (
	// Patience outlasts a change of leader, which takes up to 10 s.
	Patience = 15 * time.Second
	// FirstTimeout is that of one try. It doubles, so that a slow request can finish.
	FirstTimeout = 2 * time.Second
	// Poll is how long a wait is held, and so how soon its sender finds out that the leader has died with it.
	Poll = 3 * time.Second

	firstPause   = 5 * time.Millisecond
	longestPause = 250 * time.Millisecond
)

// Line leads to one mesh.
type Line struct {
	Conn      *nats.Conn
	Namespace subjects.Namespace
	// Patience is how long a request is repeated while no coordinator answers.
	Patience time.Duration
}

// Send repeats a request until it is answered or patience runs out.
func (l Line) Send(ctx context.Context, r Request) ([]byte, error) {
	began, timeout, pause := time.Now(), FirstTimeout, firstPause
	var told error // why the mesh is unavailable, by its last reply
	for age := time.Duration(0); ; age = time.Since(began) {
		body, err := r.Body(age)
		if err != nil {
			return nil, err
		}
		reply, err := l.try(ctx, r, body, r.Hold+r.Work+min(timeout, max(l.Patience-age, longestPause)))
		switch {
		case err == nil:
			return reply, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case errors.Is(err, context.DeadlineExceeded):
			timeout *= 2
			if l.Patience-age < FirstTimeout { // this try was too short to mean anything
				err = cmp.Or(told, err)
			}
		case !errors.Is(err, nats.ErrNoResponders) && !errors.Is(err, nats.ErrDisconnected) && schemas.CodeOf(err) != schemas.CodeUnavailable:
			return nil, err
		default:
			told = err
		}
		if time.Since(began) >= l.Patience+r.Work {
			return nil, l.unavailable(err)
		}
		if err := task.Sleep(ctx, pause); err != nil {
			return nil, err
		}
		pause = min(2*pause, longestPause)
	}
}

func (l Line) try(ctx context.Context, r Request, body []byte, timeout time.Duration) ([]byte, error) {
	if len(body) > schemas.MaxMessageBytes {
		return nil, protocol.Errorf(schemas.CodeInvalid, "the request is larger than the limit of %d KiB", schemas.MaxMessageBytes>>10)
	}
	// A connection that is down would keep the message, and send it after its caller has given up.
	if l.Conn.IsReconnecting() {
		return nil, nats.ErrDisconnected
	}
	subject := topology.API(l.Namespace, r.Endpoint)
	if r.Forwarded {
		subject = topology.Forwarded(l.Namespace, r.Endpoint)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	before := l.Conn.LastError()
	reply, err := l.Conn.RequestMsgWithContext(ctx, &nats.Msg{Subject: subject, Header: r.Header, Data: body})
	if errors.Is(err, nats.ErrMaxPayload) {
		return nil, protocol.Errorf(schemas.CodeRefused, "%v", cmp.Or(bus.CheckPayload(l.Conn), err))
	}
	if err != nil {
		return nil, cmp.Or(Denied(l.Conn, subject, before), err)
	}
	code := reply.Header.Get(protocol.CodeHeader)
	if code == "" {
		return reply.Data, nil
	}
	refusal := new(schemas.APIError)
	if err := json.Unmarshal(reply.Data, refusal); err != nil {
		return nil, fmt.Errorf("cannot read the error (%s) from %s: %w", code, subject, err)
	}
	return nil, refusal
}

func (l Line) unavailable(last error) error {
	cause := "run `stagebell serve`, or check the server and the namespace"
	if schemas.CodeOf(last) == schemas.CodeUnavailable {
		return &schemas.APIError{Code: schemas.CodeUnavailable, Message: fmt.Sprintf("the mesh is still unavailable after %s: %v", l.Patience, last)}
	}
	if errors.Is(last, nats.ErrDisconnected) {
		cause = "the NATS server is down; run `stagebell serve`"
	}
	return &schemas.APIError{
		Code:    schemas.CodeUnavailable,
		Message: fmt.Sprintf("no coordinator answers in namespace %s after %s: %s", l.Namespace, l.Patience, cause),
	}
}

// Denied returns a refusal if the server has barred a subject. It says so only to the connection, and leaves the request
// unanswered. Before is the connection's last error from before the request.
func Denied(nc *nats.Conn, subject string, before error) error {
	last := nc.LastError()
	if !errors.Is(last, nats.ErrPermissionViolation) || errors.Is(last, before) || !strings.Contains(last.Error(), strconv.Quote(subject)) {
		return nil
	}
	return &schemas.APIError{Code: schemas.CodeRefused, Message: "these credentials have no permission for " + subject}
}
