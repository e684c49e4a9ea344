package fakeprovider

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// body has the request fields of all three formats.
type body struct {
	Model        string
	Stream       bool
	Store        *bool
	Temperature  *float64
	MaxTokens    int `json:"max_tokens"`
	Instructions string
	System       parts
	Messages     []part
	Input        []part
	Tools        []struct {
		model.Tool
		Function    *model.Tool
		InputSchema json.RawMessage `json:"input_schema"`
	}
	ToolChoice     json.RawMessage `json:"tool_choice"`
	Text           output
	OutputConfig   output `json:"output_config"`
	ResponseFormat struct {
		JSONSchema format `json:"json_schema"`
	} `json:"response_format"`
}

type (
	output struct{ Format format }
	format struct{ Schema json.RawMessage }
)

// part is a message, an item, a block or a call.
type part struct {
	Type, Role, Text, ID, Name, Arguments, Signature string
	file

	Content, Output  parts
	Input            json.RawMessage
	Function         model.Call
	ToolCalls        []part `json:"tool_calls"`
	CallID           string `json:"call_id"`
	ToolCallID       string `json:"tool_call_id"`
	ToolUseID        string `json:"tool_use_id"`
	IsError          bool   `json:"is_error"`
	EncryptedContent string `json:"encrypted_content"`
	Extra            struct {
		Google struct {
			Signature string `json:"thought_signature"`
		}
	} `json:"extra_content"`
}

// parts is a list, or a string that stands for one text.
type parts []part

func (p *parts) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		*p = parts{{Type: "text"}}
		return json.Unmarshal(data, &(*p)[0].Text)
	}
	return json.Unmarshal(data, (*[]part)(p))
}

func (p parts) text() (text string) {
	for _, part := range p {
		text += part.Text
	}
	return text
}

// reader gathers messages, and the signature that came with each.
type reader struct {
	*Request
	signatures map[int]string
}

// read fills the request from its body, and applies the rules that belong to one format.
func (r *Request) read() (map[int]string, error) {
	var b body
	if err := json.Unmarshal(r.Body, &b); err != nil {
		return nil, err
	}
	if b.Model == "" || !b.Stream {
		return nil, errors.New("model and stream are required")
	}
	r.Model, r.System = b.Model, b.Instructions+b.System.text()
	r.NoTools = strings.Contains(string(b.ToolChoice), `"none"`)
	for _, f := range []format{b.Text.Format, b.OutputConfig.Format, b.ResponseFormat.JSONSchema} {
		r.Schema = append(r.Schema, f.Schema...)
	}
	for _, entry := range b.Tools {
		tool := *cmp.Or(entry.Function, &entry.Tool)
		tool.Parameters = append(tool.Parameters, entry.InputSchema...)
		r.Tools = append(r.Tools, tool)
	}
	if b.ToolChoice != nil && len(r.Tools) == 0 {
		return nil, errors.New("tool_choice needs tools")
	}
	in := reader{r, map[int]string{}}
	switch r.Format {
	case Chat:
		return in.signatures, in.chat(&b)
	case Responses:
		return in.signatures, in.responses(&b)
	case Messages:
		return in.signatures, in.messages(&b)
	}
	return nil, errors.New("no such path")
}

// turn is the last message if it is the role's and has no text that the next part must follow, else a new one.
func (r reader) turn(role model.Role) *model.Message {
	if len(r.Messages) == 0 || r.Last().Role != role || role == model.User && r.Last().Text != "" {
		r.Messages = append(r.Messages, model.Message{Role: role})
	}
	return &r.Messages[len(r.Messages)-1]
}

func (r reader) text(role, text string) { r.turn(model.Role(role)).Text += text }

// content takes a message's files, and then its text.
func (r reader) content(role string, content parts) {
	m := r.turn(model.Role(role))
	m.Files, m.Text = append(m.Files, r.files(content)...), m.Text+content.text()
	if len(m.Files) > 0 && m.Role != model.User {
		r.refuse("only the user may send a file")
	}
}

func (r reader) call(id, name, arguments string) {
	m := r.turn(model.Assistant)
	m.Calls = append(m.Calls, model.Call{ID: id, Name: name, Arguments: arguments})
}

func (r reader) result(result model.Result) {
	m := r.turn(model.User)
	m.Results = append(m.Results, result)
}

func (r reader) sign(signature string) {
	r.turn(model.Assistant)
	r.signatures[len(r.Messages)-1] = cmp.Or(r.signatures[len(r.Messages)-1], signature)
}

func (r reader) chat(b *body) error {
	for _, m := range b.Messages {
		switch {
		case m.Content == nil && m.ToolCalls == nil:
			return fmt.Errorf("a %s message has no content", m.Role)
		case m.Role == "assistant" && m.ToolCalls == nil && strings.TrimSpace(m.Content.text()) == "":
			return errors.New("an assistant message is blank")
		case m.Role == "system":
			r.System = m.Content.text()
		case m.Role == "tool" && r.files(m.Content) != nil:
			return errors.New("a tool's message holds only text")
		case m.Role == "tool":
			r.result(model.Result{ID: m.ToolCallID, Text: m.Content.text()})
		default:
			r.content(m.Role, m.Content)
		}
		for _, call := range m.ToolCalls {
			if !json.Valid([]byte(call.Function.Arguments)) {
				return errors.New("a call's arguments are not JSON")
			}
			r.call(call.ID, call.Function.Name, call.Function.Arguments)
			r.sign(call.Extra.Google.Signature)
		}
	}
	return nil
}

func (r reader) responses(b *body) error {
	for i, item := range b.Input {
		switch item.Type {
		case "reasoning":
			if item.EncryptedContent == "" && b.Store != nil && !*b.Store {
				return fmt.Errorf("item %s is not stored", item.ID)
			}
			if i+1 == len(b.Input) || b.Input[i+1].ID == "" {
				return fmt.Errorf("item %s came without the item that followed it", item.ID)
			}
			r.sign(item.EncryptedContent)
		case "function_call":
			r.call(item.CallID, item.Name, item.Arguments)
		case "function_call_output":
			r.result(model.Result{ID: item.CallID, Text: item.Output.text(), Files: r.files(item.Output)})
		default:
			r.content(item.Role, item.Content)
		}
	}
	return nil
}

func (r reader) messages(b *body) error {
	switch version := r.Header.Get("Anthropic-Version"); {
	case version == "" || b.MaxTokens < 1:
		return errors.New("anthropic-version and max_tokens are required")
	case b.Temperature != nil && version != "2023-06-01":
		return errors.New("temperature: this version has no such field")
	case strings.Count(string(r.Body), `"cache_control":`) > 4:
		return errors.New("at most 4 blocks may have cache_control")
	case b.System != nil && strings.TrimSpace(r.System) == "":
		return errors.New("system: a text block is empty")
	}
	for _, m := range b.Messages {
		if len(m.Content) == 0 {
			return errors.New("a message has no content")
		}
		if m.Content[len(m.Content)-1].Type == "thinking" {
			return errors.New("a message ends in thinking")
		}
		for _, block := range m.Content {
			switch block.Type {
			case "text":
				if strings.TrimSpace(block.Text) == "" {
					return errors.New("a text block is empty")
				}
				r.text(m.Role, block.Text)
			case "image", "document":
				r.content(m.Role, parts{block})
			case "thinking":
				r.sign(block.Signature)
			case "tool_use":
				if !strings.HasPrefix(string(block.Input), "{") {
					return errors.New("a call's input is not an object")
				}
				r.call(block.ID, block.Name, string(block.Input))
			case "tool_result":
				if block.IsError && block.Content.text() == "" {
					return errors.New("a failed result has no content")
				}
				r.result(model.Result{ID: block.ToolUseID, Text: block.Content.text(), Failed: block.IsError, Files: r.files(block.Content)})
			}
		}
	}
	return nil
}
