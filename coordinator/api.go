package coordinator

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// call is one request of the API. It may be answered from any goroutine.
type call struct {
	c      *Coordinator
	reply  string
	data   []byte
	header nats.Header
	// submitter is set for a caller that may see only the runs that it started.
	submitter string
}

type endpoints map[subjects.Endpoint]func(*call)

// serveAPI offers endpoints as a micro service until ctx ends. Every coordinator that offers them hears
// each request, since in a queue group a frozen one would keep its share. Shared ones are left to a live leader.
func (c *Coordinator) serveAPI(ctx context.Context, owner *tasks, role string, shared bool, all endpoints) error {
	service, err := micro.AddService(c.nc, micro.Config{
		Name: string(c.ns), Version: fmt.Sprintf("%d.0.0", schemas.Version), Description: "Stagebell " + role, QueueGroupDisabled: true,
	})
	if err != nil {
		return err
	}
	owner.Go(func() {
		<-ctx.Done()
		_ = service.Stop() // it fails only if the connection is closed
	})
	for endpoint, handle := range all {
		offer := func(prefix, subject string, submitter func(subject string) string) error {
			return service.AddEndpoint(prefix+strings.ReplaceAll(string(endpoint), ".", "-"), micro.HandlerFunc(func(r micro.Request) {
				if ctx.Err() == nil && (!shared || !c.anotherLeads()) {
					handle(&call{c: c, reply: r.Reply(), data: r.Data(), header: nats.Header(r.Headers()), submitter: submitter(r.Subject())})
				}
			}), micro.WithEndpointSubject(subject))
		}
		err := offer("", c.ns.API(endpoint), func(string) string { return "" })
		if err == nil && slices.Contains(subjects.SubmitterEndpoints(), endpoint) {
			err = offer("submitter-", c.ns.SubmitterAPI("*", endpoint), func(subject string) string { return subjects.Split(subject)[1] })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// decode reads the request into v, or answers that it cannot.
func (r *call) decode(v any) bool {
	if len(bytes.TrimSpace(r.data)) == 0 {
		return true
	}
	err := schemas.DecodeJSON(r.data, v)
	if err != nil {
		r.fail(invalid(fmt.Errorf("the request cannot be read: %w", err)))
	}
	return err == nil
}

func (r *call) answer(v any, err error) {
	if err != nil {
		r.fail(err)
	} else {
		r.send(encodeJSON(v), nil)
	}
}

func (r *call) send(data []byte, header nats.Header) {
	if len(data) > schemas.MaxMessageBytes {
		r.fail(&schemas.APIError{Code: schemas.CodeRefused, Message: fmt.Sprintf("the reply is larger than the limit of %d KiB", schemas.MaxMessageBytes>>10)})
	} else if r.c.mayReplyTo(r.reply) {
		_ = r.c.nc.PublishMsg(&nats.Msg{Subject: r.reply, Header: header, Data: data}) // whoever gets no reply asks again
	}
}

func (r *call) fail(err error) {
	e := &schemas.APIError{Code: schemas.CodeUnavailable, Message: err.Error()}
	if coded, ok := errors.AsType[*schemas.APIError](err); ok {
		e.Code = coded.Code
	} else if errors.As(err, new(catalog.InvalidError)) {
		e.Code = schemas.CodeInvalid
	} else if lasting(err) {
		e.Code = schemas.CodeRefused
	}
	if monitor := r.c.config.Monitor; monitor != nil {
		monitor.RefusedRequest(e.Code)
	}
	e.Message = schemas.Cut(e.Message, 8*schemas.MaxErrorBytes)
	r.send(encodeJSON(e), nats.Header{schemas.CodeHeader: {string(e.Code)}, micro.ErrorHeader: {string(e.Code)}})
}

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return &schemas.APIError{Code: schemas.CodeInvalid, Message: err.Error()}
}

var (
	errBusy   = errors.New("the coordinator has too many requests under way")
	errCursor = invalid(errors.New("the cursor is not one that a page gave"))
)

const (
	maxQueries   = 256 // under way at once, for each endpoint
	queryTimeout = time.Minute
)

// query makes an endpoint of a function that may block.
func query[Request, Reply any](ctx context.Context, owner *tasks, f func(context.Context, *Request) (Reply, error)) func(*call) {
	return blocking(ctx, owner, func(ctx context.Context, r *call) {
		if request := new(Request); r.decode(request) {
			r.answer(f(ctx, request))
		}
	})
}

func blocking(ctx context.Context, owner *tasks, f func(context.Context, *call)) func(*call) {
	slots := make(chan struct{}, maxQueries)
	return func(r *call) {
		select {
		case slots <- struct{}{}:
		default:
			r.fail(errBusy)
			return
		}
		owner.Go(func() {
			var err error
			defer func() {
				if <-slots; err != nil {
					r.fail(err)
				}
			}()
			defer r.c.contain(&err)
			ctx, cancel := context.WithTimeout(ctx, queryTimeout)
			defer cancel()
			f(ctx, r)
		})
	}
}

// encodeJSON encodes one of the schemas' types, which always can be.
func encodeJSON(v any) []byte {
	var b bytes.Buffer
	e := json.NewEncoder(&b)
	e.SetEscapeHTML(false)
	if err := e.Encode(v); err != nil {
		return []byte(schemas.JSON(map[string]any{"code": string(schemas.CodeRefused), "message": err.Error()}))
	}
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}

// pager fills one page, up to a count and a size.
type pager[T any] struct {
	schemas.Page[T]
	limit, bytes int
}

func newPager[T any](request *schemas.PageRequest) *pager[T] {
	return &pager[T]{Page: schemas.Page[T]{Items: []T{}}, limit: pageLimit(request)}
}

func pageLimit(request *schemas.PageRequest) int {
	const most = 1000
	if request.Limit <= 0 {
		return most
	}
	return min(request.Limit, most)
}

// add reports false if the item must wait for the next page, which its cursor then begins.
func (p *pager[T]) add(item T, cursor string) bool {
	p.bytes += len(encodeJSON(&item)) + 1
	if len(p.Items) == p.limit || len(p.Items) > 0 && p.bytes > schemas.MaxMessageBytes*9/10 {
		p.Next = cursor
		return false
	}
	p.Items = append(p.Items, item)
	return true
}
