// Package shown makes a run whole for those who look at it, from what the service gives.
package shown

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/schemas"
)

// Complete loads what did not fit in a reply.
func Complete(run *schemas.Run, load refs.Loader) error {
	if run.Path == nil {
		run.Path = []string{}
	}
	if run.Context == nil {
		run.Context = schemas.Fields{}
	}
	if run.Waiting == nil {
		run.Waiting = []schemas.Waiting{}
	}
	for key, value := range run.Stored {
		if err := place(run, key, value, load); err != nil {
			return fmt.Errorf("cannot load the %s of run %s: %w", key, run.ID, err)
		}
	}
	run.Stored = nil
	if run.Output != nil || run.OutputBlob == nil || run.OutputBlob.Size > schemas.MaxValueBytes {
		return nil
	}
	text, err := refs.Text(refs.OfBlob(*run.OutputBlob), load)
	if errors.Is(err, codec.ErrNotText) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("cannot load the output of run %s: %w", run.ID, err)
	}
	run.Output = &text
	return nil
}

func place(run *schemas.Run, key string, value schemas.Value, load refs.Loader) error {
	v, err := refs.Load(value, load)
	if err != nil {
		return err
	}
	if field, ok := strings.CutPrefix(key, "context."); ok {
		run.Context[field] = v
	}
	switch key {
	case "output":
		run.Output = new(codec.Text(v))
	case "path":
		states, _ := v.([]any)
		run.Path = make([]string, len(states))
		for i, state := range states {
			run.Path[i] = codec.Text(state)
		}
	}
	return nil
}

// Find returns a value of a run by its key in [schemas.Run.Stored], whether it is there or in place.
func Find(run *schemas.Run, key string) (schemas.Value, bool) {
	if stored, ok := run.Stored[key]; ok {
		return stored, true
	}
	field, isField := strings.CutPrefix(key, "context.")
	plain, present := run.Context[field]
	switch blob, isBlob := schemas.BlobOf(plain); {
	case key == "output" && run.OutputBlob != nil:
		return refs.OfBlob(*run.OutputBlob), true
	case key == "output" && run.Output != nil:
		return schemas.Value{Inline: *run.Output}, true
	case isField && isBlob && slices.Contains(run.Blobs, field):
		return refs.OfBlob(blob), true
	}
	return schemas.Value{Inline: plain}, isField && present
}
