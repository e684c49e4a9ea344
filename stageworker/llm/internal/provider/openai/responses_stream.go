package openai

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

type responsesEvent struct {
	Type     string
	Delta    wire.Arguments
	Item     json.RawMessage
	Error    json.RawMessage
	Response struct {
		Status            string
		Error             json.RawMessage
		Output            []json.RawMessage
		IncompleteDetails struct{ Reason string } `json:"incomplete_details"`
		Usage             struct {
			Input  int64  `json:"input_tokens"`
			Output int64  `json:"output_tokens"`
			Cached cached `json:"input_tokens_details"`
		}
	}
}

type outputItem struct {
	Type, ID, Name, Phase string
	CallID                string `json:"call_id"`
	Arguments             wire.Arguments
	EncryptedContent      string `json:"encrypted_content"`
	Content               []struct{ Type, Text, Refusal string }

	raw json.RawMessage
}

type responsesStream struct {
	draft *wire.Draft
	items []outputItem
}

func (responses) Assemble(draft *wire.Draft) wire.Assembler {
	draft.MayHideCut = true
	return &responsesStream{draft: draft}
}

func (s *responsesStream) Add(data []byte) (bool, error) {
	if string(data) == "[DONE]" {
		return true, nil
	}
	var event responsesEvent
	if err := wire.Decode(data, &event); err != nil {
		return false, err
	}
	if event.Type == "error" || wire.Present(event.Error) {
		return false, wire.Reported(data)
	}
	switch event.Type {
	case "response.output_text.delta":
		s.draft.Say(string(event.Delta))
	case "response.output_item.done":
		return false, s.addItem(event.Item)
	case "response.completed", "response.incomplete", "response.failed":
		return true, s.end(&event)
	default:
		s.draft.Unseen += len(event.Delta)
	}
	return false, nil
}

func (s *responsesStream) addItem(raw json.RawMessage) error {
	item := outputItem{raw: raw}
	if err := wire.Decode(raw, &item); err != nil {
		return err
	}
	for _, part := range item.Content {
		if part.Type == "refusal" {
			s.draft.Stop, s.draft.Reason = wire.Refused, part.Refusal
		}
	}
	s.items = append(s.items, item)
	return nil
}

func (s *responsesStream) end(event *responsesEvent) error {
	response := &event.Response
	usage := response.Usage
	s.draft.Usage = model.Usage{Input: usage.Input, Output: usage.Output, CacheRead: usage.Cached.Read, CacheWrite: usage.Cached.Written}
	if wire.Present(response.Error) {
		return wire.Reported(response.Error)
	}
	// Some proxies give the items only here, and some only before.
	if len(response.Output) > len(s.items) {
		s.items = nil
		for _, item := range response.Output {
			if err := s.addItem(item); err != nil {
				return err
			}
		}
	}
	s.draft.End(cmp.Or(response.IncompleteDetails.Reason, response.Status, strings.TrimPrefix(event.Type, "response.")))
	return nil
}

func (s *responsesStream) Finish() any {
	var items []json.RawMessage
	streamed, needed, stateless := s.draft.Said(), false, true
	followed := 0 // how many items there are up to the last that is not reasoning
	for _, item := range s.items {
		switch item.Type {
		case "reasoning":
			needed, stateless = true, stateless && item.EncryptedContent != ""
			items = append(items, item.raw)
			continue
		case "function_call":
			call := s.draft.Call(item.CallID, item.Name, string(item.Arguments))
			item.raw, _ = codec.Marshal(callItemOf(item.ID, call))
		case "message":
			needed = needed || item.Phase != ""
			for _, part := range item.Content {
				if !streamed {
					s.draft.Say(part.Text)
				}
			}
		}
		items = append(items, item.raw)
		followed = len(items)
	}
	// The server refuses reasoning that it would have to look up, or that nothing follows.
	if !needed || !stateless || followed == 0 {
		return nil
	}
	return kept{Items: items[:followed]}
}
