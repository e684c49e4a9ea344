package client

import (
	"context"
	"iter"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/apicall"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

const (
	// unreadTokens is how many messages may wait for a slow reader. More are dropped, and made up for by a reset.
	unreadTokens = 16 << 10
	// askPause lets the history close a call before its worker is asked for its text.
	askPause = 50 * time.Millisecond
)

// Update is either an event or a token. A token with [schemas.Token.Reset] replaces its call's text.
type Update struct {
	Event *schemas.Event
	Token *schemas.Token
}

// FollowTokens is [Client.Follow] with the tokens of the run and its descendants among the events. It
// listens from before it returns until ctx ends; a reset brings what was written earlier. A call's tokens
// come before the event of its result, but may come before that of its start too.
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
	began := schemas.TimeOf(time.Now())
	return func(yield func(Update, error) bool) {
		defer sub.Unsubscribe() //nolint:errcheck // it fails only once it, or the connection, has closed
		r := reader{c: c, began: began, wanted: wanted, yield: yield}
		r.read(ctx, events, tokens)
	}, nil
}

// reader puts tokens among events, and keeps each call's text right.
type reader struct {
	c      *Client
	began  schemas.Time
	wanted func(Update) bool
	yield  func(Update, error) bool
	texts  streamed.Texts
}

func (r *reader) read(ctx context.Context, events iter.Seq2[schemas.Event, error], tokens <-chan *nats.Msg) {
	stop := make(chan struct{})
	defer close(stop)
	var askAt <-chan time.Time
	for arrivals := relay(events, stop); ; {
		if askAt == nil && r.texts.Wants() {
			askAt = time.After(askPause)
		}
		select {
		case <-askAt:
			askAt = nil
			r.texts.Ask(r.ask)
		case msg := <-tokens:
			if !r.hear(msg) {
				return
			}
		case next, open := <-arrivals:
			for range len(tokens) { // whatever came before the event is here by now
				if !r.hear(<-tokens) {
					return
				}
			}
			if !open || !r.see(ctx, &next.event, next.err) {
				return
			}
		}
	}
}

// ask needs no reply: the answer is a reset, and without one it is asked again.
func (r *reader) ask(call schemas.Token) {
	_ = r.c.nc.PublishRequest(topology.API(r.c.ns, topology.APIText), r.c.nc.NewRespInbox(), []byte(schemas.JSON(protocol.TextRequest{Run: call.Run, Call: call.Call})))
}

func (r *reader) hear(msg *nats.Msg) bool {
	token, ok := streamed.Decode(msg.Data)
	if !ok || !r.wanted(Update{Token: token}) {
		return true
	}
	token = r.texts.Hear(*token)
	return token == nil || r.yield(Update{Token: token}, nil)
}

func (r *reader) see(ctx context.Context, e *schemas.Event, failure error) bool {
	if !r.wanted(Update{Event: e}) {
		return true
	}
	if e.Type == schemas.EventDelegate && e.ChildRun == "" && e.Time < r.began {
		r.texts.Joined(e, false)
	}
	reset, err := r.texts.See(e, func() (string, error) { return r.c.streamed(ctx, e) })
	if err != nil && ctx.Err() == nil && schemas.CodeOf(err) != schemas.CodeNotFound && !r.yield(Update{Event: new(schemas.Event)}, ErrMissedEvents) {
		return false
	}
	return (reset == nil || r.yield(Update{Token: reset}, nil)) && r.yield(Update{Event: e}, failure)
}

// streamed returns the text that was stored with the event of a result.
func (c *Client) streamed(ctx context.Context, e *schemas.Event) (string, error) {
	reply, err := apicall.Ask[protocol.TextReply](ctx, c.send, apicall.JSON(topology.APIText, protocol.TextRequest{Run: e.Run, Call: e.Call, Seq: e.Seq}))
	if err != nil || reply.Text == nil {
		return "", err
	}
	plain, err := c.Load(ctx, e.Run, *reply.Text)
	text, _ := plain.(string)
	return text, err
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
