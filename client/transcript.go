package client

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Transcript yields what the models of a run and its descendants were sent and have said, call by call. Each entry
// is the JSON that `stagebell transcript --json` prints.
func (c *Client) Transcript(ctx context.Context, run string) iter.Seq2[json.RawMessage, error] {
	if err := apicall.CheckRun(run); err != nil {
		return failed[json.RawMessage](err)
	}
	items := pages[protocol.TranscriptItem](ctx, c, schemas.PageRequest{}, func(page schemas.PageRequest) apicall.Request {
		return apicall.JSON(topology.APITranscript, protocol.HistoryRequest{Run: run, PageRequest: page})
	})
	return func(yield func(json.RawMessage, error) bool) {
		var joiner protocol.Joiner
		for item, err := range items {
			if entry := joiner.Add(item); (entry != nil || err != nil) && !yield(entry, err) {
				return
			}
		}
	}
}
