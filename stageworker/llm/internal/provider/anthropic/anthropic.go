// Package anthropic speaks Anthropic's Messages API.
package anthropic

import (
	"cmp"
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
)

const (
	version = "2026-10-21"
	// That version refuses temperature, whatever the model. This one has it.
	versionWithTemperature = "2023-06-01"
)

// New returns the entry's client.
func New(entry schemas.Model, endpoint *wire.Endpoint, options wire.Options) *wire.Client {
	entry.MaxTokens = cmp.Or(entry.MaxTokens, defaultMaxTokens)
	m := messages{entry: entry, path: "v1/messages", header: http.Header{"Anthropic-Version": {version}}}
	if strings.HasSuffix(strings.TrimRight(endpoint.URL.Path, "/"), "/v1") { // as addresses for OpenAI's API are written
		m.path = "messages"
	}
	if entry.Temperature != nil || wire.Present(options["temperature"]) {
		m.header.Set("Anthropic-Version", versionWithTemperature)
	}
	if key := endpoint.Key; key != "" {
		m.header.Set("Authorization", "Bearer "+key)
		if !endpoint.Own { // many gateways read only the older header
			m.header.Set("X-Api-Key", key)
		}
	}
	return &wire.Client{Endpoint: endpoint, Format: m, MaxTokens: entry.MaxTokens, Options: options}
}

// messages is the [wire.Format].
type messages struct {
	entry  schemas.Model
	path   string
	header http.Header
}

func (m messages) Route() (string, http.Header) { return m.path, m.header }
