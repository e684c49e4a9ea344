package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
)

type chatChunk struct {
	Error   json.RawMessage
	Object  string
	Choices []struct {
		Delta        chatDelta
		Message      *chatDelta // from a server that does not stream
		FinishReason string     `json:"finish_reason"`
	}
	Usage *struct {
		Prompt     int64 `json:"prompt_tokens"`
		Completion int64 `json:"completion_tokens"`
		Total      int64 `json:"total_tokens"`
	}
}

type chatDelta struct {
	Content   string
	Refusal   string
	ToolCalls []chatCall `json:"tool_calls"`
	thoughts
}

type chatStream struct {
	draft *wire.Draft

	reasoning, reasoningContent, refusal strings.Builder
	extra                                json.RawMessage

	calls []*openCall
	open  map[callKey]*openCall
}

// callKey finds the latest call that fits what a fragment gives. An index of -1 or an empty id fits any.
type callKey struct {
	index int
	id    string
}

type openCall struct {
	id, name  string
	arguments []byte
	extra     json.RawMessage
	renamed   bool // its name has come again since its last arguments
}

func (chat) Assemble(draft *wire.Draft) wire.Assembler { return &chatStream{draft: draft} }

func chatStop(reason string) wire.Stop {
	switch reason {
	case "stop":
		return wire.Done
	case "tool_calls":
		return wire.Called
	case "length":
		return wire.TokenLimit
	case "content_filter":
		return wire.Refused
	}
	return wire.Unknown
}

func (s *chatStream) Add(event []byte) (bool, error) {
	if string(event) == "[DONE]" {
		return true, nil
	}
	var chunk chatChunk
	if err := wire.Decode(event, &chunk); err != nil {
		return false, err
	}
	if usage := chunk.Usage; usage != nil {
		s.draft.Usage.Input, s.draft.Usage.Output = usage.Prompt, usage.Completion
		if usage.Prompt > 0 { // Gemini counts reasoning only in the total
			s.draft.Usage.Output = max(usage.Completion, usage.Total-usage.Prompt)
		}
	}
	if wire.Present(chunk.Error) || chunk.Object == "error" {
		return false, wire.Reported(event)
	}
	if len(chunk.Choices) == 0 {
		return false, nil
	}
	choice := &chunk.Choices[0]
	delta := &choice.Delta
	if choice.Message != nil && !s.draft.Said() && s.draft.Unseen == 0 {
		delta = choice.Message
		for i := range delta.ToolCalls {
			delta.ToolCalls[i].Index = &i
		}
	}
	s.draft.Say(delta.Content)
	s.reasoning.WriteString(delta.Reasoning)
	s.reasoningContent.WriteString(delta.ReasoningContent)
	s.draft.Unseen += max(len(delta.Reasoning), len(delta.ReasoningContent)) + len(delta.Refusal)
	if wire.Present(delta.Extra) {
		s.extra = delta.Extra
	}
	if delta.Refusal != "" {
		s.refusal.WriteString(delta.Refusal)
		s.draft.Stop, s.draft.Reason = wire.Refused, s.refusal.String()
	}
	for _, fragment := range delta.ToolCalls {
		s.addFragment(fragment)
	}
	s.draft.End(choice.FinishReason, chatStop)
	return false, nil
}

// addFragment trusts no one field to tell calls apart: servers leave out the index or the id, use one
// index for all calls, and repeat the id or the name in every fragment.
func (s *chatStream) addFragment(fragment chatCall) {
	name, arguments := fragment.Function.Name, string(fragment.Function.Arguments)
	s.draft.Unseen += len(name) + len(arguments)
	key := callKey{*cmp.Or(fragment.Index, new(-1)), fragment.ID}
	call := s.open[key]
	if call != nil && name != "" && call.name != "" {
		call.renamed = true
	}
	switch {
	case call == nil, call.renamed && name != "" && name != call.name:
		call = s.start(key, name)
	case call.renamed && strings.HasPrefix(arguments, "{") && whole(call.arguments):
		if key.id != "" && arguments == string(call.arguments) {
			arguments = "" // the same call, sent again in one piece
		} else {
			call = s.start(key, call.name)
		}
	}
	call.name = cmp.Or(call.name, name)
	call.arguments = append(call.arguments, arguments...)
	call.renamed = call.renamed && arguments == ""
	if wire.Present(fragment.Extra) {
		call.extra = fragment.Extra
	}
}

func whole(arguments []byte) bool {
	return bytes.HasSuffix(bytes.TrimSpace(arguments), []byte("}")) && json.Valid(arguments)
}

func (s *chatStream) start(key callKey, name string) *openCall {
	if s.open == nil {
		s.open = map[callKey]*openCall{}
	}
	call := &openCall{id: key.id, name: name}
	s.calls = append(s.calls, call)
	for _, k := range []callKey{key, {key.index, ""}, {-1, key.id}, {-1, ""}} {
		s.open[k] = call
	}
	return call
}

func (s *chatStream) Finish() any {
	k := chatKept{thoughts: thoughts{Extra: s.extra}, CallExtras: map[string]json.RawMessage{}}
	for _, call := range s.calls {
		added := s.draft.Call(call.id, call.name, string(call.arguments))
		if call.extra != nil {
			k.CallExtras[added.ID] = call.extra
		}
		// Models need their reasoning back only while they are using tools.
		k.Reasoning, k.ReasoningContent = s.reasoning.String(), s.reasoningContent.String()
	}
	if k.Reasoning == "" && k.ReasoningContent == "" && k.Extra == nil && len(k.CallExtras) == 0 {
		return nil
	}
	return kept{Chat: k}
}
