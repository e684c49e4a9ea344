package anthropic

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

type event struct {
	Type         string
	Index        int
	Error        json.RawMessage
	Message      struct{ Usage json.RawMessage }
	Usage        json.RawMessage
	ContentBlock json.RawMessage `json:"content_block"`
	Delta        struct {
		Text, Thinking, Signature string
		PartialJSON               string                       `json:"partial_json"`
		StopReason                string                       `json:"stop_reason"`
		StopDetails               struct{ Explanation string } `json:"stop_details"`
	}
}

// usage is cumulative: a count that comes again replaces the one before, and one that is left out stands.
type usage struct {
	Input      int64 `json:"input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	Output     int64 `json:"output_tokens"`
}

// openBlock is a block as it started, and what has been added to it.
type openBlock struct {
	Type, ID, Name            string
	Text, Thinking, Signature string
	Input                     json.RawMessage

	raw                    json.RawMessage
	text, signature, input []byte
}

type stream struct {
	draft   *wire.Draft
	usage   usage
	blocks  []*openBlock
	byIndex map[int]*openBlock
}

func (messages) Assemble(draft *wire.Draft) wire.Assembler {
	return &stream{draft: draft, byIndex: map[int]*openBlock{}}
}

func (s *stream) Add(data []byte) (bool, error) {
	var e event
	err := wire.Decode(data, &e)
	if e.Type == "error" || wire.Present(e.Error) {
		return false, wire.Reported(data)
	}
	if err != nil {
		return false, err
	}
	switch e.Type {
	case "message_start":
		// Its count of output is only a start, so a stream that breaks is estimated.
		s.count(e.Message.Usage)
		s.usage.Output = 0
	case "content_block_start":
		b := &openBlock{raw: e.ContentBlock}
		if err := wire.Decode(e.ContentBlock, b); err != nil {
			return false, err
		}
		s.blocks, s.byIndex[e.Index] = append(s.blocks, b), b
		s.extend(b, b.Text, b.Thinking, b.Signature, "")
	case "content_block_delta":
		b := s.byIndex[e.Index]
		if b == nil {
			return false, &model.Error{Message: fmt.Sprintf("sent a part of block %d, which had not started", e.Index), Transient: true}
		}
		s.extend(b, e.Delta.Text, e.Delta.Thinking, e.Delta.Signature, e.Delta.PartialJSON)
	case "message_delta":
		s.count(e.Usage)
		s.draft.Usage.Output = s.usage.Output
		s.draft.End(e.Delta.StopReason)
		s.draft.Reason = cmp.Or(e.Delta.StopDetails.Explanation, s.draft.Reason)
	}
	return e.Type == "message_stop", nil
}

func (s *stream) count(counts json.RawMessage) {
	_ = json.Unmarshal(counts, &s.usage) // what is missing is estimated
	s.draft.Usage.Input = s.usage.Input + s.usage.CacheWrite + s.usage.CacheRead
	s.draft.Usage.CacheRead, s.draft.Usage.CacheWrite = s.usage.CacheRead, s.usage.CacheWrite
}

func (s *stream) extend(b *openBlock, text, thinking, signature, input string) {
	s.draft.Say(text)
	s.draft.Unseen += len(thinking) + len(input)
	b.text = append(append(b.text, text...), thinking...)
	b.signature = append(b.signature, signature...)
	b.input = append(b.input, input...)
}

func (s *stream) Finish() any {
	var k kept
	needed, substance := false, s.draft.Stop == wire.Paused
	for _, b := range s.blocks {
		var whole any
		switch b.Type {
		case "text":
			if blank(string(b.text)) {
				continue
			}
			whole, substance = block{Type: "text", Text: string(b.text)}, true
		case "tool_use":
			whole, substance = callBlock(s.draft.Call(b.ID, b.Name, cmp.Or(string(b.input), string(b.Input)))), true
		default:
			whole, needed = b.whole(), true
		}
		raw, _ := codec.Marshal(whole)
		k.Blocks = append(k.Blocks, raw)
	}
	if !needed || !substance { // the API refuses a message of thinking alone
		return nil
	}
	return k
}

// whole is a block with every field that it came with, known to us or not.
func (b *openBlock) whole() map[string]json.RawMessage {
	fields := map[string]json.RawMessage{}
	_ = json.Unmarshal(b.raw, &fields) // it was read once already
	if b.Type == "thinking" {
		fields["thinking"], _ = codec.Marshal(string(b.text))
		fields["signature"], _ = codec.Marshal(string(b.signature))
	}
	if len(b.input) > 0 && fields != nil {
		fields["input"] = wire.Object(string(b.input))
	}
	return fields
}
