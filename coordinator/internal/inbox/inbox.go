// Package inbox takes input, starts and answers from their stream, in order for each run. Each is safe to
// take twice, so the stream is trimmed in bulk and a new leader begins with whatever is left.
package inbox

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/coordinator/internal/refusals"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// The messages that are posted and not yet applied may weigh window together, and one machine's starts
// share. A start weighs more than its size, so that a flood of them is taken 500 at a time.
const (
	window       = 128 << 20
	share        = 16 << 20
	startWeight  = 32 << 10
	answerWeight = 1 << 10
)

// Parts is what the inbox works with.
type Parts struct {
	Tasks     *task.Group
	Stream    streams.Inbox
	Namespace subjects.Namespace
	Clock     *clock.Clock
	Table     *live.Table
	Refusals  *refusals.Refusals
	Keys      *admission.Keys
	Send      engine.Send
	// Record is as in [engine.Engine].
	Record func(run string) (*stored.Record, error)
}

// Inbox is one term's. It is safe for concurrent use.
type Inbox struct {
	parts   Parts
	created schemas.Time
	// oldest is the time of the first message that an earlier term has left, or 0. Refused has those that it turned
	// down, which stay so, though a start's key may be free by now.
	oldest  schemas.Time
	refused map[refusals.Known]bool
	posted  task.Mark // or passed over
	// seen is past every message that this term or an earlier one can have applied, and trimmed past those
	// that no later one can take again.
	seen, trimmed task.Mark
	window        *semaphore.Weighted
	shares        *task.Shares
	// posting is held from when a start that was passed over is claimed until it is posted.
	posting  *semaphore.Weighted
	trimming *semaphore.Weighted
	looking  singleflight.Group
	looks    atomic.Uint64

	mu       sync.Mutex
	open     map[uint64]struct{} // posted, and not yet dealt with
	answers  map[string][]uint64 // those that are answers and have no verdict, by run
	held     map[string][]held   // by the run that they wait at
	backlogs map[string]*backlog // by machine
	// passed has the starts in backlogs that name their run. Each takes less here than its run will in the table.
	passed  map[string]uint64
	signals map[change]chan struct{} // for the changes that are waited for
}

// New returns the inbox of a term that finds the stream in some state.
func New(parts Parts, state streams.State) *Inbox {
	in := &Inbox{
		parts: parts, created: state.Created, window: semaphore.NewWeighted(window), shares: task.NewShares(share), posting: semaphore.NewWeighted(1),
		trimming: semaphore.NewWeighted(1), open: map[uint64]struct{}{}, answers: map[string][]uint64{}, held: map[string][]held{},
		backlogs: map[string]*backlog{}, passed: map[string]uint64{}, signals: map[change]chan struct{}{},
	}
	gone := state.Last
	if state.Messages > 0 {
		gone, in.oldest = state.First-1, state.FirstTime
	}
	in.seen.Advance(state.Last)
	in.trimmed.Advance(gone)
	in.posted.Advance(gone)
	return in
}

// Run returns when the term ends.
func (in *Inbox) Run() {
	p := &in.parts
	if in.oldest != 0 {
		err := p.Tasks.Persist(p.Tasks, "reading the refusals", func() (err error) {
			if in.refused, err = p.Refusals.Since(p.Tasks, in.oldest); errors.Is(err, streams.ErrNoStream) {
				return nil
			}
			return err
		})
		if err != nil {
			p.Tasks.End(err)
			return
		}
	}
	p.Tasks.End(p.Stream.Follow(p.Tasks, streams.Cursor{From: in.posted.Reached() + 1}, func(msg *streams.Message) bool {
		if msg != nil {
			in.take(in.read(msg))
		} else if state, err := p.Clock.Set(p.Tasks); err == nil && state.Messages == 0 {
			in.posted.Advance(state.Last) // someone else has trimmed it
		}
		return true
	}))
}

func (in *Inbox) read(msg *streams.Message) *message {
	return read(msg, stored.Place{Stream: in.created, Seq: msg.Seq}, in.parts.Clock.Stamp(msg.Time))
}

func (in *Inbox) take(m *message) {
	in.seen.Advance(m.place.Seq)
	if m.err == nil {
		in.postPassed(m.about.Run)
	}
	if _, isStart := m.Message.(reducer.Start); m.err != nil || !isStart || !in.passOver(m) {
		in.post(m)
	}
	if in.parts.Tasks.Err() == nil { // else it may not have been posted, and must not be trimmed
		in.posted.Advance(m.place.Seq)
	}
}

func (in *Inbox) post(m *message) {
	run, seq := m.about.Run, m.place.Seq
	if in.refused[refusals.KnownAs(&m.about)] {
		if m.shared {
			in.shares.Release(m.about.Machine, m.weight)
		}
		return
	}
	_, isAnswer := m.Message.(reducer.Answer)
	isAnswer = isAnswer && m.err == nil
	input := engine.Input{Message: m.Message}
	if !isAnswer && m.err == nil {
		input.Arrival = m.arrival()
		in.parts.Keys.Expect(m.about.Machine, run, input.Arrival)
	}
	in.mu.Lock()
	in.open[seq] = struct{}{}
	if isAnswer {
		in.answers[run] = append(in.answers[run], seq)
	}
	in.mu.Unlock()
	if in.window.Acquire(in.parts.Tasks, m.weight) != nil {
		return
	}
	if m.err != nil {
		in.refuse(m, m.err, false)
		return
	}
	send := func(to string, input engine.Input, done func(engine.Verdict)) {
		if _, ordered := input.Message.(reducer.Answer); ordered {
			in.inTurn(to, held{seq, run, func() { in.parts.Send(to, input, done) }})
		} else {
			in.parts.Send(to, input, done)
		}
	}
	engine.Deliver(send, run, input, func(verdict engine.Verdict) {
		if isAnswer {
			in.closeAnswer(run, seq)
			m.about.Machine = verdict.Run.Machine
		} else {
			in.parts.Keys.Forget(m.about.Machine, run, input.Arrival)
		}
		if verdict.Outcome == reducer.Taken {
			in.finish(m)
		} else {
			in.refuse(m, verdict.Err(run), isAnswer && verdict.Run.ID != "" && !verdict.Run.Status.Ended())
		}
	})
}

func (in *Inbox) refuse(m *message, cause error, inHistory bool) {
	in.parts.Tasks.Go(func() {
		if in.parts.Refusals.Keep(in.parts.Tasks, m.about, cause, generatedID(m.place), inHistory) == nil {
			in.finish(m)
		}
	})
}

func (in *Inbox) finish(m *message) {
	in.mu.Lock()
	delete(in.open, m.place.Seq)
	in.signal(change{finished: m.place.Seq})
	in.mu.Unlock()
	in.window.Release(m.weight)
	if m.shared {
		in.shares.Release(m.about.Machine, m.weight)
	}
}

// done is how far every message has been dealt with.
func (in *Inbox) done() uint64 {
	through := in.posted.Reached()
	in.mu.Lock()
	defer in.mu.Unlock()
	for seq := range in.open {
		through = min(through, seq-1)
	}
	for _, b := range in.backlogs {
		through = min(through, b.first-1)
	}
	return through
}

// Trim removes the messages that have been dealt with. If it fails, it logs that, and the next call does it.
func (in *Inbox) Trim(ctx context.Context) error {
	if err := in.trimming.Acquire(ctx, 1); err != nil {
		return err
	}
	defer in.trimming.Release(1)
	through := in.done()
	if through <= in.trimmed.Reached() {
		return nil
	}
	err := in.purge(ctx, through)
	if err == nil {
		in.trimmed.Advance(through)
	}
	in.parts.Tasks.Setback(err, "trimming the inbox")
	return err
}

func (in *Inbox) purge(ctx context.Context, through uint64) error {
	state, err := in.parts.Stream.State(ctx)
	if err != nil {
		return err
	}
	if state.Created != in.created {
		return errors.New("the inbox has been made anew")
	}
	return in.parts.Stream.Purge(ctx, "", through)
}

// Clear returns once no leader can take any message again that has been applied so far. A purge waits for that.
// Else a new leader could take the run's start again, and with the run gone, do it all twice.
func (in *Inbox) Clear(ctx context.Context) (err error) {
	for seen := in.seen.Reached(); err == nil && in.trimmed.Reached() < seen; {
		err = in.awaitDone(ctx, seen)
		if err == nil {
			err = in.Trim(ctx)
		}
	}
	return err
}
