package follow

import (
	"context"
	"errors"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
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

// Reader takes items. Either method may wait, and ends the following with its error.
type Reader interface {
	Take(Item) error
	// Rest says that there is nothing more for now. With idle, there has been nothing for a while.
	Rest(idle bool) error
}

// Request says how a run is followed.
type Request struct {
	After Place
	// Outsider leaves out all that is streamed by, or beneath, a call that writes a private field, and the values in
	// descendants' events, since a child may have been given a private field.
	Outsider bool
	// Output asks for [Item.Output].
	Output bool
}

// idlePause is less than the time after which proxies commonly cut a silent connection.
const idlePause = 25 * time.Second

// follower is one reader's. Only its mailbox is shared.
type follower struct {
	Request
	hub    *Hub
	reader Reader
	box    mailbox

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

// Follow gives a reader a run's tree from after a place, and returns nil once the run has ended.
func (h *Hub) Follow(ctx context.Context, record *stored.Record, request Request, reader Reader) error {
	f := &follower{Request: request, hub: h, reader: reader, top: &run{id: record.ID, ended: record.Status.Ended()}, started: record.Started}
	f.runs, f.box.filled = map[string]*run{record.ID: f.top}, make(chan struct{}, 1)
	leave, err := h.join(record.Root(), &f.box)
	if err != nil {
		return err
	}
	defer leave()
	defer f.stopListening()
	if err := f.listen(f.top); err != nil {
		return err
	}
	if err := f.catchUp(ctx); err != nil {
		return err
	}
	return f.follow(ctx)
}

func (f *follower) follow(ctx context.Context) (err error) {
	timer := time.NewTimer(idlePause)
	defer timer.Stop()
	for idle := false; err == nil && !f.status.Ended(); {
		f.texts.Ask(f.hub.Ask)
		if err := f.reader.Rest(idle); err != nil {
			return err
		}
		timer.Reset(idlePause)
		select {
		case <-f.box.filled:
			idle, err = false, f.readMail(ctx)
		case <-timer.C:
			idle = true
		case <-ctx.Done():
			return ctx.Err()
		case <-f.hub.Tasks.Done():
			return errClosing
		}
	}
	return err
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
	if r == f.top && s.status != f.status {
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
	if f.Outsider && r != f.top {
		e.Output, e.Data = nil, nil
	}
	if f.at = place; news {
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
	if f.runs[id] = child; f.merging {
		f.found = append(f.found, child)
		return nil
	}
	return f.listen(child)
}

func (f *follower) takeStatus(ctx context.Context, s *step) error {
	f.status, f.at = s.status, Place{f.at.Epoch, s.seq, len(s.events) + 1}
	if !f.at.after(f.After) {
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
