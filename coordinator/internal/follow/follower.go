package follow

import (
	"context"
	"errors"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/schemas"
)

// Item is one thing for a reader: an event, a token, or a change of the followed run's status.
type Item struct {
	// Place is where to go on after it. A token has that of the item before it.
	Place  Place
	Event  *schemas.Event
	Token  *schemas.Token
	Status schemas.Status
	// Output is that of a completed run, if it is text and the request asks for it.
	Output *string
}

// Reader takes items, one at a time. Its methods may wait, and an error ends the following.
type Reader interface {
	Take(Item) error
	// Rest says that there is nothing more for now. With beat, it is time for a sign of life.
	Rest(beat bool) error
	// End comes last, with nil if the run has ended. After an error with no code, the reader may go on from its place.
	End(error)
}

// Request says how a run is followed.
type Request struct {
	After Place
	// Now, which is not for an Outsider, leaves out all that has happened so far, and does not read it.
	Now bool
	// Outsider leaves out all that is streamed by, or beneath, a call that writes a private field, an output that has gone
	// into one, and what [reducer.Run.Cover] takes out of events.
	Outsider bool
	// Output asks for [Item.Output].
	Output bool
}

// beatPause is less than the time after which proxies commonly cut a silent connection.
const beatPause = 25 * time.Second

// follower is one reader's. Only its mailbox is shared.
type follower struct {
	Request
	hub    *Hub
	reader Reader
	box    mailbox
	// The timer goes off at the next beat.
	timer   *time.Timer
	beat    time.Time
	leave   func()
	unwatch func() bool

	top     *run
	started schemas.Time
	status  schemas.Status
	runs    map[string]*run
	at      Place
	// unsure means that the reader may have text of any call that is not past it: its id has been of no use.
	unsure bool
	// While merging, found has the runs whose revisions are yet to be read.
	merging bool
	found   []*run

	voices
}

// run is one of the tree.
type run struct {
	id     string
	read   uint64 // the last of its revisions that has been dealt with, or one before its first
	events int
	ended  bool
	muted  bool
	// stop ends the listening for its tokens, which began at a time. It is nil while there is none.
	stop  func()
	since time.Time
}

// Follow begins to give a reader a run's tree from after a place, until ctx or the run ends. Unless it fails, it calls End.
func (h *Hub) Follow(ctx context.Context, record *stored.Record, request Request, reader Reader) (err error) {
	f := &follower{Request: request, hub: h, reader: reader, top: &run{id: record.ID, ended: record.Status.Ended()}, started: record.Started}
	f.runs = map[string]*run{record.ID: f.top}
	f.box.work, f.box.busy, f.box.doubtful = func() { f.work(ctx) }, true, true
	if f.leave, err = h.join(record.Root(), &f.box); err != nil {
		return err
	}
	if err := f.listen(f.top); err != nil {
		f.leave()
		return err
	}
	f.unwatch = context.AfterFunc(ctx, f.box.wake)
	f.beat, f.timer = time.Now().Add(beatPause), time.AfterFunc(beatPause, f.box.wake)
	go f.work(ctx)
	return nil
}

// work deals with the mailbox until that is empty. After the end it leaves it busy, so that it is not called again.
func (f *follower) work(ctx context.Context) {
	err := f.turn(ctx)
	for ; err == nil && !f.status.Ended(); err = f.turn(ctx) {
		if !f.box.hasMore() {
			return
		}
	}
	f.timer.Stop()
	f.unwatch()
	f.stopListening()
	f.leave()
	f.reader.End(err)
}

func (f *follower) turn(ctx context.Context) (err error) {
	defer engine.Contain(&err)
	if f.hub.Tasks.Err() != nil {
		return errClosing
	} else if ctx.Err() != nil {
		return ctx.Err()
	}
	if err := f.readMail(ctx); err != nil || f.status.Ended() {
		return err
	}
	f.texts.Ask(f.hub.Ask)
	beats := !time.Now().Before(f.beat)
	if beats {
		f.beat = time.Now().Add(beatPause)
		f.timer.Reset(beatPause)
	}
	return f.reader.Rest(beats)
}

func (f *follower) readMail(ctx context.Context) error {
	revisions, doubtful := f.box.takeRevisions()
	if doubtful {
		f.doubtTexts()
		return f.catchUp(ctx)
	}
	for _, told := range revisions {
		if err := f.readOne(ctx, told); err != nil {
			return err
		}
	}
	return f.hear()
}

var errRestored = errors.New("the store has been restored")

// enter holds the reader's place against the bucket's epoch and end.
func (f *follower) enter(epoch, last uint64) error {
	switch {
	case f.at.Epoch == epoch:
	case f.at.Epoch != 0:
		return errRestored
	case f.After != Place{} && (f.After.Epoch != epoch || f.After.Revision > last):
		f.After, f.unsure = Place{}, true
	}
	f.at.Epoch = epoch
	return nil
}

// take deals with a run's next revision. What the reader has had already only tells which runs and calls there are.
func (f *follower) take(ctx context.Context, r *run, s *step) error {
	if err := f.hear(); err != nil { // a call's tokens come before its result
		return err
	}
	r.read, r.ended = s.seq, s.status.Ended()
	for i := range s.events {
		e := &s.events[i]
		if e.Seq <= r.events { // left in place by another program's write
			continue
		}
		r.events = e.Seq
		if err := f.takeEvent(ctx, r, s, e, Place{f.at.Epoch, s.seq, i + 1}); err != nil {
			return err
		}
	}
	if r == f.top {
		if err := f.takeStatus(ctx, s); err != nil {
			return err
		}
	}
	if f.merging {
		return nil
	}
	return f.listen(r)
}

func (f *follower) takeEvent(ctx context.Context, r *run, s *step, e *schemas.Event, place Place) error {
	muted, news := r.muted || s.private[e.Call], place.after(f.After)
	if e.ChildRun != "" {
		if err := f.addChild(e.ChildRun, s.seq, muted); err != nil {
			return err
		}
	}
	if streamed.Closes(e) || e.Type == schemas.EventLost {
		if err := f.settle(ctx, s, e, news); err != nil {
			return err
		}
	}
	if f.Outsider {
		e.Streamed = nil // a short text can be told from its checksum
	}
	f.at = place
	if news {
		if err := f.reader.Take(Item{Place: place, Event: e}); err != nil {
			return err
		}
	}
	if e.Type == schemas.EventDelegate && e.ChildRun == "" {
		return f.open(r, e, muted, !news)
	}
	return nil
}

func (f *follower) addChild(id string, named uint64, muted bool) error {
	if f.runs[id] != nil {
		return nil
	}
	child := &run{id: id, read: named, muted: muted}
	f.runs[id] = child
	if f.merging {
		f.found = append(f.found, child)
		return nil
	}
	return f.listen(child)
}

func (f *follower) takeStatus(ctx context.Context, s *step) error {
	changed := s.status != f.status
	f.status, f.at = s.status, Place{f.at.Epoch, s.seq, len(s.events) + 1}
	if !changed || !f.at.after(f.After) {
		return nil
	}
	item := Item{Place: f.at, Status: s.status}
	if f.Output && s.output != nil && refs.Size(refs.Content(*s.output)) <= schemas.MaxValueBytes {
		if text, err := f.text(ctx, s, *s.output); err == nil {
			item.Output = &text
		} else if !errors.Is(err, codec.ErrNotText) {
			return err
		}
	}
	return f.reader.Take(item)
}
