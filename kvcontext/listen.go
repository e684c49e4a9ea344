package kvcontext

import (
	"context"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
)

// The server can tell of a revision in two ways, and each has a price. To republish one, it looks up the one before
// it, and reads a whole block if that has gone cold, while all other writes wait. For a consumer it keeps the last ten
// seconds of writes in memory. So a bucket republishes while it is small, and a large one is followed by a consumer.
const (
	// A bucket is large from so many keys on, until it has half as many.
	largeBucket = 100_000
	// listenCheck is how often a listener looks at the bucket's size and settings.
	listenCheck = 2 * time.Second
	// listenBuffer is more messages than can be in flight.
	listenBuffer = 1 << 15
)

func (s *stream) Listen(leads bool) (func(context.Context, <-chan time.Time) *streams.Message, func(), error) {
	live := make(chan *nats.Msg, listenBuffer)
	sub, err := s.nc.ChanSubscribe(topology.Revision(s.ns, ">"), live)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	followed := make(chan *streams.Message, streams.MaxWrites)
	go s.followWhileLarge(ctx, leads, followed)
	next := func(ctx context.Context, wake <-chan time.Time) *streams.Message {
		var msg *nats.Msg
		select {
		case msg = <-live:
		default:
			select {
			case msg = <-live:
			case m := <-followed:
				return m
			case <-wake:
				return nil
			case <-ctx.Done():
				return nil
			}
		}
		return &streams.Message{Subject: lastHeader(msg, jetstream.SubjectHeader), Header: msg.Header, Seq: sequenceOf(msg)}
	}
	return next, func() {
		cancel()
		_ = sub.Unsubscribe() // it fails only once the connection has closed
	}, nil
}

// followWhileLarge has a consumer for as long as the bucket does not republish, or is about to stop. If it leads, it also
// changes that setting. Around a change, messages may come twice or not at all.
func (s *stream) followWhileLarge(ctx context.Context, leads bool, followed chan<- *streams.Message) {
	var unfollow context.CancelFunc
	for ; ctx.Err() == nil; _ = task.Sleep(ctx, listenCheck) {
		info, err := s.sharedInfo(ctx)
		if err != nil {
			continue
		}
		republishes, should := info.Config.RePublish != nil, s.shouldRepublish(info)
		if needed := !republishes || !should; needed && unfollow == nil {
			unfollow = s.followInto(ctx, info.State.LastSeq, followed)
		} else if !needed && unfollow != nil {
			unfollow()
			unfollow = nil
		}
		if config := info.Config; leads && republishes != should && config.MaxMsgSize != closed {
			if config.RePublish = nil; should {
				config.RePublish = s.config.RePublish
			}
			if err := s.update(ctx, config); err != nil && ctx.Err() == nil && s.options.Setback != nil {
				s.options.Setback(err, "changing whether the bucket republishes")
			}
		}
	}
}

// shouldRepublish is true at any size where a consumer would put commits at risk. Among replicas it may be put on a node
// that is behind or dies, and an account that limits consumers needs them for reading.
func (s *stream) shouldRepublish(info *jetstream.StreamInfo) bool {
	most := uint64(largeBucket)
	if info.Config.RePublish == nil {
		most /= 2
	}
	return info.State.NumSubjects < most || info.Config.Replicas > 1 || s.account.Limits.MaxConsumers > 0
}

// followInto begins with a message that is there already, from which its taker can tell whether it has missed any.
func (s *stream) followInto(ctx context.Context, from uint64, followed chan<- *streams.Message) context.CancelFunc {
	ctx, cancel := context.WithCancel(ctx)
	take := func(m *streams.Message) bool {
		if m != nil {
			select {
			case followed <- m:
			case <-ctx.Done():
			}
		}
		return ctx.Err() == nil
	}
	go s.Follow(ctx, streams.Cursor{From: max(from, 1), HeadersOnly: true}, take) //nolint:errcheck // a listener may miss any
	return cancel
}
