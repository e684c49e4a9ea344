// Package door is the service on NATS subjects: the API, and the worker protocol. The server decides who may
// publish where, so a subject vouches for its principal.
package door

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/coordinator/internal/service"
	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Door is one coordinator's.
type Door struct {
	Conn      bus.Conn
	Namespace subjects.Namespace
	Service   *service.Service
	// Refused hears the code of each request that is not carried out.
	Refused func(schemas.Code)

	excuse *excuse
}

// operation reads a request, and returns the work that it asks for.
type operation func(msg *nats.Msg, who service.Principal) (work func(context.Context) ([]byte, error), err error)

type endpoint struct {
	read operation
	limits
}

// limits are how many requests may be under way at once, and for how long, or 0.
type limits struct {
	most    int32
	timeout time.Duration
}

var (
	// A query may hold a message's worth of memory.
	queries = limits{most: 256, timeout: 2 * time.Minute}
	// Commands are bounded by admission as well.
	commands = limits{most: 1 << 16}
	// The service counts the requests that wait, so those never take a command's place.
	waits = limits{most: commands.most + service.MaxWaiters}
)

func inJSON[Request, Reply any](f func(context.Context, service.Principal, *Request) (Reply, error)) operation {
	return func(msg *nats.Msg, who service.Principal) (func(context.Context) ([]byte, error), error) {
		request := new(Request)
		return func(ctx context.Context) ([]byte, error) {
			reply, err := f(ctx, who, request)
			if err != nil {
				return nil, err
			}
			if data, raw := any(reply).([]byte); raw {
				return data, nil
			}
			return []byte(schemas.JSON(reply)), nil
		}, decode("the request", msg.Data, request)
	}
}

func decode(what string, data []byte, request any) error {
	if len(bytes.TrimSpace(data)) == 0 {
		return nil
	}
	if err := codec.DecodeRequest(data, request); err != nil {
		return protocol.Errorf(schemas.CodeInvalid, "%s cannot be read: %s", what, codec.Misfit(err))
	}
	return nil
}

func (d *Door) put(msg *nats.Msg, who service.Principal) (func(context.Context) ([]byte, error), error) {
	var request protocol.PartRequest
	return func(ctx context.Context) ([]byte, error) {
		return []byte("{}"), d.Service.Put(ctx, who, &request, msg.Data)
	}, decodeHeader(msg, protocol.PartHeader, &request)
}

func decodeHeader(msg *nats.Msg, name string, into any) error {
	text := strings.TrimSpace(msg.Header.Get(name))
	if text == "" {
		return protocol.Errorf(schemas.CodeInvalid, "the header %s is missing", name)
	}
	return decode("the header "+name, []byte(text), into)
}

// ServeQueries offers what any coordinator can answer, whenever open allows, until the tasks end.
func (d *Door) ServeQueries(tasks *task.Group, open func() bool) error {
	s := d.Service
	return d.serve(tasks, open, map[topology.Endpoint]endpoint{
		topology.APIShow:        {inJSON(s.Show), queries},
		topology.APIHistory:     {inJSON(s.History), queries},
		topology.APITranscript:  {inJSON(s.Transcript), queries},
		topology.APIRecent:      {inJSON(s.Recent), queries},
		topology.APIInspect:     {inJSON(s.Inspect), queries},
		topology.APIText:        {inJSON(s.Text), queries},
		topology.APIRefused:     {inJSON(s.Refused), queries},
		topology.APIWorkers:     {inJSON(s.Workers), queries},
		topology.APIDefinitions: {inJSON(s.Definitions), queries},
		topology.APIMachine:     {inJSON(s.Describe), queries},
		topology.APIRole:        {inJSON(s.Role), queries},
		topology.APIGet:         {inJSON(s.Get), queries},
	})
}

// ServeLeader offers what only the leader can answer, and the worker protocol, until its term ends.
func (d *Door) ServeLeader(l *service.Leader) error {
	return errors.Join(d.serveWorkers(l), d.serve(l.Term.Group, l.Term.Seated, d.leaderEndpoints()))
}

func (d *Door) leaderEndpoints() map[topology.Endpoint]endpoint {
	s := d.Service
	return map[topology.Endpoint]endpoint{
		topology.APIStart:     {inJSON(s.Start), waits},
		topology.APIAnswer:    {inJSON(s.Answer), commands},
		topology.APICancel:    {inJSON(s.Cancel), commands},
		topology.APIWait:      {inJSON(s.Wait), waits},
		topology.APIRetry:     {inJSON(s.Retry), commands},
		topology.APIFork:      {inJSON(s.Fork), queries},
		topology.APIMigrate:   {inJSON(s.Migrate), queries},
		topology.APIPurge:     {inJSON(s.Purge), queries},
		topology.APIPause:     {inJSON(s.Pause), queries},
		topology.APIResume:    {inJSON(s.Resume), queries},
		topology.APIList:      {inJSON(s.List), queries},
		topology.APICensus:    {inJSON(s.Census), queries},
		topology.APIUsage:     {inJSON(s.Usage), queries},
		topology.APIApply:     {inJSON(s.Apply), queries},
		topology.APIRollback:  {inJSON(s.Rollback), queries},
		topology.APIRemove:    {inJSON(s.Remove), queries},
		topology.APIRevisions: {inJSON(s.Revisions), queries},
		topology.APIPut:       {d.put, queries},
	}
}

// serve uses no queue group, in which a coordinator that is frozen would keep its share.
func (d *Door) serve(tasks *task.Group, open func() bool, all map[topology.Endpoint]endpoint) (err error) {
	for name, e := range all {
		var running atomic.Int32
		listen := func(subject string, principal func(*nats.Msg) (service.Principal, error)) error {
			return bus.Serve(tasks, d.Conn, subject, func(msg *nats.Msg) {
				if tasks.Err() == nil && open() {
					d.take(tasks, e, &running, msg, principal)
				}
			})
		}
		err = errors.Join(err, listen(topology.API(d.Namespace, name), d.keyHolder), listen(topology.Forwarded(d.Namespace, name), passedOn))
		if slices.Contains(topology.SubmitterEndpoints(), name) {
			err = errors.Join(err, listen(topology.SubmitterAPI(d.Namespace, "*", name), d.submitter))
		}
	}
	return err
}

// take decodes before it starts a goroutine, so that requests come in no faster than they can be read.
func (d *Door) take(tasks *task.Group, e endpoint, running *atomic.Int32, msg *nats.Msg, principal func(*nats.Msg) (service.Principal, error)) {
	replyTo := msg.Reply
	var work func(context.Context) ([]byte, error)
	who, err := principal(msg)
	if err == nil {
		work, err = e.read(msg, who)
	}
	if err == nil && running.Load() >= e.most {
		err = service.ErrBusy
	}
	if err != nil {
		d.reply(replyTo, nil, err)
		return
	}
	running.Add(1)
	tasks.Go(func() {
		defer running.Add(-1)
		ctx := context.Context(tasks)
		if e.timeout > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, e.timeout)
			defer cancel()
		}
		data, err := contained(ctx, work)
		if panicked, ok := errors.AsType[*engine.PanicError](err); ok {
			tasks.Setbacks.Error().Err(err).Bytes("stack", panicked.Stack).Msg("cannot answer a request")
		}
		if errors.Is(err, streams.ErrFull) {
			tasks.Setbacks.Warn().Err(err).Msg("turned a request away")
		}
		d.reply(replyTo, data, err)
	})
}

func contained(ctx context.Context, work func(context.Context) ([]byte, error)) (_ []byte, err error) {
	defer engine.Contain(&err)
	return work(ctx)
}

func (d *Door) reply(to string, data []byte, err error) {
	if err == nil && len(data) > schemas.MaxMessageBytes {
		err = protocol.Errorf(schemas.CodeRefused, "the reply is larger than the limit of %d KiB", schemas.MaxMessageBytes>>10)
	}
	if err == nil {
		bus.Reply(d.Conn, to, nil, data)
		return
	}
	failure := service.Explain(err)
	d.Refused(failure.Code)
	code := []string{string(failure.Code)}
	bus.Reply(d.Conn, to, nats.Header{protocol.CodeHeader: code, "Nats-Service-Error": code}, []byte(schemas.JSON(failure)))
}
