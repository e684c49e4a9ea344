// Package triggers gives each message that has come for a trigger its effect, once.
//
// Hooks, feeds and events all put their messages in the tray, which is a stream. Each machine has a lane that takes them
// from there in rounds:
//
//  1. A message whose key has a receipt is passed over.
//  2. Starts are posted. A run's id follows from its message, so a repeat changes nothing.
//  3. The index finds the run for each answer. That choice is stored, and then the answer is posted with its key, by
//     which the run knows a repeat. One that finds no run moves to the stream of early messages.
//  4. Refusals are stored, then receipts, and only then may the message leave its stream.
//
// So the next leader can take whatever is left from the start. No run is purged while a message that has had its
// effect lacks a receipt. A leader confirms its seat before it acts on a choice, refuses, or trims, so its successor
// finds all that it has stored for those.
package triggers

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stagebell/stagebell/coordinator/internal/admission"
	"github.com/stagebell/stagebell/coordinator/internal/catalog"
	"github.com/stagebell/stagebell/coordinator/internal/clock"
	"github.com/stagebell/stagebell/coordinator/internal/election"
	"github.com/stagebell/stagebell/coordinator/internal/inbox"
	"github.com/stagebell/stagebell/coordinator/internal/refusals"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/index"
	"github.com/stagebell/stagebell/internal/store"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// Parts is what the triggers work with.
type Parts struct {
	Term      *election.Term
	Namespace subjects.Namespace
	Clock     *clock.Clock
	Store     *store.Store
	Catalog   *catalog.Catalog
	Tray      *Tray
	Receipts  *Receipts
	Env       reducer.Env
	Admission *admission.Admission
	Inbox     *inbox.Inbox
	Refusals  *refusals.Refusals
	// Sync returns once the index has every change that was acknowledged before the call.
	Sync func(context.Context) error
}

// Triggers is one term's. It is safe for concurrent use, and does nothing until a machine has a trigger.
type Triggers struct {
	Parts
	early, choices store.Appender
	// lanes is by machine, and is replaced as a whole.
	lanes atomic.Pointer[map[string]*lane]
	// backlog is closed once all that the term has found in the tray has been dealt with.
	backlog      chan struct{}
	closeBacklog func()
	events       events
	// These are how far the streams of early messages and of choices are known to go.
	earlyEnd, choicesEnd task.Mark

	// These are set before any lane begins. Refused has the keys, as text, that an earlier term may have left without a receipt.
	began   found
	refused map[string]bool
}

// found is how the streams stand.
type found struct{ tray, early, choices, receipts streams.State }

// New returns a term's triggers.
func New(parts Parts) *Triggers {
	t := &Triggers{Parts: parts, backlog: make(chan struct{})}
	t.early, t.choices = store.NewAppender(parts.Term.Group, parts.Store.Early), store.NewAppender(parts.Term.Group, parts.Store.Choices)
	t.events.more = make(chan struct{}, 1)
	t.closeBacklog = sync.OnceFunc(func() { close(t.backlog) })
	t.lanes.Store(&map[string]*lane{})
	if parts.Catalog.Triggers().Machines == nil {
		t.closeBacklog()
	}
	return t
}

// Run returns when the term ends.
func (t *Triggers) Run() {
	feeds := feeds{Triggers: t, reading: map[string]reader{}, forgotten: map[string]bool{}}
	for begun := false; ; {
		all := t.Catalog.Triggers()
		if all.Machines != nil {
			if !begun && t.keepTrying("setting up the triggers", t.prepare) != nil {
				return
			}
			t.addLanes(all.Machines)
			if !begun {
				t.begin()
			}
			begun = true
			feeds.follow(all)
		}
		select {
		case <-all.Outdated:
		case <-t.Term.Done():
			return
		}
	}
}

// keepTrying tries until it succeeds, since no message may be given up. It fails only if the term ends.
func (t *Triggers) keepTrying(what string, try func() error) error {
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		err := try()
		if err == nil {
			return t.Term.Err()
		}
		t.Term.Setback(err, what)
		if err := task.Sleep(t.Term, pause); err != nil {
			return err
		}
	}
}

func (t *Triggers) prepare() (err error) {
	if err := t.Store.PrepareTriggers(t.Term); err != nil {
		// Retention must not wait for streams for which only it can make room.
		if _, errTray := t.Store.Triggers.State(t.Term); errors.Is(errTray, streams.ErrNoStream) && (task.Lasting(err) || errors.Is(err, streams.ErrFull)) {
			t.closeBacklog()
		}
		return err
	}
	if t.began, err = t.look(); err != nil {
		return err
	}
	if t.began.tray.Messages == 0 {
		t.closeBacklog()
	} else if t.refused, err = t.Refusals.IDsSince(t.Term, t.began.tray.FirstTime); err != nil && !errors.Is(err, streams.ErrNoStream) {
		return err
	}
	return t.Receipts.CatchUp(t.Term)
}

func (t *Triggers) look() (found, error) {
	tray, errTray := t.Store.Triggers.State(t.Term)
	early, errEarly := t.Store.Early.State(t.Term)
	choices, errChoices := t.Store.Choices.State(t.Term)
	receipts, errReceipts := t.Store.Receipts.State(t.Term)
	t.earlyEnd.Advance(early.Last)
	t.choicesEnd.Advance(choices.Last)
	return found{tray, early, choices, receipts}, errors.Join(errTray, errEarly, errChoices, errReceipts)
}

func (f found) created() [4]schemas.Time {
	return [...]schemas.Time{f.tray.Created, f.early.Created, f.choices.Created, f.receipts.Created}
}

// checkStreams ends the term if the sequences that it knows mean nothing any more.
func (t *Triggers) checkStreams() error {
	now, err := t.look()
	if err == nil && now.created() != t.began.created() {
		err = errors.Join(errors.New("a stream of the triggers has been made anew"), streams.ErrNoStream)
	}
	if errors.Is(err, streams.ErrNoStream) {
		t.Term.End(err)
	}
	return err
}

func (t *Triggers) addLanes(machines []string) {
	lanes := maps.Clone(*t.lanes.Load())
	var added []*lane
	for _, machine := range machines {
		if lanes[machine] == nil {
			lanes[machine] = newLane(t, machine)
			added = append(added, lanes[machine])
		}
	}
	t.lanes.Store(&lanes) // before they look at anything, so that they miss nothing that comes later
	for _, l := range added {
		t.Term.Go(l.run)
	}
}

func (t *Triggers) lane(machine string) *lane { return (*t.lanes.Load())[machine] }

func (t *Triggers) begin() {
	t.Term.Go(t.storeEvents)
	t.Term.Go(t.followTray)
	t.Term.Every(2*time.Second, func() { t.Term.Setback(t.checkStreams(), "checking the triggers' streams") })
	lanes := *t.lanes.Load()
	t.Term.Go(func() {
		for _, l := range lanes {
			if l.dealt.Await(t.Term, t.began.tray.Last) != nil {
				return
			}
		}
		t.closeBacklog()
	})
}

// followTray wakes each lane that a message has come for.
func (t *Triggers) followTray() {
	from, prefix := streams.Cursor{From: t.began.tray.Last + 1, HeadersOnly: true}, topology.Arrived(t.Namespace, "")
	t.Term.End(t.Store.Triggers.Follow(t.Term, from, func(m *streams.Message) bool {
		if m == nil {
			return true
		}
		if l := t.lane(topology.Unescape(strings.TrimPrefix(m.Subject, prefix))); l != nil { // else it will look when it begins
			l.hear(m.Seq)
		}
		return true
	}))
}

// AwaitBacklog returns once the messages that came while nobody led have been dealt with, or after some patience.
func (t *Triggers) AwaitBacklog() {
	const patience = 5 * time.Second
	select {
	case <-t.backlog:
	case <-time.After(patience):
	case <-t.Term.Done():
	}
}

// Notice is shown each record that the term commits, since an early message may be waiting for it.
func (t *Triggers) Notice(record *stored.Record) {
	if l := t.lane(record.Machine); l != nil {
		l.notice(record)
	}
}

// Clear returns once any message that has started or answered a run of some trees has its receipt. It waits for no other
// round, which may be waiting for the room that a purge would make.
func (t *Triggers) Clear(ctx context.Context, runs []string) error {
	select {
	case <-t.backlog:
	case <-ctx.Done():
		return ctx.Err()
	case <-t.Term.Done():
		return t.Term.Err()
	}
	for _, l := range *t.lanes.Load() {
		if moving := *l.moving.Load(); !slices.ContainsFunc(runs, func(run string) bool { return moving[run] }) {
			continue
		}
		if err := l.between(ctx, t.Term.Err); err != nil {
			return err
		}
	}
	return t.Term.Err()
}

// Erase returns once the triggers' streams hold nothing of some purged trees: neither the messages that they have taken,
// nor their events. Retention leaves the events, as it does in the outbox.
func (t *Triggers) Erase(ctx context.Context, marks []index.Mark) error {
	purged := map[string]schemas.Time{}
	for _, m := range marks {
		if !m.Expired {
			purged[m.Root] = max(purged[m.Root], m.Purged)
		}
	}
	machines := t.Catalog.Triggers().Machines
	if len(purged) == 0 || machines == nil {
		return nil
	}
	tray, err := t.Store.Triggers.State(ctx)
	if err != nil {
		return err
	}
	// Whoever erases holds up trimming and backups, so a lane that is far behind is waited for another time.
	const patience = 5 * time.Second
	patient, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for _, machine := range machines {
		l := t.lane(machine)
		if l == nil {
			return store.ErrHeld
		}
		l.hear(tray.Last)
		err := l.dealt.Await(patient, tray.Last)
		if err == nil {
			err = l.between(patient, func() error { return l.erase(purged) })
		}
		if err != nil && patient.Err() != nil && ctx.Err() == nil {
			return store.ErrHeld
		} else if err != nil {
			return err
		}
	}
	return nil
}
