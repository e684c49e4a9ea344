package httpapi

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// replyRoom bounds the stored values that are in replies at once. A reply with less than a part's worth always fits.
	replyRoom = 128 << 20
	// lightBytes is the size up to which a list or a map is decoded without waiting.
	lightBytes = 16 << 10
)

// awaitRoom waits until values of some size may be loaded. What is larger than all the room goes alone.
func (d *Door) awaitRoom(ctx context.Context, size int64) (release func(), _ error) {
	if size <= schemas.PartBytes {
		return func() {}, nil
	}
	return await(ctx, d.replies, min(size, replyRoom))
}

func await(ctx context.Context, room *semaphore.Weighted, size int64) (release func(), _ error) {
	ctx, stop := context.WithTimeout(ctx, 10*time.Second)
	defer stop()
	if room.Acquire(ctx, size) != nil {
		return nil, web.Errorf(http.StatusServiceUnavailable, "too many large values are being sent just now")
	}
	return func() { room.Release(size) }, nil
}

func isPacked(v schemas.Value) bool {
	return v.Log != nil || v.Ref != nil && v.Ref.Format == schemas.FormatPacked
}

// load is [refs.Load], but gives a large list or map as its JSON. One is decoded at a time, since it may then take
// hundreds of times its size.
func (d *Door) load(ctx context.Context, v schemas.Value, parts refs.Loader) (any, error) {
	if !isPacked(v) || refs.Size(v) <= lightBytes {
		return refs.Load(v, parts)
	}
	release, err := await(ctx, d.decoding, 1)
	if err != nil {
		return nil, err
	}
	defer release()
	plain, err := refs.Load(v, parts)
	if _, isText := plain.(string); isText || err != nil {
		return plain, err
	}
	data, err := codec.Marshal(plain)
	return json.RawMessage(data), err
}
