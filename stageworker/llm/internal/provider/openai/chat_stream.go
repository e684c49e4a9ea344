package openai

import (
	"bytes"
	"cmp"
	"encoding/json"
	"strings"

	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

type chatChunk struct {
	Error   json.RawMessage
	Object  string
	Choices []struct {
		Delta        chatDelta
		Message      *chatDelta // from a server that does not stream
		FinishReason string     `json:"finish_reason"`
		Error        json.RawMessage
	}
	Usage       *chatUsage
	Fingerprint wire.Arguments `json:"system_fingerprint"`
}

type chatUsage struct {
	Prompt     int64  `json:"prompt_tokens"`
	Completion int64  `json:"completion_tokens"`
	Total      int64  `json:"total_tokens"`
	Details    cached `json:"prompt_tokens_details"`
	// Where DeepSeek, Mistral, Moonshot and gateways to Anthropic have those details.
	cached
	Hits    int64 `json:"prompt_cache_hit_tokens"`
	Reused  int64 `json:"num_cached_tokens"`
	Found   int64 `json:"cache_read_input_tokens"`
	Created int64 `json:"cache_creation_input_tokens"`
}

func (u *chatUsage) counts() model.Usage {
	usage := model.Usage{
		Input: u.Prompt, Output: u.Completion,
		CacheRead: cmp.Or(u.Details.Read, u.Read, u.Hits, u.Reused, u.Found), CacheWrite: cmp.Or(u.Details.Written, u.Written, u.Created),
	}
	if inCache := usage.CacheRead + usage.CacheWrite; inCache > u.Prompt { // the gateway counts as Anthropic does
		usage.Input += inCache
	}
	if u.Prompt > 0 { // Gemini counts reasoning only in the total
		usage.Output = max(u.Completion, u.Total-usage.Input)
	}
	return usage
}

// chatContent is a string or, from Mistral, a list of parts.
type chatContent struct {
	text   string
	unseen int // bytes of the parts that are not text
}

func (c *chatContent) UnmarshalJSON(data []byte) error {
	if data[0] != '[' {
		return json.Unmarshal(data, &c.text)
	}
	var parts []struct {
		Type     string
		Text     wire.Arguments
		Thinking json.RawMessage
	}
	err := json.Unmarshal(data, &parts)
	var text strings.Builder
	for _, part := range parts {
		if part.Type == "text" || part.Type == "output_text" {
			text.WriteString(string(part.Text))
		} else {
			c.unseen += len(part.Text) + len(part.Thinking)
		}
	}
	c.text = text.String()
	return err
}

type chatDelta struct {
	Content   chatContent
	Refusal   string
	ToolCalls []chatCall `json:"tool_calls"`
	thoughts
}

type chatStream struct {
	draft *wire.Draft

	reasoning, reasoningContent, refusal strings.Builder
	extra                                json.RawMessage
	details                              details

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

func (s *chatStream) Add(event []byte) (bool, error) {
	if string(event) == "[DONE]" {
		return true, nil
	}
	var chunk chatChunk
	if err := wire.Decode(event, &chunk); err != nil {
		return false, err
	}
	if chunk.Usage != nil {
		s.draft.Usage = chunk.Usage.counts()
	}
	s.draft.Ollama = s.draft.Ollama || chunk.Fingerprint == "fp_ollama"
	if wire.Present(chunk.Error) || chunk.Object == "error" {
		return false, wire.Reported(event)
	}
	if len(chunk.Choices) == 0 {
		return false, nil
	}
	choice := &chunk.Choices[0]
	if wire.Present(choice.Error) {
		return false, wire.Reported(choice.Error)
	}
	delta := &choice.Delta
	if choice.Message != nil && !s.draft.Said() && s.draft.Unseen == 0 {
		delta = choice.Message
		for i := range delta.ToolCalls {
			delta.ToolCalls[i].Index = &i
		}
	}
	s.draft.Say(delta.Content.text)
	s.details.add(delta.Details)
	s.reasoning.WriteString(delta.Reasoning)
	s.reasoningContent.WriteString(delta.ReasoningContent)
	s.draft.Unseen += max(len(delta.Reasoning), len(delta.ReasoningContent)) + len(delta.Refusal) + delta.Content.unseen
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
	s.draft.End(choice.FinishReason)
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
	k := chatKept{thoughts: thoughts{Extra: s.extra, Details: s.details.whole()}, CallExtras: map[string]json.RawMessage{}}
	for _, call := range s.calls {
		added := s.draft.Call(call.id, call.name, string(call.arguments))
		if call.extra != nil {
			k.CallExtras[added.ID] = call.extra
		}
		// Models need their reasoning back only while they are using tools.
		k.Reasoning, k.ReasoningContent, k.Block = s.reasoning.String(), s.reasoningContent.String(), s.draft.Thought()
	}
	if k.Reasoning == "" && k.ReasoningContent == "" && k.Block == "" && k.Extra == nil && k.Details == nil && len(k.CallExtras) == 0 {
		return nil
	}
	return kept{Chat: k}
}
