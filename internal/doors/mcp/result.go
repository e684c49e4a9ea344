package mcp

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/jsonschema-go/jsonschema"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/stagebell/stagebell/internal/doors"
	"github.com/stagebell/stagebell/schemas"
)

// maxOutputBytes is about as much as any model can read.
const maxOutputBytes = 1 << 20

// result is what every tool returns.
type result struct {
	ID        string           `json:"id"`
	Status    schemas.Status   `json:"status" jsonschema:"queued, running or waiting; or, once it has ended, completed, failed or cancelled"`
	Output    *string          `json:"output,omitempty"`
	Error     *schemas.Error   `json:"error,omitempty"`
	Questions []doors.Question `json:"questions"`
	Repeat    bool             `json:"repeat,omitempty" jsonschema:"the id is that of an earlier run, and nothing was started"`
	Note      string           `json:"note,omitempty" jsonschema:"what to do next"`
}

var resultSchema, _ = jsonschema.For[result](nil) // it fails only for types that JSON lacks

func (s *server) result(ctx context.Context, c *call) (*sdk.CallToolResult, error) {
	run := c.run
	r := result{ID: run.ID, Status: run.Status, Error: run.Error, Questions: doors.Tell(run), Repeat: c.repeat}
	switch output := s.Output(ctx, run); {
	case output != nil:
		var data []byte
		var err error
		if output.Size <= maxOutputBytes {
			if data, err = output.Read(); err != nil {
				return nil, err
			}
		}
		if output.Size <= maxOutputBytes && utf8.Valid(data) {
			r.Output = new(string(data))
		} else {
			r.Note = fmt.Sprintf("The output has %d bytes, and only text of up to %d MiB is given here. `stagebell wait %s` prints it.", output.Size, maxOutputBytes>>20, run.ID)
		}
	case run.Status.Ended():
	case slices.ContainsFunc(doors.Questions(run), doors.ForCaller):
		r.Note = `Call answer for the questions that are from "submitter".`
	case len(r.Questions) > 0:
		r.Note = "The run waits for a person, for whom you cannot answer. Tell your user so, with the run's id. Call wait to learn what comes of it."
	default:
		r.Note = "The run has not ended. Call wait with its id."
	}
	r.Note = strings.TrimSpace(c.lost + " " + r.Note)
	return &sdk.CallToolResult{
		StructuredContent: r, Content: []sdk.Content{&sdk.TextContent{Text: schemas.JSON(r)}}, IsError: run.Status == schemas.StatusFailed,
	}, nil
}
