package wire

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Draft is a reply as it arrives.
type Draft struct {
	Stop   Stop
	Reason string // the provider's words for an unknown stop or a refusal
	// Usage is what the provider has counted. A count that is left 0 is estimated.
	Usage model.Usage
	// Unseen counts the bytes of output that are not visible text: reasoning and arguments.
	Unseen int

	// Ollama means that the server has shown itself to be one.
	Ollama bool
	// MayHideCut means that, in this API, some servers give Done for a truncated reply.
	MayHideCut bool

	request *model.Request
	own     bool  // the server is the vendor's, whose templates open no think block
	sent    int   // bytes
	limit   int64 // on the reply's tokens, or 0
	stream  func(string)
	said    bool
	think   thinkBlock
	text    strings.Builder
	calls   []model.Call
	ids     map[string]bool
}

// Say adds to the reply's text.
func (d *Draft) Say(text string) {
	d.said = d.said || text != ""
	d.show(d.think.filter(text))
}

func (d *Draft) show(text string) {
	d.text.WriteString(text)
	if text != "" && d.stream != nil {
		d.stream(text)
	}
}

// Said reports whether there is text yet.
func (d *Draft) Said() bool { return d.said }

// Thought is the think block that the text began with, tags and all.
func (d *Draft) Thought() string { return d.think.block.String() }

// End notes the provider's stop reason.
func (d *Draft) End(reason string) {
	if reason != "" && d.Stop != Refused {
		d.Stop, d.Reason = stopOf(reason), reason
	}
}

// Call adds a call, and returns it as it was added: with an id of its own, and with arguments.
func (d *Draft) Call(id, name, arguments string) model.Call {
	if d.ids == nil {
		d.ids = map[string]bool{"": true}
	}
	if d.ids[id] {
		id = "call_" + rand.Text()
	}
	d.ids[id] = true
	if trimmed := strings.TrimSpace(arguments); trimmed == "" || trimmed == "null" {
		arguments = "{}"
	}
	call := model.Call{ID: id, Name: name, Arguments: arguments}
	d.calls = append(d.calls, call)
	return call
}

// reply has only usage unless the stream ended well, so that no cut call can be run.
func (d *Draft) reply(assembler Assembler, err error) (*model.Reply, error) {
	reply := &model.Reply{Usage: d.tokens()}
	if err = cmp.Or(err, d.failure()); err != nil {
		return reply, err
	}
	var raw json.RawMessage
	if value := assembler.Finish(); value != nil {
		if raw, err = codec.Marshal(value); err != nil {
			return reply, err
		}
	}
	for _, call := range d.calls {
		if call.Name == "" {
			return reply, &model.Error{Message: "sent a tool call with no name", Transient: true}
		}
	}
	if d.Stop == Called && len(d.calls) == 0 {
		return reply, &model.Error{Message: "stopped for a tool call, but sent none", Transient: true}
	}
	d.show(d.think.flush())
	reply.Message = model.Message{Role: model.Assistant, Text: d.text.String(), Calls: d.calls, Raw: raw}
	if !d.own {
		reply.Message.Text = afterOpenThought(reply.Message.Text)
	}
	reply.Paused = d.Stop == Paused
	return reply, nil
}

// English runs near 4 bytes a token; code and other scripts run lower.
const bytesPerToken = 3

// tokens is Usage with estimates for what it lacks.
func (d *Draft) tokens() model.Usage {
	estimate := func(bytes int) int64 { return int64(bytes/bytesPerToken + 1) }
	usage := d.Usage
	usage.Input = cmp.Or(max(usage.Input, 0), estimate(d.sent))
	usage.Output = cmp.Or(max(usage.Output, 0), estimate(d.text.Len()+d.think.block.Len()+d.Unseen))
	return usage
}

// Decode reads an event. One that is not JSON was most likely cut.
func Decode(event []byte, into any) error {
	if err := json.Unmarshal(event, into); err != nil {
		return &model.Error{Message: fmt.Sprintf("sent an event that cannot be read: %v", err), Transient: !json.Valid(event)}
	}
	return nil
}

// Arguments is a string of JSON, which some servers send as the JSON itself.
type Arguments string

// UnmarshalJSON implements [json.Unmarshaler].
func (a *Arguments) UnmarshalJSON(data []byte) error {
	if data[0] == '"' || data[0] == 'n' {
		return json.Unmarshal(data, (*string)(a))
	}
	*a = Arguments(data)
	return nil
}

// Object is a call's arguments as they go back to a server. Servers parse them, and would refuse the
// conversation for good over a model's one slip: what is not an object, or half of a surrogate pair.
func Object(arguments string) json.RawMessage {
	arguments = strings.ToValidUTF8(strings.TrimSpace(arguments), "\ufffd")
	if !strings.HasPrefix(arguments, "{") || !json.Valid([]byte(arguments)) {
		return json.RawMessage("{}")
	}
	if strings.Contains(arguments, `\ud`) || strings.Contains(arguments, `\uD`) {
		return recode(arguments)
	}
	return json.RawMessage(arguments)
}

// recode writes valid JSON again with no needless escapes, and with every digit.
func recode(text string) json.RawMessage {
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	data, _ := codec.Marshal(value)
	return data
}

// ResultText is a result for the formats that have no flag for a failure.
func ResultText(result model.Result) string {
	if result.Failed {
		return "Error: " + result.Text
	}
	return result.Text
}
