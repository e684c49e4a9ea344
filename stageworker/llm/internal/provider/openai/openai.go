// Package openai speaks OpenAI's two APIs: Responses, where its own models can reason and call tools at
// once, and Chat Completions, which compatible servers have.
package openai

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// New picks the API, unless the entry has. Only asking tells whether a server is a proxy for OpenAI, whose newer
// models need Responses, or a compatible one, which may not have it.
func New(entry schemas.Model, endpoint *wire.Endpoint, options wire.Options) *wire.Client {
	newer, older := responses{api{entry, endpoint.Key, "responses"}}, chat{api{entry, endpoint.Key, "chat/completions"}}
	client := &wire.Client{Endpoint: endpoint, Format: newer, MaxTokens: entry.MaxTokens, Options: options}
	switch {
	case entry.API == "chat":
		client.Format = older
	case entry.API == "responses", endpoint.Own:
	case entry.BaseURL == "":
		client.Other, client.WantsOther = older, func(status int, _ string) bool { return wire.NoSuchPath(status) }
	case len(options) > 0: // they are written for one API
		client.Format = older
	default:
		client.Format, client.Other, client.WantsOther = older, newer, pointsToResponses
	}
	return client
}

func pointsToResponses(status int, message string) bool {
	message = strings.ToLower(message)
	return (status == http.StatusBadRequest || status == http.StatusNotFound) &&
		(strings.Contains(message, "/responses") || strings.Contains(message, "responses api"))
}

// api is what the two formats share.
type api struct {
	entry     schemas.Model
	key, path string
}

func (a api) Route() (string, http.Header) {
	if a.key == "" {
		return a.path, nil
	}
	return a.path, http.Header{"Authorization": {"Bearer " + a.key}}
}

// cached is the details of a count of input tokens.
type cached struct {
	Read    int64 `json:"cached_tokens"`
	Written int64 `json:"cache_write_tokens"`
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
