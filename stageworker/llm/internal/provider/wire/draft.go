package wire

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/stagebell/stagebell/stageworker/llm/model"
)

// Stop is why a reply ended.
type Stop int

// The reasons.
const (
	Missing Stop = iota
	Unknown
	Done
	Called // there must be calls
	Paused
	TokenLimit
	ContextLimit
	Refused
)

// Draft is a reply as it arrives.
type Draft struct {
	Stop   Stop
	Reason string // the provider's words for an unknown stop or a refusal
	// Usage is what the provider has counted. A count that is left 0 is estimated.
	Usage model.Usage
	// Unseen counts the bytes of output that are not visible text: reasoning and arguments.
	Unseen int

	sent   int
	stream func(string)
	text   strings.Builder
	calls  []model.Call
	ids    map[string]bool
}

// Say adds visible text.
func (d *Draft) Say(text string) {
	d.text.WriteString(text)
	if text != "" && d.stream != nil {
		d.stream(text)
	}
}

// Said reports whether there is visible text yet.
func (d *Draft) Said() bool { return d.text.Len() > 0 }

// End notes the provider's stop reason, given the meanings of those that are known.
func (d *Draft) End(reason string, meaning func(string) Stop) {
	if reason != "" && d.Stop != Refused {
		d.Stop, d.Reason = meaning(reason), reason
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
	reply := &model.Reply{Usage: model.Usage{
		Input:  cmp.Or(max(d.Usage.Input, 0), tokens(d.sent)),
		Output: cmp.Or(max(d.Usage.Output, 0), tokens(d.text.Len()+d.Unseen)),
	}}
	if err = cmp.Or(err, d.failure()); err != nil {
		return reply, err
	}
	var raw json.RawMessage
	if value := assembler.Finish(); value != nil {
		if raw, err = Marshal(value); err != nil {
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
	reply.Message = model.Message{Role: model.Assistant, Text: d.text.String(), Calls: d.calls, Raw: raw}
	reply.Paused = d.Stop == Paused
	return reply, nil
}

// tokens estimates from bytes. English runs near 4 bytes a token; code and other scripts run lower.
func tokens(size int) int64 { return int64(size/3 + 1) }

func (d *Draft) failure() error {
	switch d.Stop {
	case Missing:
		return &model.Error{Message: "the reply broke off before its end", Transient: true}
	case Unknown:
		return &model.Error{Message: "the reply stopped for an unknown reason: " + d.Reason}
	case TokenLimit:
		return &model.Error{Message: "the reply was truncated at the token limit; raise the model's max_tokens"}
	case ContextLimit:
		return &model.Error{Message: "the reply was truncated, because the model's context window is full"}
	case Refused:
		return &model.Error{Message: "the model refused: " + d.Reason, Final: true}
	}
	return nil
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
	data, _ := Marshal(value)
	return data
}

// ResultText is a result for the formats that have no flag for a failure.
func ResultText(result model.Result) string {
	if result.Failed {
		return "Error: " + result.Text
	}
	return result.Text
}
