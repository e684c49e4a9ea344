package kvcontext

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/schemas"
)

// Seen is a revision as a watch sees it. It may not be synced yet: act on it only after its commit is
// acknowledged, or after reading it.
type Seen struct {
	Run    string // empty if the key is no run id
	Seq    uint64
	Head   Head
	Headed bool // else it was written by some other program
}

// Watch calls see for every revision from a sequence on, in order, until ctx ends.
func (s *Store) Watch(ctx context.Context, from uint64, see func(Seen)) error {
	config := jetstream.ConsumerConfig{HeadersOnly: true}
	return s.Follow(ctx, s.ns.RunStream(), config, from, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
		if msg != nil {
			see(s.seen(msg, meta))
		}
		return true
	})
}

// Scan calls see for at least the newest revision of every run that was written up to a sequence.
func (s *Store) Scan(ctx context.Context, through uint64, see func(Seen)) error {
	config := jetstream.ConsumerConfig{HeadersOnly: true, DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, FilterSubject: s.ns.Record(">")}
	return s.through(ctx, s.ns.RunStream(), config, through, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
		see(s.seen(msg, meta))
		return true
	})
}

// through is [Store.Follow] from the beginning, until a sequence is reached or the stream has no more.
func (s *Store) through(ctx context.Context, stream string, config jetstream.ConsumerConfig, seq uint64,
	take func(jetstream.Msg, *jetstream.MsgMetadata) bool,
) error {
	var last uint64
	return s.Follow(ctx, stream, config, 0, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
		if msg == nil { // the rest may have been purged
			next, err := s.Read(ctx, stream, Query{Seq: last + 1, NextFor: ">"})
			return err != nil || next.Seq != 0
		}
		last = meta.Sequence.Stream
		return take(msg, meta) && last < seq
	})
}

func (s *Store) seen(msg jetstream.Msg, meta *jetstream.MsgMetadata) Seen {
	seen := Seen{Seq: meta.Sequence.Stream}
	if run := strings.SplitN(msg.Subject(), ".", 3)[2]; schemas.CheckName("run id", run) == nil {
		seen.Run = run
		seen.Head, seen.Headed = parseHead(msg.Headers().Get(headHeader))
	}
	return seen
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
