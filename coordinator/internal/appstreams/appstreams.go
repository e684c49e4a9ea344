// Package appstreams reads an application's own streams on a real server, through durable consumers.
package appstreams

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// Server is a [streams.App].
type Server struct {
	Conn *nats.Conn
	// Domain is JetStream's, behind a leaf node.
	Domain string
}

const (
	requestTimeout = 2 * time.Second
	heartbeat      = time.Second
	// batchLength is the most that a pull asks for, and that is handed over at once.
	batchLength = 500
)

func (s Server) jetStream() (jetstream.JetStream, error) {
	return jetstream.NewWithAPIPrefix(s.Conn, topology.JetStream(s.Domain), jetstream.WithDefaultTimeout(requestTimeout))
}

// Forget implements [streams.App].
func (s Server) Forget(ctx context.Context, feed streams.Feed) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	js, err := s.jetStream()
	if err == nil {
		err = js.DeleteConsumer(ctx, feed.Stream, feed.Name)
	}
	if errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	return err
}

// open returns a feed's consumer, which will begin with the first message that has not been acknowledged.
func (s Server) open(ctx context.Context, feed streams.Feed) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	js, err := s.jetStream()
	if err != nil {
		return nil, err
	}
	asked := time.Now()
	stream, err := js.Stream(ctx, feed.Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, errors.New("there is no such stream: make it, or name its server with --app-context")
	} else if err != nil {
		return nil, err
	}
	// The server read its clock between the request and the reply. It differs from ours by at least what that proves.
	now := stream.CachedInfo().TimeStamp
	skew := min(max(0, -time.Since(now)), now.Sub(asked))
	consumer, err := stream.Consumer(ctx, feed.Name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		config := jetstream.ConsumerConfig{Durable: feed.Name, Description: "a Stagebell trigger", FilterSubject: feed.Filter, AckPolicy: jetstream.AckExplicitPolicy}
		if stream.CachedInfo().Config.Retention != jetstream.WorkQueuePolicy { // which can only be read whole
			config.DeliverPolicy, config.OptStartTime = jetstream.DeliverByStartTimePolicy, new(feed.Since.Std().Add(skew))
		}
		return stream.CreateConsumer(ctx, config)
	} else if err != nil {
		return nil, err
	}
	info := consumer.CachedInfo()
	if info.NumAckPending > 0 {
		_, _ = stream.ResetConsumer(ctx, feed.Name) // else they come once their wait is over, after later ones
	}
	if config := info.Config; config.FilterSubject != feed.Filter {
		config.FilterSubject = feed.Filter
		return stream.UpdateConsumer(ctx, config)
	}
	return consumer, nil
}

var errGap = errors.New("a message was lost on the way")

// Read implements [streams.App].
func (s Server) Read(ctx context.Context, feed streams.Feed, take func([]streams.Message) error) error {
	consumer, err := s.open(ctx, feed)
	if err != nil {
		return err
	}
	config := consumer.CachedInfo().Config
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	length, bytes := batchLength, max(streams.MaxWriteBytes, 2*int(s.Conn.MaxPayload()))
	if config.MaxRequestBatch > 0 {
		length = min(length, config.MaxRequestBatch)
	}
	msgs := make(chan jetstream.Msg, batchLength)
	room := semaphore.NewWeighted(int64(bytes))
	consuming, err := consumer.Consume(func(msg jetstream.Msg) {
		if room.Acquire(ctx, int64(min(len(msg.Data()), bytes))) == nil {
			select {
			case msgs <- msg:
			case <-ctx.Done():
			}
		}
	}, jetstream.PullMaxMessagesWithBytesLimit(length, bytes), jetstream.PullHeartbeat(heartbeat),
		jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) { fail(err) }))
	if err != nil {
		return err
	}
	defer consuming.Stop()
	for delivered := uint64(0); ; {
		var batch []jetstream.Msg
		select {
		case msg := <-msgs:
			for batch = append(batch, msg); len(msgs) > 0 && len(batch) < batchLength; {
				batch = append(batch, <-msgs)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		var messages []streams.Message
		for _, msg := range batch {
			meta, err := msg.Metadata()
			if err != nil {
				return err
			}
			if delivered != 0 && meta.Sequence.Consumer != delivered+1 {
				return errGap
			}
			delivered = meta.Sequence.Consumer
			if config.OptStartTime == nil || !meta.Timestamp.Before(*config.OptStartTime) { // a reset may go further back
				messages = append(messages, streams.Message{
					Subject: msg.Subject(), Header: msg.Headers(), Data: msg.Data(), Seq: meta.Sequence.Stream, Time: schemas.TimeOf(meta.Timestamp),
				})
			}
		}
		if messages != nil {
			if err := take(messages); err != nil {
				return cmp.Or(context.Cause(ctx), err)
			}
		}
		for _, msg := range batch {
			_ = msg.Ack() // else it comes again
			room.Release(int64(min(len(msg.Data()), bytes)))
		}
	}
}
