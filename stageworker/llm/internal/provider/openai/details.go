package openai

import (
	"encoding/json"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/stageworker/llm/internal/provider/wire"
)

// details gathers reasoning_details. A text or a summary is streamed in pieces, of which the last may bring the
// signature of the whole, so the pieces go back as one.
type details []*detail

type detail struct {
	fields map[string]json.RawMessage
	key    string // of the field that comes in pieces, if there is one
	text   strings.Builder
}

func (d *details) add(list json.RawMessage) {
	var pieces []map[string]json.RawMessage
	_ = json.Unmarshal(list, &pieces) // most chunks have none
	for _, piece := range pieces {
		if piece == nil {
			continue
		}
		if len(*d) == 0 || !(*d)[len(*d)-1].goesOnIn(piece) {
			key := map[string]string{`"reasoning.text"`: "text", `"reasoning.summary"`: "summary"}[string(piece["type"])]
			*d = append(*d, &detail{fields: piece, key: key})
		}
		(*d)[len(*d)-1].extend(piece)
	}
}

func (d *detail) goesOnIn(piece map[string]json.RawMessage) bool {
	differs := func(key string) bool {
		return given(d.fields[key]) && given(piece[key]) && string(d.fields[key]) != string(piece[key])
	}
	return d.key != "" && !given(d.fields["signature"]) && !differs("type") && !differs("index") && !differs("id")
}

func (d *detail) extend(piece map[string]json.RawMessage) {
	var text string
	_ = json.Unmarshal(piece[d.key], &text) // a piece may have only the signature
	d.text.WriteString(text)
	for key, value := range piece {
		if given(value) {
			d.fields[key] = value
		}
	}
}

func given(field json.RawMessage) bool { return wire.Present(field) && string(field) != `""` }

// whole is the list to send back, or nil.
func (d details) whole() json.RawMessage {
	if len(d) == 0 {
		return nil
	}
	var list []map[string]json.RawMessage
	for _, item := range d {
		if item.text.Len() > 0 {
			item.fields[item.key], _ = codec.Marshal(item.text.String())
		}
		list = append(list, item.fields)
	}
	data, _ := codec.Marshal(list) // all of it came from JSON
	return data
}
