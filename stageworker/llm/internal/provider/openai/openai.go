// Package openai speaks OpenAI's two APIs: Responses, where its own models can reason and call tools at
// once, and Chat Completions, which compatible servers have.
package openai

import (
	"context"
	"encoding/json"
	"io"
	"iter"
	"net/http"

	sdk "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/ssestream"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// New picks the API. OPENAI_BASE_URL may name a proxy for OpenAI, which needs Responses, or a compatible
// server, which may not have it; only asking tells.
func New(entry schemas.Model, endpoint *wire.Endpoint) model.Model {
	client := &wire.Client{Endpoint: endpoint, Format: responses{api{entry, endpoint, "responses"}}}
	compatible := chat{api{entry, endpoint, "chat/completions"}}
	switch {
	case endpoint.Own:
	case entry.BaseURL != "":
		client.Format = compatible
	default:
		client.Fallback = compatible
	}
	return client
}

// api is the half of a [wire.Format] that the SDK does.
type api struct {
	entry    schemas.Model
	endpoint *wire.Endpoint
	path     string
}

func (a api) Post(ctx context.Context, client wire.Doer, body io.Reader) (response *http.Response, err error) {
	// Not NewClient, which sends what it finds in the environment to any server.
	err = new(sdk.Client).Post(ctx, a.path, body, &response, option.WithBaseURL(a.endpoint.Base()),
		option.WithAPIKey(a.endpoint.Key), option.WithHTTPClient(client), option.WithMaxRetries(0))
	return response, err
}

func (api) Events(response *http.Response) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for events := ssestream.NewDecoder(response); events.Next(); {
			if !yield(events.Event().Data) {
				return
			}
		}
	}
}

// answerFormat is the schema for a reply.
type answerFormat struct {
	Type   string          `json:"type,omitempty"`
	Name   string          `json:"name"`
	Schema json.RawMessage `json:"schema"`
	Strict bool            `json:"strict"`
}

// answerFormatOf is nil if the request has no schema that the server would take.
func answerFormatOf(request *model.Request, refused wire.Extra) *answerFormat {
	fit := wire.FitOf(request.Schema)
	if fit == wire.Unfit || refused&wire.Schema != 0 {
		return nil
	}
	return &answerFormat{Name: "answer", Schema: request.Schema, Strict: fit == wire.Strict}
}

// kept is [model.Message.Raw]. Each API reads only its own fields, so a conversation can move between them.
type kept struct {
	Items []json.RawMessage `json:"responses_v1,omitempty"`
	Chat  chatKept          `json:"chat_v1,omitzero"`
}

func keptIn(message model.Message) (k kept) {
	_ = json.Unmarshal(message.Raw, &k) // without it, the message is made from its text and calls
	return k
}
