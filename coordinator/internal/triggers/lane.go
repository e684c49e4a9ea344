package triggers

import (
	"cmp"
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// lane takes one machine's messages, in order. A flood for one machine holds up no other.
type lane struct {
	*Triggers
	name string
	// heard is how far the tray is known to go, and dealt how far the lane has come in it.
	heard, dealt task.Mark
	wake         chan struct{}
	// moving has the roots of the runs that the last round has started or answered, or is about to.
	moving atomic.Pointer[map[string]bool]

	// turn is held over a round, and guards what follows.
	turn *semaphore.Weighted
	// machine is nil if the name stands for none now.
	machine *compiled.Machine
	kept    kept
	// chosen has what earlier terms have chosen for messages that may still be there.
	chosen map[stored.MessageKey]stored.Choice
	// untrimmed is the last message that is still to be removed, or 0, and forgotten how far the lane has no choices.
	untrimmed, forgotten uint64

	// mu guards what the actors see.
	mu sync.Mutex
	// answering has the triggers that answer, and wanted the aims that are being sought or waited for.
	answering []*compiled.Trigger
	wanted    map[aim]int
	// due has those that a run may fit by now. With allDue, any may.
	due    map[aim]bool
	allDue bool
}

func newLane(t *Triggers, machine string) *lane {
	l := &lane{
		Triggers: t, name: machine, wake: make(chan struct{}, 1), turn: semaphore.NewWeighted(1),
		chosen: map[stored.MessageKey]stored.Choice{}, wanted: map[aim]int{}, due: map[aim]bool{},
	}
	l.kept.stale = true
	l.moving.Store(new(map[string]bool))
	l.heard.Advance(t.began.tray.Last)
	return l
}

func (l *lane) hear(seq uint64) {
	l.heard.Advance(seq)
	task.Signal(l.wake)
}

// between calls f between two rounds.
func (l *lane) between(ctx context.Context, f func() error) error {
	if err := l.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.turn.Release(1)
	return f()
}

const tidyEvery = time.Second

// run returns when the term ends.
func (l *lane) run() {
	if l.between(l.Term, func() error { return l.keepTrying("reading a trigger's choices", l.begin) }) != nil {
		return
	}
	tidy := time.NewTicker(tidyEvery)
	defer tidy.Stop()
	for l.between(l.Term, l.step) == nil {
		select {
		case <-l.wake:
		case <-tidy.C:
			_ = l.between(l.Term, func() error { // the loop sees the end of the term
				l.Term.Setback(l.tidy(), "trimming a trigger's messages")
				return nil
			})
		case <-l.Term.Done():
		}
	}
}

func (l *lane) begin() error {
	tray, err := l.Store.Triggers.State(l.Term)
	if err != nil {
		return err
	}
	l.heard.Advance(tray.Last)
	return streams.ReadPages(l.Term, l.Store.Choices, topology.Chosen(l.Namespace, l.name), 1, math.MaxUint64, func(page []streams.Message) error {
		for _, m := range page {
			var choices []stored.Choice
			_ = codec.Unpack(m.Data, &choices) // a stray message chooses nothing
			for _, c := range choices {
				l.chosen[c.Key] = c
			}
			l.choicesEnd.Advance(m.Seq)
		}
		return nil
	})
}

// step takes a round of early messages, and then one of new ones. It fails only if the term ends.
func (l *lane) step() error {
	if err := l.refresh(); err != nil { // no purge need wait for the next try
		l.Term.Setback(err, "reading a trigger's definition and early messages")
		return l.Term.Err()
	}
	if err := l.takeEarly(); err != nil {
		return err
	}
	heard, dealt := l.heard.Reached(), l.dealt.Reached()
	if dealt >= heard {
		return nil
	}
	var page []streams.Message
	err := l.keepTrying("reading a trigger's messages", func() (err error) {
		page, err = streams.ReadPage(l.Term, l.Store.Triggers, topology.Arrived(l.Namespace, l.name), dealt+1)
		return err
	})
	if err != nil {
		return err
	}
	if page == nil {
		l.dealt.Advance(heard)
		return nil
	}
	if err := l.round(l.read(page), nil); err != nil {
		return err
	}
	l.untrimmed = page[len(page)-1].Seq
	l.dealt.Advance(l.untrimmed)
	task.Signal(l.wake)
	return nil
}

func (l *lane) read(page []streams.Message) (items []*item) {
	for i := range page {
		m, it := &page[i], &item{seq: page[i].Seq}
		if codec.Unpack(m.Data, &it.Delivery) != nil || it.Trigger == "" {
			it.Delivery = stored.Delivery{
				Key: stored.KeyOf(l.name, "", string(m.Data)), Subject: m.Subject, Body: m.Data, Fault: "the message has not come through a trigger's source",
			}
		}
		if it.Time == 0 {
			it.Time = l.Clock.Stamp(m.Time)
		}
		items = append(items, it)
	}
	return items
}

// refresh has the lane go by the machine's newest revision.
func (l *lane) refresh() error {
	callee, err := l.Catalog.Callee(l.Term, l.name, 0)
	if err != nil {
		return err
	}
	var machine *compiled.Machine
	if callee != nil {
		machine = callee.Machine
	}
	if machine == l.machine && !l.kept.stale {
		return nil
	}
	l.machine = machine
	return l.loadEarly()
}

// tidy removes what has been dealt with.
func (l *lane) tidy() error {
	if err := l.checkEarly(); err != nil {
		return err
	}
	l.expire()
	if l.dealt.Reached() >= l.began.tray.Last && !l.kept.stale && l.kept.groups[unaimed] == nil {
		clear(l.chosen)
	}
	choices := l.choicesEnd.Reached()
	forget, err := l.hasChosen(choices)
	if err != nil || l.untrimmed == 0 && !forget && l.kept.needless == nil {
		return err
	}
	// A message that has been read may not have been synced, and then a later one could get its sequence.
	_, errSynced := l.Store.Triggers.Get(l.Term, streams.Query{Seq: max(l.untrimmed, 1)})
	if err := cmp.Or(errSynced, l.checkStreams(), l.Term.Confirm()); err != nil {
		return err
	}
	if l.untrimmed != 0 {
		if err := l.Store.Triggers.Purge(l.Term, topology.Arrived(l.Namespace, l.name), l.untrimmed); err != nil {
			return err
		}
		l.untrimmed = 0
	}
	if forget {
		if err := l.Store.Choices.Purge(l.Term, topology.Chosen(l.Namespace, l.name), choices); err != nil {
			return err
		}
		l.forgotten = choices
	}
	return l.trimEarly()
}

// hasChosen reports whether there are needless choices up to a sequence. It asks, since one whose write has failed may
// be stored much later.
func (l *lane) hasChosen(through uint64) (bool, error) {
	if through <= l.forgotten || len(l.chosen) > 0 {
		return false, nil
	}
	m, err := l.Store.Choices.Get(l.Term, streams.Query{Seq: l.forgotten + 1, NextFor: topology.Chosen(l.Namespace, l.name)})
	if err == nil && m.Seq == 0 {
		l.forgotten = through
	}
	return m.Seq != 0, err
}

// erase gives up the early events of some trees, each up to when it was purged, and tidies.
func (l *lane) erase(purged map[string]schemas.Time) error {
	if err := cmp.Or(l.checkStreams(), l.checkEarly(), l.refresh()); err != nil {
		return err
	}
	for _, e := range l.kept.byKey {
		if _, is := purged[e.root]; is && e.began <= purged[e.root] {
			l.release(e)
		}
	}
	return l.tidy()
}
