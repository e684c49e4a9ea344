// Package streams is what a mesh asks of JetStream, as interfaces: the KV bucket that keeps each run's context,
// the streams beside it, the inbox and the work queue. Package kvcontext has their form on a real server.
//
// A write is acknowledged only once the server has stored it. On a server with sync_interval: always,
// acknowledged therefore means on disk.
package streams

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Streams is all that one namespace keeps. Each is safe for concurrent use.
type Streams struct {
	// Runs, Memory and Meta are KV buckets. The last two keep only the newest message of a subject.
	Runs, Memory, Meta                        Stream
	Archive, Values, Catalog, Outbox, Refused Stream
	Inbox                                     Inbox
	Queue                                     Queue
	// These are made only once a machine has a trigger.
	Triggers, Early, Choices, Receipts Stream
	// App is where triggers find an application's streams.
	App App
	// Domain is that of their JetStream, if it has one. Workers behind a leaf node need it.
	Domain string
}

// Inbox is a stream that others write to.
type Inbox interface {
	// Ensure makes the stream if it is missing.
	Ensure(context.Context) error
	// State fails with [ErrNoStream] if the stream is gone.
	State(context.Context) (State, error)
	// Get returns a message with no Seq if there is none. Unless the query allows otherwise, the answer
	// comes from the stream's leader, and is neither stale nor unsynced.
	Get(context.Context, Query) (Message, error)
	// Follow hands messages to take, in order and once each, until take returns false or ctx ends. It goes on
	// through any failure, and calls take with nil when it has been idle for a second. A message that it
	// gives may not be synced yet.
	Follow(ctx context.Context, from Cursor, take func(*Message) bool) error
	// Purge removes the messages up to a sequence, or with 0 all, whose subjects match a filter, or with "" any.
	Purge(ctx context.Context, filter string, through uint64) error
}

// Stream is a log of messages.
type Stream interface {
	Inbox
	// Append stores each write whose comparison holds, in order, with as few syncs as it can. It takes up to
	// [MaxWrites]. After any error but [ErrConflict] and [ErrSkipped], a write may have been stored, or may yet be.
	Append(context.Context, []Write) []Ack
	// Shares reports whether so many writes in one Append would share a sync.
	Shares(writes int) bool
	// Delete removes one message, if it is there. A bucket does not allow it.
	Delete(ctx context.Context, seq uint64) error
	// Reset makes the stream anew, empty, to begin at a sequence.
	Reset(ctx context.Context, first uint64) error
	// Page returns some of a subject's messages, from a sequence on. A replica that is behind may give none.
	Page(ctx context.Context, subject string, from uint64) ([]Message, error)
	// Listen tells of the messages of Runs as they are stored, without their data, until stop is called. It may leave any
	// out, or tell of one again. Next waits for one, and returns nil if wake or ctx comes first. The listener that
	// leads may change the stream's settings, to be told in the way that costs least.
	Listen(leads bool) (next func(ctx context.Context, wake <-chan time.Time) *Message, stop func(), err error)
}

// Queue holds summons until a worker acknowledges them. It may lose any.
type Queue interface {
	Stream
	// Send queues a summon, and does not wait to hear that it has arrived.
	Send(subject string, data []byte) error
	// Withdraw removes a summon, and does not wait either.
	Withdraw(subject string)
	// Open makes or changes the consumer that an agent's workers share, and returns when it was made.
	// A concurrency of 0 is no limit.
	Open(ctx context.Context, agent string, lease time.Duration, concurrency int) (schemas.Time, error)
	// Pause has an agent's consumer hand out nothing, or ends that.
	Pause(ctx context.Context, agent string, pause bool) error
	// Drop removes an agent's consumer, and does not wait. Its summons stay.
	Drop(agent string)
	// Consumers returns each agent's, and names those that have no leader to answer for them.
	Consumers(context.Context) (all map[string]Consumer, silent []string, err error)
	// Count goes through every summon, and counts them by agent.
	Count(context.Context) (map[string]int, error)
}

// Consumer is how far an agent's workers have come.
type Consumer struct {
	Queued, Taken int
	// Delivered is the last summon that was handed out, and Acked the one up to which all are done.
	Delivered, Acked uint64
	Paused           bool
}

// State is how a stream stands.
type State struct {
	// Created tells a stream from an earlier one of its name, and Now is its server's clock.
	Created, Now schemas.Time
	First, Last  uint64
	FirstTime    schemas.Time
	Messages     uint64
	Subjects     uint64
	Bytes        uint64
	Limit        int64 // on those, or 0
	Consumers    int
	Replicas     int
}

// Message is one that a stream has stored.
type Message struct {
	Subject string
	Header  nats.Header
	Data    []byte
	Seq     uint64
	Time    schemas.Time
}

// Query picks one message: the last on a subject, the one at a sequence, or the first on a subject from a
// sequence or a time on. Subjects may have wildcards.
type Query struct {
	Seq     uint64
	Since   schemas.Time
	LastFor string
	NextFor string
	// Fixed, with LastFor or Seq alone, says that any replica which has such a message will do.
	Fixed bool
}

// Cursor says which messages to follow.
type Cursor struct {
	From    uint64
	Filters []string
	// Newest begins with the last message of each subject, in place of From.
	Newest      bool
	HeadersOnly bool
}

// Write is a message to store.
type Write struct {
	Subject string
	Header  nats.Header
	Data    []byte
	// Compare stores it only if the last message on its subject has the sequence Last, or with 0, if there is none.
	Compare bool
	Last    uint64
	// Fenced stores it only if the stream's last sequence is After, and each write before it in its Append has
	// been stored. If one has not, this and all that follow fail with [ErrSkipped].
	Fenced bool
	After  uint64
	// ID, if set, makes a repeat within two minutes count as stored.
	ID string
}

// Ack is the outcome of a [Write].
type Ack struct {
	Seq uint64
	Err error
}

// The most that one Append takes.
const (
	MaxWrites     = 1000
	MaxWriteBytes = 4 << 20 // the write that passes it is the last
)

// BytesOf is what some writes count for in that.
func BytesOf(writes []Write) (size int) {
	for i := range writes {
		size += len(writes[i].Data)
	}
	return size
}

var (
	// ErrConflict reports a write whose comparison has failed.
	ErrConflict = errors.New("the key has a newer revision")
	// ErrSkipped reports a write that was not tried, since one before it had failed.
	ErrSkipped = errors.New("an earlier write has failed")
	// ErrNoStream reports a stream that does not exist, or that nobody answers for.
	ErrNoStream = errors.New("the stream is not there")
	// ErrFull reports a write for which the disk, the account or the stream has no room.
	ErrFull = errors.New("the storage is full")
	// ErrShareFull is the ErrFull of a stream that has reached its own limit.
	ErrShareFull = fmt.Errorf("%w: the stream's share of --max-bytes is used up: start serve with more, or again to divide what is free", ErrFull)
	// ErrIncompatible reports a server or a store that this release cannot work with.
	ErrIncompatible = task.Final(errors.New("incompatible"))
)

// Through follows a stream until a sequence is reached, or the stream has no more.
func Through(ctx context.Context, stream Inbox, from Cursor, to uint64, take func(*Message) bool) error {
	next := max(from.From, 1)
	return stream.Follow(ctx, from, func(m *Message) bool {
		if m == nil { // the rest may have been purged
			rest, err := stream.Get(ctx, Query{Seq: next, NextFor: ">"})
			return err != nil || rest.Seq != 0
		}
		next = m.Seq + 1
		return take(m) && next <= to
	})
}
