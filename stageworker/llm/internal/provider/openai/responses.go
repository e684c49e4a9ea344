package openai

import (
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// responses is the Responses API, with nothing stored at the provider: reasoning comes encrypted and is
// sent back, so any worker can go on from a transcript.
type responses struct{ api }

type responsesBody struct {
	Model           string          `json:"model"`
	Instructions    string          `json:"instructions,omitempty"`
	Input           []any           `json:"input"` // the items below, and raw ones
	Tools           []responsesTool `json:"tools,omitempty"`
	ToolChoice      string          `json:"tool_choice,omitempty"`
	Temperature     *float64        `json:"temperature,omitempty"`
	MaxOutputTokens int64           `json:"max_output_tokens,omitempty"`
	Text            struct {
		Format *answerFormat `json:"format"`
	} `json:"text,omitzero"`
	Include []string `json:"include,omitempty"`
	Store   bool     `json:"store"`
	Stream  bool     `json:"stream"`
}

type responsesTool struct {
	Type string `json:"type"`
	model.Tool
	// Left out, it makes every parameter required.
	Strict bool `json:"strict"`
}

type messageItem struct {
	Type    string     `json:"type"`
	Role    model.Role `json:"role"`
	Content any        `json:"content"`
}

type callItem struct {
	Type      string `json:"type"`
	ID        string `json:"id,omitempty"`
	CallID    string `json:"call_id"`
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

type resultItem struct {
	Type   string `json:"type"`
	CallID string `json:"call_id"`
	Output any    `json:"output"`
}

func (r responses) Body(request *model.Request, refused wire.Extra) (any, wire.Extra) {
	body := &responsesBody{
		Model: r.entry.Model, Instructions: request.System, Stream: true,
		Temperature: r.entry.Temperature, MaxOutputTokens: r.entry.MaxTokens,
	}
	offer := wire.OfferOf(request, refused, false)
	used := offer.Used
	if refused&wire.EncryptedReasoning == 0 {
		body.Include = []string{"reasoning.encrypted_content"}
		used |= wire.EncryptedReasoning
	}
	if format := answerFormatOf(request, refused); format != nil {
		format.Type, body.Text.Format = "json_schema", format
		used |= wire.Schema
	}
	for _, tool := range offer.Tools {
		body.Tools = append(body.Tools, responsesTool{Type: "function", Tool: tool})
	}
	if offer.Forbidden {
		body.ToolChoice = "none"
	}
	for _, message := range request.Messages {
		body.Input = appendItems(body.Input, message)
	}
	return body, used
}

func appendItems(items []any, m model.Message) []any {
	if raw := keptIn(m).Items; len(raw) > 0 {
		for _, item := range raw {
			items = append(items, item)
		}
		return items
	}
	for _, result := range m.Results {
		items = append(items, resultItem{"function_call_output", result.ID, responsesContentOf(result.Files, wire.ResultText(result))})
	}
	if m.Text != "" || len(m.Files) > 0 || m.Role == model.User && len(m.Results) == 0 {
		items = append(items, messageItem{"message", m.Role, responsesContentOf(m.Files, m.Text)})
	}
	for _, call := range m.Calls {
		items = append(items, callItemOf("", call))
	}
	return items
}

func callItemOf(id string, call model.Call) callItem {
	return callItem{"function_call", id, call.ID, call.Name, string(wire.Object(call.Arguments))}
}
