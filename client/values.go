package client

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

func (c *Client) sender(ctx context.Context, run string) *upload.Sender {
	return &upload.Sender{Run: run, Put: func(part protocol.PartRequest, data []byte) error {
		name, err := json.Marshal(part)
		if err != nil {
			return err
		}
		_, err = c.send(ctx, request{
			endpoint: topology.APIPut,
			header:   nats.Header{protocol.PartHeader: {string(name)}},
			body:     func(time.Duration) ([]byte, error) { return data, nil },
		})
		return err
	}}
}

// OpenBlob reads a blob of the run's tree, one part at a time. [schemas.BlobOf] gives the blob
// that a context field holds.
func (c *Client) OpenBlob(ctx context.Context, run string, blob schemas.Blob) io.Reader {
	return upload.Open(*refs.OfBlob(blob).Ref, c.loader(ctx, run))
}

func (c *Client) loader(ctx context.Context, run string) refs.Loader {
	return func(id string, part int) ([]byte, error) {
		if err := checkRun(run); err != nil {
			return nil, err
		}
		return c.send(ctx, jsonRequest(topology.APIGet, protocol.PartRequest{Run: run, ID: id, Part: part}))
	}
}

// complete loads what did not fit in a reply.
func (c *Client) complete(ctx context.Context, run *schemas.Run) error {
	return shown.Complete(run, c.loader(ctx, run.ID))
}
