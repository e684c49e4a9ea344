package anthropic

import (
	"encoding/json"
	"strings"

	"github.com/stagebell/stagebell/stageworker/llm/internal/media"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

const (
	// The API needs a limit. Thinking counts against it, and a reply that reaches it is an error.
	defaultMaxTokens = 32000
	// What stands for a user's text or a failure that is blank, which the API refuses.
	nothing = "(empty)"
)

type body struct {
	Model        string    `json:"model"`
	MaxTokens    int64     `json:"max_tokens"`
	Tools        []tool    `json:"tools,omitempty"`
	ToolChoice   typed     `json:"tool_choice,omitzero"`
	System       []*block  `json:"system,omitempty"`
	Messages     []message `json:"messages"`
	Temperature  *float64  `json:"temperature,omitempty"`
	OutputConfig struct {
		Format struct {
			Type   string          `json:"type"`
			Schema json.RawMessage `json:"schema"`
		} `json:"format"`
	} `json:"output_config,omitzero"`
	Stream bool `json:"stream"`
}

type typed struct {
	Type string `json:"type"`
}

type tool struct {
	Name         string          `json:"name"`
	Description  string          `json:"description,omitempty"`
	InputSchema  json.RawMessage `json:"input_schema"`
	CacheControl typed           `json:"cache_control,omitzero"`
}

type message struct {
	Role    model.Role `json:"role"`
	Content []any      `json:"content"` // *block, or raw
}

type block struct {
	Type         string          `json:"type"`
	Text         string          `json:"text,omitempty"`
	ID           string          `json:"id,omitempty"`
	Name         string          `json:"name,omitempty"`
	Input        json.RawMessage `json:"input,omitempty"`
	ToolUseID    string          `json:"tool_use_id,omitempty"`
	Content      any             `json:"content,omitempty"` // a string, or blocks
	Source       source          `json:"source,omitzero"`
	Title        string          `json:"title,omitempty"`
	IsError      bool            `json:"is_error,omitempty"`
	CacheControl typed           `json:"cache_control,omitzero"`
}

type source struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

// kept is [model.Message.Raw]: all the blocks of a reply that had more than text and calls.
type kept struct {
	Blocks []json.RawMessage `json:"messages_v1"`
}

func (m messages) Body(request *model.Request, refused wire.Extra) (any, wire.Extra) {
	b := &body{Model: m.entry.Model, MaxTokens: m.entry.MaxTokens, Temperature: m.entry.Temperature, Stream: true}
	if !blank(request.System) {
		b.System = []*block{{Type: "text", Text: request.System}}
	}
	// The tools stay even when calls are forbidden, since thinking is bound to them.
	offer := wire.OfferOf(request, refused, false)
	for _, t := range offer.Tools {
		b.Tools = append(b.Tools, tool{Name: t.Name, Description: t.Description, InputSchema: t.Parameters})
	}
	if offer.Forbidden {
		b.ToolChoice.Type = "none"
	}
	for _, next := range request.Messages {
		blocks, last := blocksOf(next), len(b.Messages)-1
		if last >= 0 && b.Messages[last].Role == next.Role {
			b.Messages[last].Content = append(b.Messages[last].Content, blocks...)
		} else if len(blocks) > 0 {
			b.Messages = append(b.Messages, message{next.Role, blocks})
		}
	}
	b.askForCaching()
	if refused&wire.Schema == 0 && wire.FitOf(request.Schema) >= wire.Closed {
		b.OutputConfig.Format.Type, b.OutputConfig.Format.Schema = "json_schema", request.Schema
		return b, offer.Used | wire.Schema
	}
	return b, offer.Used
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func blocksOf(m model.Message) (blocks []any) {
	var k kept
	if json.Unmarshal(m.Raw, &k) == nil && len(k.Blocks) > 0 {
		for _, raw := range k.Blocks {
			blocks = append(blocks, raw)
		}
		return blocks
	}
	for _, result := range m.Results {
		b := &block{Type: "tool_result", ToolUseID: result.ID, IsError: result.Failed}
		switch {
		case len(result.Files) > 0:
			b.Content = contentOf(result.Files, result.Text)
		case !blank(result.Text):
			b.Content = result.Text
		case result.Failed:
			b.Content = nothing
		}
		blocks = append(blocks, b)
	}
	blocks = append(blocks, contentOf(m.Files, m.Text)...)
	if m.Role == model.User && len(blocks) == 0 {
		blocks = append(blocks, &block{Type: "text", Text: nothing})
	}
	for _, call := range m.Calls {
		blocks = append(blocks, callBlock(call))
	}
	return blocks
}

func contentOf(files []model.File, text string) (blocks []any) {
	for _, f := range files {
		b := &block{Type: "image", Source: source{"base64", f.MediaType, f.Data}}
		if f.MediaType == media.PDF {
			b.Type, b.Title = "document", f.Name
		}
		blocks = append(blocks, b)
	}
	if !blank(text) {
		blocks = append(blocks, &block{Type: "text", Text: text})
	}
	return blocks
}

func callBlock(call model.Call) *block {
	return &block{Type: "tool_use", ID: call.ID, Name: call.Name, Input: wire.Object(call.Arguments)}
}

// askForCaching marks the end of what all of an agent's conversations share, and the last two user
// messages: this request writes the cache at one and reads it at the other, however many blocks lie between.
func (b *body) askForCaching() {
	mark := typed{"ephemeral"}
	if len(b.System) > 0 {
		b.System[0].CacheControl = mark
	} else if len(b.Tools) > 0 {
		b.Tools[len(b.Tools)-1].CacheControl = mark
	}
	// A write costs more than plain input, and a lone question with no tools is seldom sent again.
	if len(b.Tools) == 0 && len(b.Messages) == 1 {
		return
	}
	for i, left := len(b.Messages)-1, 2; i >= 0 && left > 0; i-- {
		m := b.Messages[i]
		if last, ok := m.Content[len(m.Content)-1].(*block); ok && m.Role == model.User {
			last.CacheControl = mark
			left--
		}
	}
}
