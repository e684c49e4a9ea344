package coordinator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// The inbox's messages that are posted and not yet applied may weigh inboxWindow together. A start weighs
// more than its size, so that a flood of them is taken a thousand at a time.
const (
	inboxWindow  = 32 << 20
	startWeight  = 32 << 10
	answerWeight = 1 << 10
)

// inbox takes input, starts and answers from their stream, in order. Each is safe to take twice, so the
// stream is trimmed in bulk and a new leader begins with whatever is left.
type inbox struct {
	posted mark
	window *semaphore.Weighted

	mu      sync.Mutex
	open    map[uint64]struct{} // posted, and not yet applied
	trimmed uint64
}

func (l *leader) startInbox(info *jetstream.StreamInfo) {
	in := &l.inbox
	in.window, in.open = semaphore.NewWeighted(inboxWindow), map[uint64]struct{}{}
	if in.trimmed = info.State.LastSeq; info.State.Msgs > 0 {
		in.trimmed = info.State.FirstSeq - 1
	}
	in.posted.advance(in.trimmed)
	created, from := schemas.TimeOf(info.Created), in.trimmed+1
	l.tasks.Go(func() {
		l.end(l.store.Follow(l.ctx, l.ns.InboxStream(), jetstream.ConsumerConfig{}, from, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
			if msg != nil {
				l.takeInbox(msg, schemas.Place{Stream: created, Seq: meta.Sequence.Stream}, schemas.TimeOf(meta.Timestamp))
			} else if info, err := l.inboxInfo(l.ctx); err == nil && info.State.Msgs == 0 {
				in.posted.advance(info.State.LastSeq) // someone else has trimmed it
			}
			return true
		}))
	})
}

func (l *leader) takeInbox(msg jetstream.Msg, place schemas.Place, stamp schemas.Time) {
	in := &l.inbox
	refusal := schemas.Refusal{Time: stamp, Subject: msg.Subject(), Body: msg.Data()}
	message, err := readInbox(msg, place, stamp, &refusal)
	_, isAnswer := message.(reducer.Answer)
	weight := int64(len(msg.Data()) + startWeight)
	if isAnswer {
		weight += answerWeight - startWeight
	}
	if weight = min(weight, inboxWindow); in.window.Acquire(l.ctx, weight) != nil {
		return
	}
	in.mu.Lock()
	in.open[place.Seq] = struct{}{}
	in.mu.Unlock()
	finish := func() {
		in.mu.Lock()
		delete(in.open, place.Seq)
		in.mu.Unlock()
		in.window.Release(weight)
	}
	refuse := func(cause error, inHistory bool) {
		l.tasks.Go(func() {
			if l.refuse(refusal, cause, generatedID(place), inHistory) == nil {
				finish()
			}
		})
	}
	if err != nil {
		refuse(err, false)
	} else {
		l.post(refusal.Run, letter{message: message, done: func(a *actor, cause error) {
			if cause == nil {
				finish()
				return
			}
			if a.record != nil && isAnswer {
				refusal.Machine = a.record.Machine
			}
			refuse(a.explain(cause), isAnswer && a.record != nil && !a.record.Status.Ended())
		}})
	}
	in.posted.advance(place.Seq)
}

// generatedID names a run by the place of its start, so that taking the start twice makes one run.
func generatedID(place schemas.Place) string {
	return strconv.FormatInt(int64(place.Stream), 36) + "-" + strconv.FormatUint(place.Seq, 10)
}

// readInbox turns a message into one for the reducer. It notes in about the run and machine that the
// message names, as far as they are sound.
func readInbox(msg jetstream.Msg, place schemas.Place, stamp schemas.Time, about *schemas.Refusal) (reducer.Message, error) {
	tokens := subjects.Split(msg.Subject())
	kind, name, rest := tokens[0], tokens[1], tokens[2:]
	if len(rest) > 1 || kind == subjects.KindStart && len(rest) > 0 {
		return nil, errors.New("the subject has too many tokens (write a dot in a name as =)")
	}
	if kind == subjects.KindAnswer {
		if err := schemas.CheckName("run id", name); err != nil {
			return nil, err
		}
		about.Run = name
		return readAnswer(msg, rest, place, stamp)
	}
	if err := schemas.CheckCallee("machine", subjects.Name(name)); err != nil {
		return nil, err
	}
	about.Machine = subjects.Name(name)
	var request schemas.StartRequest
	if kind == subjects.KindInput {
		if request.Input = string(msg.Data()); len(rest) > 0 {
			request.ID = rest[0]
		}
	} else if len(msg.Data()) > 0 {
		if err := schemas.DecodeJSON(msg.Data(), &request); err != nil {
			return nil, fmt.Errorf(`the body must be JSON with any of "id", "input", "context" and "thread": %w`, err)
		}
	}
	if request.Machine = cmp.Or(request.Machine, about.Machine); request.Machine != about.Machine {
		return nil, fmt.Errorf("the subject names %s, but the body another machine", about.Machine)
	}
	request.ID = cmp.Or(request.ID, generatedID(place))
	start, err := startOf(&request)
	if err == nil {
		about.Run = request.ID
	}
	return start, err
}

func readAnswer(msg jetstream.Msg, field []string, place schemas.Place, stamp schemas.Time) (reducer.Message, error) {
	answer := reducer.Answer{Stamp: stamp, Place: place}
	var given schemas.Given
	var err error
	if len(field) > 0 {
		given.Text = map[string]string{field[0]: string(msg.Data())}
	} else if err = schemas.DecodeJSON(msg.Data(), &given.Context); err != nil {
		return nil, fmt.Errorf(`the body must be JSON such as {"field": "value"}, or the subject must end in the field: %w`, err)
	}
	if visit := msg.Headers().Get(schemas.VisitHeader); visit != "" {
		if answer.Visit, err = strconv.Atoi(visit); err != nil || answer.Visit < 1 {
			return nil, fmt.Errorf("the header %s must be a number from 1, not %q", schemas.VisitHeader, schemas.Cut(visit, 40))
		}
	}
	answer.Fields, err = reducer.Offers(given)
	return answer, err
}

func startOf(request *schemas.StartRequest) (start reducer.Start, err error) {
	if err := errors.Join(schemas.CheckCallee("machine", request.Machine), schemas.CheckName("run id", request.ID)); err != nil {
		return start, err
	}
	start = reducer.Start{Machine: request.Machine, Thread: request.Thread, Input: schemas.Value{Inline: request.Input}}
	if request.InputRef != nil {
		start.Input = schemas.Value{Ref: request.InputRef}
	}
	start.Fields, err = reducer.Offers(request.Given)
	return start, err
}

// trimInbox removes the messages that have been dealt with. If it fails, the next call does it.
func (l *leader) trimInbox(ctx context.Context) {
	in := &l.inbox
	through := in.posted.reached.Load()
	in.mu.Lock()
	for seq := range in.open {
		through = min(through, seq-1)
	}
	in.mu.Unlock()
	if through <= in.trimmed {
		return
	}
	stream, err := l.store.JetStream().Stream(ctx, l.ns.InboxStream())
	if err == nil && schemas.TimeOf(stream.CachedInfo().Created) == l.streams[l.ns.InboxStream()] &&
		stream.Purge(ctx, jetstream.WithPurgeSequence(through+1)) == nil {
		in.trimmed = through
	}
}
