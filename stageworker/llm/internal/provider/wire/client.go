// Package wire is what the providers' APIs have in common: the exchange over HTTP, its limits, and the
// meaning of its failures. Each API is a [Format].
package wire

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Format is one API. It reads loosely, since many servers are only nearly compatible.
type Format interface {
	// Route is the path under the endpoint's address, and the headers that the API asks for.
	Route() (path string, header http.Header)
	// Body is the request's JSON, less the extras that the server refuses. It returns those that it used.
	Body(request *model.Request, refused Extra) (body any, used Extra)
	// Assemble starts one reply.
	Assemble(draft *Draft) Assembler
}

// Assembler builds a [Draft] from events.
type Assembler interface {
	// Add takes an event, and reports whether it was the last.
	Add(event []byte) (last bool, err error)
	// Finish completes a draft that has ended well, and returns what belongs in [model.Message.Raw].
	Finish() (raw any)
}

// Client is a [model.Model] that speaks a format to an endpoint.
type Client struct {
	Endpoint *Endpoint
	Format   Format
	// Other, if set, takes over after a refusal for which WantsOther holds.
	Other      Format
	WantsOther func(status int, message string) bool
	// MaxTokens is the limit on a reply that the formats send, or 0.
	MaxTokens int64
	Options   Options

	// What a successful request has shown about the server.
	refused  atomic.Uint32
	switched atomic.Bool
}

// NoSuchPath reports whether a status may mean that the server does not have an API.
func NoSuchPath(status int) bool {
	return status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status == http.StatusNotImplemented
}

// Complete implements [model.Model]. A request that is refused costs no tokens, so it is put in another way for as
// long as there is one.
func (c *Client) Complete(ctx context.Context, request *model.Request, text func(string)) (*model.Reply, error) {
	refused, switched := Extra(c.refused.Load()), c.switched.Load()
	maySwitch := c.Other != nil && !switched
	mayReturn := false // to Format, if the server has pointed to an API that it lacks
	for {
		format := c.Format
		if switched {
			format = c.Other
		}
		sent, usedByHistory := acceptable(request, refused)
		body, used := format.Body(sent, refused)
		used |= usedByHistory
		data, err := c.Options.encode(body)
		if err != nil {
			return nil, &model.Error{Message: "the request cannot be encoded: " + err.Error(), Final: true}
		}
		draft := &Draft{request: sent, own: c.Endpoint.Own, sent: textBytes(sent, len(data)), limit: c.Options.limit(c.MaxTokens), stream: text}
		reply, err := c.Endpoint.exchange(ctx, format, data, draft)
		if err == nil {
			c.refused.Or(uint32(refused &^ ofHistory))
			c.switched.CompareAndSwap(false, switched)
			return reply, nil
		}
		if ctx.Err() != nil {
			return reply, ctx.Err()
		}
		rejected, isRejection := errors.AsType[*rejection](err)
		switch {
		case !isRejection:
			return reply, c.Endpoint.public(err)
		case maySwitch && c.WantsOther(rejected.status, rejected.Message):
			switched, maySwitch, mayReturn = true, false, !NoSuchPath(rejected.status)
		case mayReturn && NoSuchPath(rejected.status):
			switched, mayReturn = false, false
		case rejected.blames(used) != 0:
			refused |= rejected.blames(used)
		default:
			return reply, c.Endpoint.public(err)
		}
	}
}
