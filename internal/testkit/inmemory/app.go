package inmemory

import (
	"context"

	"github.com/stagebell/stagebell/internal/streams"
)

// app is a [streams.App] whose consumers remember nothing, so each reader is given all of its feed again.
type app struct{ conn *Conn }

func (a app) Read(ctx context.Context, feed streams.Feed, take func([]streams.Message) error) error {
	stream := a.conn.Stream(StreamConfig{Name: feed.Stream})
	if _, err := stream.State(ctx); err != nil {
		return err
	}
	var failure error
	err := stream.Follow(ctx, streams.Cursor{From: 1}, func(m *streams.Message) bool {
		if m != nil && m.Time >= feed.Since && (feed.Filter == "" || matches(feed.Filter, m.Subject)) {
			failure = take([]streams.Message{*m})
		}
		return failure == nil
	})
	if failure != nil {
		return failure
	}
	return err
}

func (app) Forget(context.Context, streams.Feed) error { return nil }
