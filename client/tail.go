package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"iter"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/schemas"
)

// ErrMissedEvents is yielded by [Client.Tail] when its reader was too slow. The events go on after it.
var ErrMissedEvents = errors.New("some events were missed, because they came faster than they were read")

// Tail returns the live events of one machine's runs or, for "", of all. It listens from before it
// returns until ctx ends. Events that are published during an outage are missed; [Client.Follow]
// misses none.
func (c *Client) Tail(ctx context.Context, machine string) (iter.Seq2[schemas.Event, error], error) {
	if machine != "" {
		if err := checkMachine(machine); err != nil {
			return nil, err
		}
	}
	before := c.nc.LastError()
	sub, err := c.nc.SubscribeSync(c.ns.Event(cmp.Or(machine, "*"), "*", "*"))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() })
	if err := cmp.Or(c.nc.FlushTimeout(c.patience), apicall.Denied(c.nc, sub.Subject, before)); err != nil {
		return nil, err
	}
	return func(yield func(schemas.Event, error) bool) {
		for {
			e, err := nextEvent(ctx, sub, func(*nats.Msg) bool { return true })
			if !yield(e, err) || err != nil && !errors.Is(err, ErrMissedEvents) {
				return
			}
		}
	}, nil
}

// nextEvent skips what is no event: anybody may publish on the subject.
func nextEvent(ctx context.Context, sub *nats.Subscription, wanted func(*nats.Msg) bool) (schemas.Event, error) {
	for {
		msg, err := sub.NextMsgWithContext(ctx)
		if errors.Is(err, nats.ErrSlowConsumer) {
			return schemas.Event{}, ErrMissedEvents
		}
		if err != nil {
			return schemas.Event{}, cmp.Or(ctx.Err(), err)
		}
		var e schemas.Event
		if wanted(msg) && json.Unmarshal(msg.Data, &e) == nil {
			return e, nil
		}
	}
}
