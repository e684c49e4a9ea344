package client

import (
	"context"
	"io"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/shown"
	"github.com/stagebell/stagebell/internal/upload"
	"github.com/stagebell/stagebell/schemas"
)

// OpenBlob reads a blob of the run's tree, one part at a time. [schemas.BlobOf] gives the blob
// that a context field holds.
func (c *Client) OpenBlob(ctx context.Context, run string, blob schemas.Blob) io.Reader {
	return upload.Open(*refs.OfBlob(blob).Ref, c.loader(ctx, run))
}

func (c *Client) loader(ctx context.Context, run string) refs.Loader {
	if err := apicall.CheckRun(run); err != nil {
		return func(string, int) ([]byte, error) { return nil, err }
	}
	return apicall.Loader(ctx, c.send, run)
}

// complete loads what did not fit in a reply.
func (c *Client) complete(ctx context.Context, run *schemas.Run) error {
	return shown.Complete(run, c.loader(ctx, run.ID))
}
