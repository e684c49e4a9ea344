package kvcontext

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/stagebell/stagebell/internal/streams"
)

const (
	batchIDHeader     = "Nats-Batch-Id"
	batchSeqHeader    = "Nats-Batch-Sequence"
	batchCommitHeader = "Nats-Batch-Commit"
)

func (s *stream) Append(ctx context.Context, writes []streams.Write) []streams.Ack {
	if err := s.fault(); err != nil {
		return slices.Repeat([]streams.Ack{{Err: err}}, len(writes))
	}
	acks := make([]streams.Ack, len(writes))
	inbox, err := s.takeInbox()
	if err != nil {
		return slices.Repeat([]streams.Ack{{Err: err}}, len(writes))
	}
	defer s.returnInbox(inbox)
	for from := 0; from < len(writes); {
		if from > 0 && (errors.Is(acks[from-1].Err, nats.ErrTimeout) || errors.Is(acks[from-1].Err, streams.ErrSkipped)) {
			acks[from] = acks[from-1]
			from++
			continue
		}
		to := min(from+cmp.Or(int(s.maxBatch.Load()), streams.MaxWrites), len(writes))
		if failed(acks[:from]) && slices.ContainsFunc(writes[from:to], isFenced) {
			skip(acks[from:])
			break
		}
		s.round(ctx, inbox, writes[from:to], acks[from:to])
		from = to
	}
	s.noteStored(acks)
	return acks
}

func (s *stream) Shares(writes int) bool {
	return writes > 1 && s.replicas.Load() > 1 || s.config.AllowAtomicPublish && s.costs.worthBatch(writes)
}

func isFenced(w streams.Write) bool { return w.Fenced }

func failed(acks []streams.Ack) bool {
	return slices.ContainsFunc(acks, func(a streams.Ack) bool { return a.Err != nil })
}

func skip(acks []streams.Ack) {
	for i := range acks {
		acks[i] = streams.Ack{Err: streams.ErrSkipped}
	}
}

func (s *stream) round(ctx context.Context, inbox *ackInbox, writes []streams.Write, acks []streams.Ack) {
	// Only a batch's first write may name a sequence, which then stands for those of the others. Replicas share
	// a sync among single writes, but not across a fence.
	waits := slices.ContainsFunc(writes[1:], isFenced)
	worth := s.costs.worthBatch(len(writes))
	if s.replicas.Load() > 1 {
		worth = waits || len(writes) >= alwaysBatch
	}
	began, timed := time.Now(), streams.BytesOf(writes) <= timedBytes
	if worth && (!waits || consecutive(writes)) && s.config.AllowAtomicPublish && !s.wary.Load() {
		if s.batch(ctx, inbox, writes, acks) {
			if timed && len(writes) <= alwaysBatch && !failed(acks) {
				s.costs.noteBatch(time.Since(began))
			}
			return
		}
		began = time.Now()
	}
	for from, to := 0, 0; from < len(writes); from = to {
		to = len(writes)
		if slices.ContainsFunc(writes[from+1:], isFenced) {
			to = from + 1 + slices.IndexFunc(writes[from+1:], isFenced)
		}
		s.singly(ctx, inbox, writes[from:to], acks[from:to])
		if failed(acks[from:to]) {
			skip(acks[to:])
			break
		}
	}
	if acks[len(acks)-1].Err == nil {
		s.wary.Store(false)
	}
	if timed && !failed(acks) {
		s.costs.single.note(time.Since(began) / time.Duration(len(writes)))
	}
}

// consecutive reports whether the fences of some writes all hold if that of the first does.
func consecutive(writes []streams.Write) bool {
	for i := range writes {
		if writes[i].Fenced && writes[i].After != writes[0].After+uint64(i) {
			return false
		}
	}
	return writes[0].Fenced
}

// message fills a header that the round's messages use in turn. Batched means that more will be added to it.
func (s *stream) message(w *streams.Write, header nats.Header, first, batched bool) *nats.Msg {
	clear(header)
	msg := &nats.Msg{Subject: w.Subject, Data: w.Data, Header: header}
	if s.options.Domain != "" && strings.HasPrefix(w.Subject, "$KV.") { // a leaf link bars these, as it does the API
		msg.Subject = s.api + w.Subject
	}
	maps.Copy(msg.Header, w.Header)
	if w.Compare {
		msg.Header[jetstream.ExpectedLastSubjSeqHeader] = []string{strconv.FormatUint(w.Last, 10)}
	}
	if w.Fenced && first {
		msg.Header[jetstream.ExpectedLastSeqHeader] = []string{strconv.FormatUint(w.After, 10)}
	}
	if w.ID != "" {
		msg.Header[jetstream.MsgIDHeader] = []string{w.ID}
	}
	if s.options.Disk != nil && len(header) == 0 && !batched {
		msg.Header[fillerHeader] = []string{"1"}
	}
	return msg
}

// fillerHeader is for a message that would have none. Only with headers does its checksum show where its subject ends.
const fillerHeader = "V"

// batch reports false if the server refused the batch as a whole: for a conflict, which it does not trace to
// a key, or for a limit on batches.
func (s *stream) batch(ctx context.Context, inbox *ackInbox, writes []streams.Write, acks []streams.Ack) (settled bool) {
	const idLength = 5 // each message keeps it for good, and it need only differ from those of the batches that are open
	id, prefix := []string{rand.Text()[:idLength]}, inbox.nextRound()
	var last uint64
	var err error
	for i := 0; i < len(writes) && err == nil; i++ {
		msg := s.message(&writes[i], inbox.header, i == 0, true)
		msg.Header[batchIDHeader], msg.Header[batchSeqHeader] = id, []string{strconv.Itoa(i + 1)}
		if i == len(writes)-1 {
			msg.Header[batchCommitHeader], msg.Reply = []string{"1"}, prefix+"0"
		}
		err = s.nc.PublishMsg(msg)
	}
	if err == nil {
		_, last, err = inbox.next(ctx, prefix)
	}
	switch {
	case hasCode(err, codeBatchSize):
		s.maxBatch.Store(int32(len(writes) / 2))
		return false
	case hasCode(err, codeBatchesOpen, codeBatchDropped):
		return false
	case errors.Is(err, nats.ErrTimeout): // as when a quota runs out in the middle of it
		s.wary.Store(true)
	}
	err = s.explainWrite(err)
	for i := range acks {
		acks[i] = streams.Ack{Seq: last - uint64(len(acks)-1-i), Err: err}
	}
	return !errors.Is(err, streams.ErrConflict)
}

func (s *stream) singly(ctx context.Context, inbox *ackInbox, writes []streams.Write, acks []streams.Ack) {
	prefix, open := inbox.nextRound(), len(writes)
	clear(acks)
	finish := func(i int, seq uint64, err error) {
		if acks[i].Seq == 0 && acks[i].Err == nil {
			acks[i], open = streams.Ack{Seq: seq, Err: s.explainWrite(err)}, open-1
		}
	}
	for i := range writes {
		msg := s.message(&writes[i], inbox.header, i == 0, false)
		msg.Reply = prefix + strconv.Itoa(i)
		if err := s.nc.PublishMsg(msg); err != nil {
			finish(i, 0, err)
		}
	}
	for open > 0 {
		i, seq, err := inbox.next(ctx, prefix)
		if i >= 0 && i < len(writes) {
			finish(i, seq, err)
			continue
		}
		for i := range writes {
			finish(i, 0, cmp.Or(err, nats.ErrTimeout))
		}
	}
}

// ackInbox gets the acks of one Append at a time.
type ackInbox struct {
	sub     *nats.Subscription
	acks    chan *nats.Msg
	subject string
	rounds  uint64
	timeout *time.Timer
	header  nats.Header
}

func (s *stream) takeInbox() (inbox *ackInbox, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := len(s.spare); n > 0 {
		inbox, s.spare = s.spare[n-1], s.spare[:n-1]
		return inbox, nil
	}
	inbox = &ackInbox{acks: make(chan *nats.Msg, 2*streams.MaxWrites), subject: s.nc.NewInbox() + ".", timeout: time.NewTimer(0), header: nats.Header{}}
	inbox.sub, err = s.nc.ChanSubscribe(inbox.subject+">", inbox.acks)
	return inbox, err
}

func (s *stream) returnInbox(inbox *ackInbox) {
	const kept = 8
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.spare) < kept {
		s.spare = append(s.spare, inbox)
	} else {
		_ = inbox.sub.Unsubscribe() // it fails only if the connection is closed
	}
}

// nextRound returns the prefix of a new round's reply subjects, by which late acks are told apart.
func (a *ackInbox) nextRound() string {
	a.rounds++
	return a.subject + strconv.FormatUint(a.rounds, 36) + "."
}

// next returns the round's next ack and its place in the round, or -1 if none comes.
func (a *ackInbox) next(ctx context.Context, prefix string) (i int, seq uint64, err error) {
	a.timeout.Reset(requestTimeout)
	defer a.timeout.Stop()
	for {
		select {
		case msg := <-a.acks:
			if place, current := strings.CutPrefix(msg.Subject, prefix); current {
				i, _ = strconv.Atoi(place)
				seq, err = readAck(msg.Data)
				return i, seq, err
			}
		case <-a.timeout.C:
			return -1, 0, nats.ErrTimeout
		case <-ctx.Done():
			return -1, 0, ctx.Err()
		}
	}
}

func readAck(data []byte) (uint64, error) {
	var ack struct {
		Seq   uint64
		Error *jetstream.APIError
	}
	if len(data) == 0 {
		return 0, jetstream.ErrNoStreamResponse
	}
	switch err := json.Unmarshal(data, &ack); {
	case err != nil:
		return 0, err
	case ack.Error != nil:
		return 0, ack.Error
	case ack.Seq == 0:
		return 0, jetstream.ErrInvalidJSAck
	}
	return ack.Seq, nil
}
