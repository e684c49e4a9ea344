package wire

import (
	"encoding/json"
	"maps"

	"github.com/stagebell/stagebell/internal/codec"
)

// Options are an entry's own keys for each request. A mapping is merged into ours, a list is added to ours, null
// takes a key out, and anything else takes the place of ours.
type Options map[string]json.RawMessage

// encode returns a request's body with the options in it.
func (o Options) encode(body any) (json.RawMessage, error) {
	data, err := codec.Marshal(body)
	if err != nil || len(o) == 0 {
		return data, err
	}
	var keys map[string]json.RawMessage
	if err := json.Unmarshal(data, &keys); err != nil {
		return nil, err
	}
	// These are refused without tools, and may not undo a request for an answer.
	if keys["tools"] == nil && o["tools"] == nil || keys["tool_choice"] != nil {
		o = maps.Clone(o)
		delete(o, "tool_choice")
		delete(o, "parallel_tool_calls")
	}
	return o.mergedInto(keys)
}

func (o Options) mergedInto(keys map[string]json.RawMessage) (_ json.RawMessage, err error) {
	for key, option := range o {
		switch ours := keys[key]; {
		case !Present(option):
			delete(keys, key)
		case ours == nil:
			keys[key] = option
		default:
			if keys[key], err = merge(ours, option); err != nil {
				return nil, err
			}
		}
	}
	return codec.Marshal(keys)
}

func merge(ours, option json.RawMessage) (json.RawMessage, error) {
	var keys, options Options
	if Present(ours) && json.Unmarshal(ours, &keys) == nil && json.Unmarshal(option, &options) == nil {
		return options.mergedInto(keys)
	}
	var list, more []json.RawMessage
	if json.Unmarshal(ours, &list) == nil && json.Unmarshal(option, &more) == nil {
		return codec.Marshal(append(list, more...))
	}
	return option, nil
}

// limit is the limit on a reply's tokens that the server is sent, or 0.
func (o Options) limit(tokens int64) int64 {
	for _, key := range []string{"max_tokens", "max_completion_tokens", "max_output_tokens"} {
		_ = json.Unmarshal(o[key], &tokens) // a key that is absent leaves it
	}
	return tokens
}
