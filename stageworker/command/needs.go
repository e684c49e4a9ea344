package command

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/stageworker"
)

// needsOf reads the needs that a program has printed, by their ids.
func needsOf(v any) (needs []schemas.Need, _ error) {
	byID, isObject := v.(map[string]any)
	if !isObject || len(byID) == 0 {
		return nil, errors.New(`needs is an object with at least one, such as {"name": {"ask": "Who is it for?"}}`)
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		keys, isObject := byID[id].(map[string]any)
		if !isObject {
			return nil, fmt.Errorf("need %q is not an object", id)
		}
		need := schemas.Need{ID: id}
		texts := map[string]*string{"ask": &need.Ask, "tool": &need.Tool, "call": &need.Call, "type": (*string)(&need.Type), "from": (*string)(&need.From)}
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			value, fits := keys[key], true
			switch {
			case value == nil:
			case texts[key] != nil:
				*texts[key], fits = value.(string)
			case key == "values":
				fits = codec.DecodeJSON([]byte(codec.JSON(value)), &need.Values) == nil
			case key == "schema":
				need.Schema = codec.JSON(value)
			case key == "input":
				need.Input.Inline = codec.Text(value)
			case key == "arguments":
				need.Arguments.Inline, fits = value.(map[string]any)
			default:
				return nil, fmt.Errorf("need %q has the key %q, which is none of ask, type, values, from, schema, tool, call, input and arguments", id, key)
			}
			if !fits {
				return nil, fmt.Errorf("the %s of need %q cannot be %s", key, id, codec.Cut(codec.JSON(value), 40))
			}
		}
		needs = append(needs, need)
	}
	return needs, nil
}

// met is an outcome as a program reads it.
type met struct {
	Value    any            `json:"value"`
	Approved bool           `json:"approved,omitempty"`
	Edited   bool           `json:"edited,omitempty"`
	Reason   string         `json:"reason,omitempty"`
	Data     any            `json:"data,omitempty"`
	Error    *schemas.Error `json:"error,omitempty"`
}

// resume gives a request what has come of the call's last suspension.
func (in *request) resume(call *stageworker.Call) (err error) {
	if call.Saved != nil {
		in.Saved, err = call.Load(*call.Saved)
	}
	in.Outcomes = make(map[string]met, len(call.Outcomes))
	for id, o := range call.Outcomes {
		m := met{Approved: o.Approved, Edited: o.Edited, Reason: o.Reason, Error: o.Error}
		var errs [2]error
		if o.Value.Ref != nil && o.Value.Ref.Format == schemas.FormatBlob {
			m.Value, errs[0] = call.Text(o.Value)
		} else {
			m.Value, errs[0] = call.Load(o.Value)
		}
		if o.Data != nil {
			m.Data, errs[1] = call.Load(*o.Data)
		}
		in.Outcomes[id], err = m, errors.Join(err, errs[0], errs[1])
	}
	return err
}
