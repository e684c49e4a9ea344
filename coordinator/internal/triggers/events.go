package triggers

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/refs"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/trigger"
	"github.com/stagebell/stagebell/schemas"
)

// events holds the revisions whose events are not in the tray yet. The watch's saved place stays before them, and the
// bucket is not trimmed past that, so the next leader hears of them again.
type events struct {
	more    chan struct{}
	mu      sync.Mutex
	pending []revision
}

type revision struct {
	run       string
	seq       uint64
	listeners []catalog.Trigger
	// inherited means that an earlier term has written it, perhaps before a listener was applied.
	inherited bool
}

// Hear is told of each revision that is no copy, in order. It does not block.
func (t *Triggers) Hear(seen store.Seen) {
	head := &seen.Head
	if head.Writer != t.Term.ID {
		if l := t.lane(head.Machine); l != nil {
			l.markAllDue()
		}
	}
	if !head.Flags.Has(stored.Announces | stored.Waits) {
		return
	}
	listeners := t.Catalog.Triggers().Listeners[head.Machine]
	mayHear := func(l catalog.Trigger) bool {
		if l.Event.Type == string(schemas.EventWaiting) {
			return head.Flags.Has(stored.Waits)
		}
		return head.Flags.Has(stored.Announces) && (!schemas.EventType(l.Event.Type).Ending() || l.Event.Type == string(head.Status))
	}
	if slices.ContainsFunc(listeners, mayHear) {
		t.events.mu.Lock()
		defer t.events.mu.Unlock()
		t.events.pending = append(t.events.pending, revision{seen.Run, seen.Seq, listeners, head.Writer != t.Term.ID})
		task.Signal(t.events.more)
	}
}

// Unheard is the first revision whose events are not in the tray yet.
func (t *Triggers) Unheard() uint64 {
	t.events.mu.Lock()
	defer t.events.mu.Unlock()
	if len(t.events.pending) == 0 {
		return math.MaxUint64
	}
	return t.events.pending[0].seq
}

// storeEvents returns when the term ends.
func (t *Triggers) storeEvents() {
	const atOnce = 128
	for e := &t.events; ; {
		e.mu.Lock()
		round := slices.Clone(e.pending[:min(len(e.pending), atOnce)])
		e.mu.Unlock()
		if len(round) == 0 {
			select {
			case <-e.more:
				continue
			case <-t.Term.Done():
				return
			}
		}
		if t.keepTrying("storing events for triggers", func() error { return t.putEvents(round) }) != nil {
			return
		}
		e.mu.Lock()
		e.pending = e.pending[len(round):]
		e.mu.Unlock()
	}
}

func (t *Triggers) putEvents(round []revision) error {
	messages := make([][]Message, len(round))
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for i, r := range round {
		group.Go(func() (err error) {
			if messages[i], err = t.messagesOf(r); task.Lasting(err) { // the run has been purged, and its events with it
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err := t.Tray.Put(t.Term, slices.Concat(messages...)...)
	return err
}

func (t *Triggers) messagesOf(r revision) (messages []Message, _ error) {
	found, err := t.Store.At(t.Term, r.run, r.seq)
	record := found.Record
	if record == nil {
		return nil, err
	}
	events, err := reducer.Events(record, t.Env.Values(record))
	if err != nil {
		return nil, err
	}
	var waits []schemas.Waiting
	run, err := reducer.Read(t.Env, record)
	if err == nil {
		waits, err = run.Waits()
	}
	if err != nil && !task.Lasting(err) && !errors.Is(err, reducer.ErrNoMachine) { // after those the event is still worth telling
		return nil, err
	}
	for _, e := range events {
		if e.Type == schemas.EventWaiting && e.Call != "" && e.Fields == nil { // a call waits for other calls, and the run for nobody
			continue
		}
		if e.Type == schemas.EventCompleted && e.Output == nil {
			if e.Output, err = heldOutput(record, t.Env.Values(record)); err != nil {
				return nil, err
			}
		}
		for _, l := range r.listeners {
			if l.Event.Type == string(e.Type) && (!r.inherited || e.Time >= l.Since) {
				messages = append(messages, Message{l.Machine, stored.Delivery{
					Key: stored.KeyOf(l.Machine, l.Name, record.ID+" "+record.Life+" "+strconv.Itoa(e.Seq)), Trigger: l.Name,
					Subject: t.Namespace.Event(e.Machine, e.Run, e.Type), Body: trigger.EventBody(e, record, waits), Root: record.Root(), Began: record.Started,
				}})
			}
		}
	}
	return messages, nil
}

// heldOutput returns a result that is too large for its event, unless it is no text or would not fit in a message.
func heldOutput(record *stored.Record, load refs.Loader) (*string, error) {
	const most = 512 << 10
	if record.Output == nil || record.Output.Ref == nil || refs.Size(*record.Output) > most {
		return nil, nil
	}
	value, err := refs.Load(*record.Output, load)
	if text, isText := value.(string); err == nil && isText && len(codec.JSON(text)) <= most {
		return &text, nil
	}
	return nil, err
}
