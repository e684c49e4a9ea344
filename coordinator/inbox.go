package coordinator

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/coordinator/reducer"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// The inbox's messages that are posted and not yet applied may weigh inboxWindow together, and one machine's
// starts inboxShare. A start weighs more than its size, so that a flood of them is taken 500 at a time.
const (
	inboxWindow  = 128 << 20
	inboxShare   = 16 << 20
	startWeight  = 32 << 10
	answerWeight = 1 << 10
)

// inbox takes input, starts and answers from their stream, in order for each run. Each is safe to take twice,
// so the stream is trimmed in bulk and a new leader begins with whatever is left.
type inbox struct {
	created schemas.Time
	posted  mark // or passed over
	// seen is past every message that this term or an earlier one can have applied, and trimmed past those
	// that no later one can take again.
	seen, trimmed mark
	window        *semaphore.Weighted
	shares        shares
	// posting is held from when a start that was passed over is claimed until it is posted.
	posting sync.Mutex

	mu       sync.Mutex
	open     map[uint64]struct{} // posted, and not yet applied
	backlogs map[string]*backlog // by machine
	// passed has the starts in backlogs that name their run. Each takes less here than its run will in the index.
	passed map[string]uint64
}

func (l *leader) startInbox(info *jetstream.StreamInfo) {
	in := &l.inbox
	in.window, in.open = semaphore.NewWeighted(inboxWindow), map[uint64]struct{}{}
	in.created, in.shares.each = schemas.TimeOf(info.Created), inboxShare
	in.backlogs, in.passed = map[string]*backlog{}, map[string]uint64{}
	from := info.State.LastSeq + 1
	if info.State.Msgs > 0 {
		from = info.State.FirstSeq
	}
	in.trimmed.advance(from - 1)
	in.posted.advance(from - 1)
	l.tasks.Go(func() {
		l.end(l.store.Follow(l.ctx, l.ns.InboxStream(), jetstream.ConsumerConfig{}, from, func(msg jetstream.Msg, meta *jetstream.MsgMetadata) bool {
			if msg != nil {
				l.takeInbox(l.delivered(msg, meta))
			} else if info, err := l.inboxInfo(l.ctx); err == nil && info.State.Msgs == 0 {
				in.posted.advance(info.State.LastSeq) // someone else has trimmed it
			}
			return true
		}))
	})
}

// inboxMessage is a message for the reducer or, with err, the reason why there is none.
type inboxMessage struct {
	reducer.Message
	err    error
	about  schemas.Refusal
	place  schemas.Place
	weight int64
	shared bool // it holds that weight of its machine's share
}

// named reports whether a start's sender chose the run's id, and so can write to the run before it exists.
func (m *inboxMessage) named() bool { return m.about.Run != generatedID(m.place) }

func (l *leader) delivered(msg jetstream.Msg, meta *jetstream.MsgMetadata) *inboxMessage {
	place := schemas.Place{Stream: l.inbox.created, Seq: meta.Sequence.Stream}
	return readInbox(&nats.Msg{Subject: msg.Subject(), Header: msg.Headers(), Data: msg.Data()}, place, schemas.TimeOf(meta.Timestamp))
}

func (l *leader) takeInbox(m *inboxMessage) {
	if l.inbox.seen.advance(m.place.Seq); m.err == nil {
		l.hasten(m.about.Run)
	}
	if _, isStart := m.Message.(reducer.Start); m.err != nil || !isStart || !l.passOver(m) {
		l.postInbox(m)
	}
	if l.ctx.Err() == nil { // else it may not have been posted, and must not be trimmed
		l.inbox.posted.advance(m.place.Seq)
	}
}

func (l *leader) postInbox(m *inboxMessage) {
	in := &l.inbox
	in.mu.Lock()
	in.open[m.place.Seq] = struct{}{}
	in.mu.Unlock()
	if in.window.Acquire(l.ctx, m.weight) != nil {
		return
	}
	finish := func() {
		in.mu.Lock()
		delete(in.open, m.place.Seq)
		in.mu.Unlock()
		if in.window.Release(m.weight); m.shared {
			in.shares.release(m.about.Machine, m.weight)
		}
	}
	refuse := func(cause error, inHistory bool) {
		l.tasks.Go(func() {
			if l.refuse(m.about, cause, generatedID(m.place), inHistory) == nil {
				finish()
			}
		})
	}
	if m.err != nil {
		refuse(m.err, false)
		return
	}
	_, isAnswer := m.Message.(reducer.Answer)
	l.deliver(m.about.Run, letter{message: m.Message, done: func(a *actor, cause error) {
		if cause == nil {
			finish()
			return
		}
		if a.record != nil && isAnswer {
			m.about.Machine = a.record.Machine
		}
		refuse(a.explain(cause), isAnswer && a.record != nil && !a.record.Status.Ended())
	}})
}

// generatedID names a run by the place of its start, so that taking the start twice makes one run.
func generatedID(place schemas.Place) string {
	return strconv.FormatInt(int64(place.Stream), 36) + "-" + strconv.FormatUint(place.Seq, 10)
}

func readInbox(msg *nats.Msg, place schemas.Place, stamp schemas.Time) *inboxMessage {
	m := &inboxMessage{about: schemas.Refusal{Time: stamp, Subject: msg.Subject, Body: msg.Data}, place: place, weight: startWeight}
	m.Message, m.err = parseInbox(msg, place, stamp, &m.about)
	if _, isAnswer := m.Message.(reducer.Answer); isAnswer && m.err == nil {
		m.weight = answerWeight
	}
	m.weight = min(m.weight+int64(len(msg.Data)), inboxShare)
	return m
}

// parseInbox turns a message into one for the reducer. It notes in about the run and machine that the
// message names, as far as they are sound.
func parseInbox(msg *nats.Msg, place schemas.Place, stamp schemas.Time, about *schemas.Refusal) (reducer.Message, error) {
	tokens := subjects.Split(msg.Subject)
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
		if request.Input = string(msg.Data); len(rest) > 0 {
			request.ID = rest[0]
		}
	} else if len(msg.Data) > 0 {
		if err := schemas.DecodeJSON(msg.Data, &request); err != nil {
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

func readAnswer(msg *nats.Msg, field []string, place schemas.Place, stamp schemas.Time) (reducer.Message, error) {
	answer := reducer.Answer{Stamp: stamp, Place: place}
	var given schemas.Given
	var err error
	if len(field) > 0 {
		given.Text = map[string]string{field[0]: string(msg.Data)}
	} else if err = schemas.DecodeJSON(msg.Data, &given.Context); err != nil {
		return nil, fmt.Errorf(`the body must be JSON such as {"field": "value"}, or the subject must end in the field: %w`, err)
	}
	if visit := msg.Header.Get(schemas.VisitHeader); visit != "" {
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
	start = reducer.Start{Machine: request.Machine, Life: newLife(), Thread: request.Thread, Input: schemas.Value{Inline: request.Input}}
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
	for _, b := range in.backlogs {
		through = min(through, b.first-1)
	}
	in.mu.Unlock()
	if through <= in.trimmed.reached.Load() {
		return
	}
	stream, err := l.store.JetStream().Stream(ctx, l.ns.InboxStream())
	if err == nil && schemas.TimeOf(stream.CachedInfo().Created) == l.streams[l.ns.InboxStream()] &&
		stream.Purge(ctx, jetstream.WithPurgeSequence(through+1)) == nil {
		in.trimmed.advance(through)
	}
}

// newLife has 60 random bits: it need only differ from that of other runs with the same id.
func newLife() string { return strings.ToLower(rand.Text()[:12]) }
