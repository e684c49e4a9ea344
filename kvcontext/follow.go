package kvcontext

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// through is [Store.Follow] until a sequence is reached or the stream has no more.
func (s *Store) through(ctx context.Context, stream string, config jetstream.ConsumerConfig, from, to uint64,
	take func(jetstream.Msg, *jetstream.MsgMetadata) bool,
) error {
	next := max(from, 1)
	return s.Follow(ctx, stream, config, from, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
		if msg == nil { // the rest may have been purged
			rest, err := s.Read(ctx, stream, Query{Seq: next, NextFor: ">"})
			return err != nil || rest.Seq != 0
		}
		next = meta.Sequence.Stream + 1
		return take(msg, meta) && next <= to
	})
}

// A consumer that is silent for two heartbeats is taken for dead, and made again.
const heartbeat = time.Second

// Follow hands a stream's messages to take, in order and once each, until take returns false or ctx ends.
// It outlasts the loss of its consumer, and calls take with nil when it has been idle for a second.
// From, if not 0, overrides the policy in config.
//
// The client's ordered consumer would do, but it backs off for up to ten seconds after a server fails.
func (s *Store) Follow(ctx context.Context, stream string, config jetstream.ConsumerConfig, from uint64,
	take func(jetstream.Msg, *jetstream.MsgMetadata) bool,
) error {
	config.AckPolicy, config.MemoryStorage, config.Replicas, config.InactiveThreshold = jetstream.AckNonePolicy, true, 1, time.Minute
	for {
		if from != 0 {
			config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, from
		}
		err := s.consume(ctx, stream, config, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
			if msg != nil {
				from = meta.Sequence.Stream + 1
			}
			return take(msg, meta)
		})
		if err == nil {
			return nil
		}
		if err := Pause(ctx); err != nil {
			return err
		}
	}
}

var errGap = errors.New("a message was lost on the way")

func (s *Store) consume(ctx context.Context, stream string, config jetstream.ConsumerConfig,
	take func(jetstream.Msg, *jetstream.MsgMetadata) bool,
) error {
	patience := heartbeat
	if config.DeliverPolicy == jetstream.DeliverLastPerSubjectPolicy {
		patience = 30 * time.Second // the server first goes through every key
	}
	creating, cancel := context.WithTimeout(ctx, patience)
	consumer, err := s.js.CreateConsumer(creating, stream, config)
	cancel()
	if err != nil {
		return err
	}
	// No reply is awaited: the server drops an idle consumer by itself.
	defer s.nc.Publish("$JS.API.CONSUMER.DELETE."+stream+"."+consumer.CachedInfo().Name, nil) //nolint:errcheck // as above
	ended, progress := make(chan error, 1), make(chan struct{}, 1)
	var delivered uint64
	var over bool
	var turn sync.Mutex
	step := func(msg jetstream.Msg, err error) {
		turn.Lock()
		defer turn.Unlock()
		var meta *jetstream.MsgMetadata
		if msg != nil {
			if meta, err = msg.Metadata(); err == nil && meta.Sequence.Consumer != delivered+1 {
				err = errGap
			}
			delivered++
		}
		if !over && (err != nil || !take(msg, meta)) {
			over = true
			ended <- err
		}
	}
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		step(msg, nil)
		select {
		case progress <- struct{}{}:
		default:
		}
	}, jetstream.PullMaxBytes(max(maxBatchBytes, 2*int(s.nc.MaxPayload()))), jetstream.PullHeartbeat(heartbeat),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) { go step(nil, err) }))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	idle := time.NewTicker(heartbeat)
	defer idle.Stop()
	for {
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			step(nil, ctx.Err())
		case <-idle.C:
			select {
			case <-progress:
			default:
				step(nil, nil)
			}
		}
	}
}
