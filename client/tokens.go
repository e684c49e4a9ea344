package client

import (
	"context"
	"encoding/json"
	"iter"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/schemas"
)

// unreadTokens is how many messages may wait for a slow reader. More are dropped.
const unreadTokens = 16 << 10

// Update is either an event or a token.
type Update struct {
	Event *schemas.Event
	Token *schemas.Token
}

// FollowTokens is [Client.Follow] with the tokens of the run and its descendants among the events. It
// listens from before it returns until ctx ends; earlier tokens are gone. A call's tokens come before
// the event of its result, but may come before that of its start too.
func (c *Client) FollowTokens(ctx context.Context, run string) (iter.Seq2[Update, error], error) {
	tree := map[string]bool{run: true} // a token names its root, but not the runs between
	return c.withTokens(ctx, c.Follow(ctx, run), func(u Update) bool {
		if u.Token != nil {
			return tree[u.Token.Run] || u.Token.Root == run
		}
		if u.Event.ChildRun != "" && u.Event.Root != run {
			tree[u.Event.ChildRun] = true
		}
		return true
	})
}

// TailTokens is [Client.Tail] with the tokens of those runs among the events.
func (c *Client) TailTokens(ctx context.Context, machine string) (iter.Seq2[Update, error], error) {
	events, err := c.Tail(ctx, machine)
	if err != nil {
		return nil, err
	}
	return c.withTokens(ctx, events, func(u Update) bool { return u.Token == nil || machine == "" || u.Token.Machine == machine })
}

func (c *Client) withTokens(ctx context.Context, events iter.Seq2[schemas.Event, error], wanted func(Update) bool) (iter.Seq2[Update, error], error) {
	tokens := make(chan *nats.Msg, unreadTokens)
	sub, err := c.nc.ChanSubscribe(c.ns.Tokens("*"), tokens)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = sub.Unsubscribe() })
	if err := c.nc.FlushTimeout(c.patience); err != nil {
		return nil, err
	}
	return func(yield func(Update, error) bool) {
		defer sub.Unsubscribe() //nolint:errcheck // it fails only once it, or the connection, has closed
		offer := func(msg *nats.Msg) bool {
			u := Update{Token: new(schemas.Token)} // anybody may publish on the subject
			if json.Unmarshal(msg.Data, u.Token) != nil || u.Token.V < 1 || u.Token.V > schemas.Version {
				return true
			}
			return !wanted(u) || yield(u, nil)
		}
		stop := make(chan struct{})
		defer close(stop)
		for arrivals := relay(events, stop); ; {
			select {
			case msg := <-tokens:
				if !offer(msg) {
					return
				}
			case next, open := <-arrivals:
				for range len(tokens) { // whatever came before the event is here by now
					if !offer(<-tokens) {
						return
					}
				}
				if u := (Update{Event: &next.event}); !open || wanted(u) && !yield(u, next.err) {
					return
				}
			}
		}
	}, nil
}

type arrival struct {
	event schemas.Event
	err   error
}

// relay lets a select wait for events.
func relay(events iter.Seq2[schemas.Event, error], stop <-chan struct{}) <-chan arrival {
	arrivals := make(chan arrival)
	go func() {
		defer close(arrivals)
		for e, err := range events {
			select {
			case arrivals <- arrival{e, err}:
			case <-stop:
				return
			}
		}
	}()
	return arrivals
}
