package openai

import (
	"encoding/json"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// chat is Chat Completions.
type chat struct{ api }

type chatBody struct {
	Model               string        `json:"model"`
	Messages            []chatMessage `json:"messages"`
	Tools               []chatTool    `json:"tools,omitempty"`
	ToolChoice          string        `json:"tool_choice,omitempty"`
	ReasoningEffort     string        `json:"reasoning_effort,omitempty"`
	Temperature         *float64      `json:"temperature,omitempty"`
	MaxTokens           int64         `json:"max_tokens,omitempty"`
	MaxCompletionTokens int64         `json:"max_completion_tokens,omitempty"`
	ResponseFormat      struct {
		Type       string        `json:"type"`
		JSONSchema *answerFormat `json:"json_schema"`
	} `json:"response_format,omitzero"`
	Stream        bool `json:"stream"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options,omitzero"`
}

type chatTool struct {
	Type     string     `json:"type"`
	Function model.Tool `json:"function"`
}

type chatMessage struct {
	Role       string     `json:"role"`
	Content    any        `json:"content,omitempty"`
	ToolCalls  []chatCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
	thoughts
}

// thoughts go back under the name that they came by, which differs between servers.
type thoughts struct {
	Reasoning        string          `json:"reasoning,omitempty"`
	ReasoningContent string          `json:"reasoning_content,omitempty"`
	Extra            json.RawMessage `json:"extra_content,omitempty"`
	Details          json.RawMessage `json:"reasoning_details,omitempty"` // OpenRouter's
}

type chatCall struct {
	Index    *int   `json:"index,omitempty"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string         `json:"name"`
		Arguments wire.Arguments `json:"arguments"`
	} `json:"function"`
	Extra json.RawMessage `json:"extra_content,omitempty"` // Gemini's signature
}

type chatKept struct {
	thoughts
	CallExtras map[string]json.RawMessage `json:"calls,omitempty"` // by id
	// Block is the think block that the text began with.
	Block string `json:"think,omitempty"`
}

func (c chat) Body(request *model.Request, refused wire.Extra) (any, wire.Extra) {
	body := &chatBody{Model: c.entry.Model, Messages: chatMessages(request), Temperature: c.entry.Temperature, Stream: true}
	// Ollama ignores tool_choice, so the sure way to forbid calls is to offer no tools.
	offer := wire.OfferOf(request, refused, true)
	used := offer.Used
	if refused&wire.StreamUsage == 0 {
		body.StreamOptions.IncludeUsage = true
		used |= wire.StreamUsage
	}
	// The old name comes first: a server that wants the new one says so, while Ollama ignores it in silence.
	if refused&wire.OldTokenLimit != 0 {
		body.MaxCompletionTokens = c.entry.MaxTokens
	} else if c.entry.MaxTokens > 0 {
		body.MaxTokens = c.entry.MaxTokens
		used |= wire.OldTokenLimit
	}
	if format := answerFormatOf(request, refused); format != nil {
		body.ResponseFormat.Type, body.ResponseFormat.JSONSchema = "json_schema", format
		used |= wire.Schema
	}
	for _, tool := range offer.Tools {
		body.Tools = append(body.Tools, chatTool{"function", tool})
	}
	if offer.Forbidden {
		body.ToolChoice = "none"
	}
	switch {
	case len(body.Tools) == 0:
	case refused&wire.ReasoningWithTools != 0:
		body.ReasoningEffort = "none"
	default:
		used |= wire.ReasoningWithTools
	}
	return body, used
}

func chatMessages(request *model.Request) (messages []chatMessage) {
	if request.System != "" {
		messages = append(messages, chatMessage{Role: "system", Content: request.System})
	}
	for _, m := range request.Messages {
		for _, result := range m.Results {
			messages = append(messages, chatMessage{Role: "tool", ToolCallID: result.ID, Content: wire.ResultText(result)})
		}
		for _, result := range m.Results { // a tool's message holds only text, and none may come between two of them
			if len(result.Files) > 0 {
				messages = append(messages, chatMessage{Role: "user", Content: chatContentOf(result.Files, "This is part of the result of the tool call "+result.ID+".")})
			}
		}
		if m.Text == "" && len(m.Files) == 0 && len(m.Results) > 0 {
			continue
		}
		kept := keptIn(m).Chat
		message := chatMessage{Role: string(m.Role), thoughts: kept.thoughts}
		switch text := kept.Block + m.Text; {
		case m.Role == model.Assistant && len(m.Calls) == 0 && codec.Blank(text):
			message.Content = "(empty)" // some servers refuse a blank message, and some a user's right after a tool's
		case text != "" || len(m.Calls) == 0:
			message.Content = chatContentOf(m.Files, text)
		}
		for _, call := range m.Calls {
			out := chatCall{ID: call.ID, Type: "function", Extra: kept.CallExtras[call.ID]}
			out.Function.Name, out.Function.Arguments = call.Name, wire.Arguments(wire.Object(call.Arguments))
			message.ToolCalls = append(message.ToolCalls, out)
		}
		messages = append(messages, message)
	}
	return messages
}
