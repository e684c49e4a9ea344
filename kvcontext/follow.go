package kvcontext

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// A consumer that is silent for two heartbeats is taken for dead, and made again.
const heartbeat = time.Second

// Follow makes consumers of its own. The client's ordered one would do, but it backs off for up to ten
// seconds after a server fails.
func (s *stream) Follow(ctx context.Context, from streams.Cursor, take func(*streams.Message) bool) error {
	config := jetstream.ConsumerConfig{
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
		FilterSubjects: from.Filters, HeadersOnly: from.HeadersOnly,
	}
	if s.account.Limits.MaxConsumers > 0 {
		config.InactiveThreshold = 5 * heartbeat // a dead coordinator's are in the way
	}
	next := from.From
	if from.Newest {
		config.DeliverPolicy, next = jetstream.DeliverLastPerSubjectPolicy, 0
		config.FilterSubjects = s.config.Subjects
	}
	for failures := 0; ; {
		if next != 0 {
			config.DeliverPolicy, config.OptStartSeq = jetstream.DeliverByStartSequencePolicy, next
		}
		err := s.consume(ctx, config, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
			if msg == nil {
				return take(nil)
			}
			failures = 0
			next = meta.Sequence.Stream + 1
			return take(&streams.Message{
				Subject: msg.Subject(), Header: msg.Headers(), Data: msg.Data(), Seq: meta.Sequence.Stream, Time: schemas.TimeOf(meta.Timestamp),
			})
		})
		if err == nil {
			return nil
		}
		err = s.explain(err)
		failures++
		switch {
		case ctx.Err() != nil:
		case s.options.Setback == nil && refused(err):
			return err
		case s.options.Setback != nil && (failures > 1 || refused(err)):
			s.options.Setback(err, "reading a stream")
		}
		if err := task.Pause(ctx); err != nil {
			return err
		}
	}
}

var errGap = errors.New("a message was lost on the way")

func (s *stream) consume(ctx context.Context, config jetstream.ConsumerConfig,
	take func(jetstream.Msg, *jetstream.MsgMetadata) bool,
) error {
	patience := heartbeat
	if config.DeliverPolicy == jetstream.DeliverLastPerSubjectPolicy {
		patience = 30 * time.Second // the server first goes through every key
	}
	creating, cancel := context.WithTimeout(ctx, patience)
	consumer, err := s.js.CreateConsumer(creating, s.config.Name, config)
	cancel()
	if err != nil {
		return err
	}
	// No reply is awaited: the server drops an idle consumer by itself.
	defer s.nc.Publish(s.api+"CONSUMER.DELETE."+s.config.Name+"."+consumer.CachedInfo().Name, nil) //nolint:errcheck // as above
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
	bytes := max(streams.MaxWriteBytes, 2*int(s.nc.MaxPayload()))
	var pull jetstream.PullConsumeOpt = jetstream.PullMaxBytes(bytes) // which asks for a million messages
	if most := consumer.CachedInfo().Config.MaxRequestBatch; most > 0 {
		pull = jetstream.PullMaxMessagesWithBytesLimit(most, bytes)
	}
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		step(msg, nil)
		task.Signal(progress)
	}, pull, jetstream.PullHeartbeat(heartbeat),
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
