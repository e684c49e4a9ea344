package trigger

import (
	"cmp"
	"slices"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// EventBody returns an event as a trigger's message, with what its revision says of the run. Waits are that revision's.
func EventBody(e schemas.Event, record *stored.Record, waits []schemas.Waiting) []byte {
	const labelBytes, argumentsBytes = 2 << 10, 16 << 10 // show has the rest
	message := struct {
		schemas.Event
		Thread  string            `json:"thread"`
		Indexed schemas.Fields    `json:"indexed"`
		Waiting []schemas.Waiting `json:"waiting"`
	}{e, cmp.Or(record.Thread, record.Root()), record.Indexed, append([]schemas.Waiting{}, waits...)}
	if message.Indexed == nil {
		message.Indexed = schemas.Fields{}
	}
	message.Waiting = slices.DeleteFunc(message.Waiting, func(w schemas.Waiting) bool { return w.From == schemas.FromAgent })
	for i := range message.Waiting {
		w := &message.Waiting[i]
		w.Label = codec.Cut(w.Label, labelBytes)
		if len(w.Arguments) > argumentsBytes {
			w.Arguments = nil
		}
		if len(w.Schema) > argumentsBytes {
			w.Schema = nil
		}
	}
	return []byte(schemas.JSON(&message))
}
