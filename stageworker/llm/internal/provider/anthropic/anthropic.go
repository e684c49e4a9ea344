// Package anthropic speaks Anthropic's Messages API.
package anthropic

import (
	"context"
	"io"
	"iter"
	"net/http"
	"strings"

	sdk "github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// The SDK's version of the API refuses temperature, whatever the model. This one has it.
const versionWithTemperature = "2023-06-01"

// New returns the entry's model.
func New(entry schemas.Model, endpoint *wire.Endpoint) model.Model {
	return &wire.Client{Endpoint: endpoint, Format: messages{entry, endpoint}}
}

// messages is the [wire.Format].
type messages struct {
	entry    schemas.Model
	endpoint *wire.Endpoint
}

func (m messages) Post(ctx context.Context, client wire.Doer, body io.Reader) (response *http.Response, err error) {
	base := m.endpoint.Base()
	if root, versioned := strings.CutSuffix(base, "/v1/"); versioned { // as addresses for OpenAI's API are written
		base = root + "/"
	}
	options := []option.RequestOption{option.WithBaseURL(base), option.WithHTTPClient(client), option.WithMaxRetries(0)}
	if key := m.endpoint.Key; key != "" {
		options = append(options, option.WithAPIKey(key))
		if !m.endpoint.Own { // the SDK sends a bearer token, but many gateways read only the older header
			options = append(options, option.WithHeader("X-Api-Key", key))
		}
	}
	if m.entry.Temperature != nil {
		options = append(options, option.WithHeader("Anthropic-Version", versionWithTemperature))
	}
	// Not NewClient, which sends what it finds in the environment and in profiles to any server.
	err = new(sdk.Client).Post(ctx, "v1/messages", body, &response, options...)
	return response, err
}

func (messages) Events(response *http.Response) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for events := ssestream.NewDecoder(response); events.Next(); {
			if !yield(events.Event().Data) {
				return
			}
		}
	}
}
