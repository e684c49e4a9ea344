package streams

import (
	"context"

	"github.com/stagebell/stagebell/schemas"
)

// App is an application's own streams, which may be on another server than the mesh's.
type App interface {
	// Read hands a feed's messages to take, in order and at least once, until that or the server fails or ctx ends.
	// Those that take has returned nil for are not given again for long.
	Read(ctx context.Context, feed Feed, take func([]Message) error) error
	// Forget removes what the server keeps for a feed, if anything.
	Forget(ctx context.Context, feed Feed) error
}

// Feed is one reader's way through an application's stream.
type Feed struct {
	// Name is that of its durable consumer.
	Name   string
	Stream string
	Filter string // empty for all subjects
	// Since is where a feed begins that the server does not know, by this host's clock.
	Since schemas.Time
}
