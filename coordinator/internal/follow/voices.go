package follow

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/streamed"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// settling is how long a subscription may take to reach the server of a worker.
const settling = time.Second

type call struct{ run, token string }

// voices is what a follower knows of the calls that may stream.
type voices struct {
	texts streamed.Texts
	// calls has the event that sent each open call, or nil if the reader is not to hear that call.
	calls map[call]*schemas.Event
	// early has tokens that may have overtaken the events of their calls.
	early     []*schemas.Token
	earlySize int
}

// listen subscribes to the tokens of a run that may have some, and else unsubscribes.
func (f *follower) listen(r *run) (err error) {
	switch wanted := !r.ended && !r.muted; {
	case wanted && r.stop == nil:
		r.since = time.Now()
		r.stop, err = f.hub.Conn.Glance(f.hub.Namespace.Tokens(r.id), f.box.putToken)
	case !wanted && r.stop != nil:
		r.stop()
		r.stop = nil
	}
	return err
}

func (f *follower) stopListening() {
	for _, r := range f.runs {
		if r.stop != nil {
			r.stop()
		}
	}
}

// open takes the event that has sent a call. With known, the reader has had that, and so perhaps some of the text.
func (f *follower) open(r *run, e *schemas.Event, muted, known bool) error {
	if f.calls == nil {
		f.calls = map[call]*schemas.Event{}
	}
	id := call{e.Run, e.Call}
	f.calls[id] = nil
	if muted {
		return nil
	}
	f.calls[id] = new(*e) // and not the rest of its revision
	if f.merging || time.Since(r.since) < settling {
		f.texts.Joined(e, known || f.unsure)
	}
	var own []*schemas.Token
	f.early = slices.DeleteFunc(f.early, func(t *schemas.Token) bool {
		isOwn := call{t.Run, t.Call} == id
		if isOwn {
			own, f.earlySize = append(own, t), f.earlySize-sizeOf(t)
		}
		return isOwn
	})
	for _, t := range own {
		if err := f.pass(t); err != nil {
			return err
		}
	}
	return nil
}

// settle gives the reader the text that a call has after an event, unless it has that.
func (f *follower) settle(ctx context.Context, s *step, e *schemas.Event, news bool) error {
	id := call{e.Run, e.Call}
	heard := f.calls[id] != nil
	if streamed.Closes(e) {
		delete(f.calls, id)
		defer f.texts.Forget(e)
	}
	if !heard || !news {
		return nil
	}
	reset, err := f.texts.See(e, func() (string, error) {
		if e.Text == nil {
			return "", nil
		}
		return f.text(ctx, s, *e.Text)
	})
	if reset == nil {
		return err
	}
	return f.reader.Take(Item{Place: f.at, Token: reset})
}

func (f *follower) text(ctx context.Context, s *step, v schemas.Value) (string, error) {
	if text, isText := v.Inline.(string); isText {
		return text, nil
	}
	var text string
	err := f.hub.read(ctx, func(ctx context.Context) (err error) {
		if text, err = refs.Text(v, f.hub.Store.Loader(ctx, s.tree)); errors.Is(err, codec.ErrNotText) {
			return task.Final(err)
		}
		return err
	})
	if err != nil {
		return "", err
	}
	return text, nil
}

// doubtTexts has each open call's worker asked for its text.
func (f *follower) doubtTexts() {
	for _, sent := range f.calls {
		if sent != nil {
			f.texts.Joined(sent, false)
		}
	}
}

// hear deals with the tokens that have come, once the reader's place has been reached.
func (f *follower) hear() error {
	if f.merging && f.After.after(f.at) {
		return nil
	}
	messages, dropped := f.box.takeTokens()
	for _, data := range messages {
		if t, ok := streamed.Decode(data); ok {
			if err := f.pass(t); err != nil {
				return err
			}
		}
	}
	if dropped {
		f.doubtTexts()
	}
	return nil
}

func (f *follower) pass(t *schemas.Token) error {
	sent, isOpen := f.calls[call{t.Run, t.Call}]
	if !isOpen {
		const most, mostBytes = 256, 1 << 20
		f.early, f.earlySize = append(f.early, t), f.earlySize+sizeOf(t)
		for len(f.early) > most || f.earlySize > mostBytes {
			f.earlySize -= sizeOf(f.early[0])
			f.early = slices.Delete(f.early, 0, 1)
		}
	}
	if sent == nil {
		return nil
	}
	t.Root, t.Machine, t.State, t.Agent = sent.Root, sent.Machine, sent.State, sent.Agent
	if t = f.texts.Hear(*t); t == nil {
		return nil
	}
	return f.reader.Take(Item{Place: f.at, Token: t})
}

func sizeOf(t *schemas.Token) int {
	if t.Reset != nil {
		return len(*t.Reset) + len(t.Text)
	}
	return len(t.Text)
}
