package provider

import (
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/anthropic"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/openai"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
)

type vendor struct {
	prefix  string // of its variables
	address string
	domain  string
	// model is for an entry that names none, as those of the examples do not. Vendors retire models, so it is
	// named here alone.
	model   string
	headers [][2]string // a variable, and the header that carries it
	open    func(schemas.Model, *wire.Endpoint, wire.Options) *wire.Client
}

var vendors = map[string]vendor{
	"openai": {
		prefix: "OPENAI", address: "https://api.openai.com/v1", domain: "api.openai.com", open: openai.New,
		model:   "${OPENAI_MODEL:-gpt-6.1-terra}",
		headers: [][2]string{{"OPENAI_ORG_ID", "OpenAI-Organization"}, {"OPENAI_PROJECT_ID", "OpenAI-Project"}},
	},
	"anthropic": {
		prefix: "ANTHROPIC", address: "https://api.anthropic.com", domain: "api.anthropic.com", open: anthropic.New,
		model: "${ANTHROPIC_MODEL:-claude-sonnet-5-5}",
	},
}

func (v vendor) header() http.Header {
	header := http.Header{}
	for _, pair := range v.headers {
		if value := getenv(pair[0]); value != "" {
			header.Set(pair[1], value)
		}
	}
	for line := range strings.Lines(getenv(v.prefix + "_CUSTOM_HEADERS")) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			header.Set(strings.TrimSpace(name), strings.TrimSpace(value))
		}
	}
	return header
}
