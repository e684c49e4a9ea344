// Package wire is what the providers' APIs have in common: the exchange over HTTP, its limits, and the
// meaning of its failures. Each API is a [Format].
package wire

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Format is one API. Bodies and events are our own types, not the SDKs': those lose text and calls
// from servers that are only nearly compatible, and reorder the keys of schemas.
type Format interface {
	// Body is the request's JSON, less the extras that the server refuses. It returns those that it used.
	Body(request *model.Request, refused Extra) (body any, used Extra)
	// Post sends a body through the SDK. It returns a response whenever there was one.
	Post(ctx context.Context, client Doer, body io.Reader) (*http.Response, error)
	// Events yields the data of each server-sent event.
	Events(response *http.Response) iter.Seq[[]byte]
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

// Extra is a set of request parts that some servers or models refuse. Nothing says which do but a 400,
// which costs no tokens, so the request is then sent without the part.
type Extra uint32

// The extras.
const (
	Schema             Extra = 1 << iota // the provider holds the reply to Request.Schema
	EncryptedReasoning                   // refused by some models that do not reason
	StreamUsage                          // stream_options
	OldTokenLimit                        // max_tokens, where max_completion_tokens is wanted
)

// blamed is the extra that a refusal is about. A schema is refused in too many words to list.
func blamed(message string, used Extra) Extra {
	message = strings.ToLower(message)
	switch {
	case used&EncryptedReasoning != 0 && strings.Contains(message, "encrypted"):
		return EncryptedReasoning
	case used&StreamUsage != 0 && strings.Contains(message, "stream_options"):
		return StreamUsage
	case used&OldTokenLimit != 0 && strings.Contains(message, "max_completion_tokens"):
		return OldTokenLimit
	}
	return used & Schema
}

// Client is a [model.Model] that speaks a format to an endpoint.
type Client struct {
	Endpoint *Endpoint
	Format   Format
	// Fallback, if set, takes over when the server does not have Format's path.
	Fallback Format

	// What a successful request has shown about the server.
	refused  atomic.Uint32
	fellBack atomic.Bool
}

// Complete implements [model.Model].
func (c *Client) Complete(ctx context.Context, request *model.Request, text func(string)) (*model.Reply, error) {
	refused, fellBack := Extra(c.refused.Load()), c.fellBack.Load()
	for {
		format := c.Format
		if fellBack {
			format = c.Fallback
		}
		body, used := format.Body(request, refused)
		data, err := Marshal(body)
		if err != nil {
			return nil, &model.Error{Message: "the request cannot be encoded: " + err.Error(), Final: true}
		}
		reply, err := c.Endpoint.exchange(ctx, format, data, text)
		if err == nil {
			c.refused.Or(uint32(refused))
			c.fellBack.CompareAndSwap(false, fellBack)
			return reply, nil
		}
		if ctx.Err() != nil {
			return reply, ctx.Err()
		}
		if rejected, ok := errors.AsType[*rejection](err); ok {
			switch rejected.status {
			case http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusNotImplemented:
				if c.Fallback != nil && !fellBack {
					fellBack = true
					continue
				}
			case http.StatusBadRequest, http.StatusUnprocessableEntity:
				if extra := blamed(rejected.Message, used); extra != 0 && !rejected.Final {
					refused |= extra
					continue
				}
			}
		}
		return reply, c.Endpoint.public(err)
	}
}

// Marshal is [json.Marshal] that leaves <, > and & as they are.
func Marshal(value any) (json.RawMessage, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}
