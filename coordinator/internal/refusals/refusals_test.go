package refusals

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

type incompatible struct{ streams.Stream }

func (incompatible) Append(context.Context, []streams.Write) []streams.Ack {
	return []streams.Ack{{Err: streams.ErrIncompatible}}
}

func TestARefusalThatCanNeverBeStoredIsLoggedAndTold(t *testing.T) {
	var log strings.Builder
	var told string
	rs := Refusals{Tasks: task.NewGroup(t.Context(), zerolog.New(&log)), Stream: incompatible{}, Tell: func(e *schemas.Event) { told = e.Reason }}
	err := rs.Keep(t.Context(), schemas.Refusal{}, errors.New("no such field"), "", false)
	if err != nil || told != "no such field" || !strings.Contains(log.String(), "no such field") {
		t.Errorf("got %v, told %q, and logged %q", err, told, log.String())
	}
}
