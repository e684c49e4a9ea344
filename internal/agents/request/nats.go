package request

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/stagebell/stagebell/internal/setting"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
	"github.com/stagebell/stagebell/subjects"
)

// natsPatience bounds an attempt that has no timeout. A service that dies with a request breaks no connection.
const natsPatience = 30 * time.Second

type connKey struct{}

// WithConn returns a context under which nats agents send on conn.
func WithConn(ctx context.Context, conn *nats.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

type natsAgent struct {
	service
	subject string
}

// NATS returns the handler of a nats agent of the mesh with this namespace. Its calls need [WithConn].
func NATS(entry schemas.Agent, ns subjects.Namespace) (stageworker.Handler, error) {
	var settings setting.Reader
	subject := settings.Plain("subject", entry.Subject)
	var err error
	if settings.Err() == nil {
		err = topology.CheckAppSubject(ns, subject)
	}
	s, faults := newService(entry, &settings)
	if err := setting.Faults("agent "+entry.ID, append(faults, err)...); err != nil {
		return nil, err
	}
	return natsAgent{s, subject}.handle, nil
}

func (a natsAgent) handle(ctx context.Context, call *stageworker.Call) (stageworker.Result, error) {
	conn := ctx.Value(connKey{}).(*nats.Conn)
	if !conn.IsConnected() { // the client would keep the request, and might send it after it has been undone
		return stageworker.Result{}, a.broken(errors.New("its NATS server cannot be reached"))
	}
	limit := conn.MaxPayload()
	body, err := io.ReadAll(io.LimitReader(call.InputReader(), limit+1))
	if err != nil {
		return stageworker.Result{}, fmt.Errorf("the input: %w", err)
	}
	request := &nats.Msg{Subject: a.subject, Header: maps.Clone(a.headers), Data: body}
	request.Header.Set(spec.IdempotencyKey, call.Key)
	if call.Undoes != "" {
		request.Header.Set(spec.UndoKey, call.Undoes)
	}
	if call.TimeoutMS == 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, natsPatience, fmt.Errorf("%v have passed; to wait longer, give it a timeout", natsPatience))
		defer cancel()
	}
	reply, err := conn.RequestMsgWithContext(ctx, request)
	switch {
	case errors.Is(err, nats.ErrMaxPayload):
		return stageworker.Result{}, a.failure(schemas.Error{Final: true}, "was not called: its input is more than the %d bytes that the NATS server takes", limit)
	case errors.Is(err, nats.ErrNoResponders):
		return stageworker.Result{}, a.broken(errors.New("no service listens on its subject (for one on another server or account, use --app-context)"))
	case err != nil:
		return stageworker.Result{}, a.broken(cmp.Or(context.Cause(ctx), err))
	}
	code, reason := reply.Header.Get(micro.ErrorCodeHeader), reply.Header.Get(micro.ErrorHeader)
	if code != "" || reason != "" {
		return stageworker.Result{}, a.refused(refusal{code: code, reason: reason, header: http.Header(reply.Header), body: reply.Data})
	}
	return a.result(call, reply.Data)
}
