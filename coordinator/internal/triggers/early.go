package triggers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/trigger"
	"github.com/stagebell/stagebell/schemas"
)

// kept is what a lane knows of its messages in the stream of early ones. Their bodies stay there.
type kept struct {
	// stale means that the rest must be read again.
	stale  bool
	byKey  map[stored.MessageKey]*early
	groups map[aim]*group
	counts map[string]int // by trigger
	// needless has the sequences of those that are to be removed.
	needless []uint64
	// checked is how far the stream is known to have no others.
	checked uint64
}

// group is the messages with one aim.
type group struct {
	target  trigger.Target
	members map[*early]struct{}
}

type early struct {
	key     stored.MessageKey
	aim     aim
	trigger string
	seq     uint64
	bytes   int
	time    schemas.Time
	// root and began are those of an event's tree.
	root  string
	began schemas.Time
}

// loadEarly reads the stream, and works out each message's aim by the present triggers.
func (l *lane) loadEarly() error {
	l.count(-1, slices.Collect(maps.Keys(l.kept.groups))...)
	l.kept = kept{stale: true, checked: l.earlyEnd.Reached(), byKey: map[stored.MessageKey]*early{}, groups: map[aim]*group{}, counts: map[string]int{}}
	l.mu.Lock()
	l.answering = nil
	if l.machine != nil {
		l.answering = slices.DeleteFunc(slices.Clone(l.machine.Triggers), func(t *compiled.Trigger) bool { return !t.Answers })
	}
	l.mu.Unlock()
	err := streams.ReadPages(l.Term, l.Store.Early, topology.Early(l.Namespace, l.name), 1, math.MaxUint64, func(page []streams.Message) error {
		all := l.read(page)
		keys := make([]stored.MessageKey, len(all))
		for i, it := range all {
			keys[i] = it.Key
		}
		seen, err := l.Receipts.among(l.Term, keys)
		for i := 0; i < len(all) && err == nil; i++ {
			if it := all[i]; seen[it.Key] || l.kept.byKey[it.Key] != nil {
				l.kept.needless = append(l.kept.needless, it.seq)
			} else {
				l.decide(it)
				l.hold(it, it.seq)
			}
		}
		return err
	})
	l.kept.stale = err != nil
	l.markAllDue()
	return err
}

// checkEarly looks for messages that the lane does not know of: a write that has failed, or a former leader's, may be
// stored at any time.
func (l *lane) checkEarly() error {
	k, end := &l.kept, l.earlyEnd.Reached()
	if k.stale || end <= k.checked {
		return nil
	}
	slices.Sort(k.needless)
	err := streams.ReadPages(l.Term, l.Store.Early, topology.Early(l.Namespace, l.name), k.checked+1, end, func(page []streams.Message) error {
		for _, it := range l.read(page) {
			_, needless := slices.BinarySearch(k.needless, it.seq)
			if e := k.byKey[it.Key]; !needless && (e == nil || e.seq != it.seq) {
				k.stale = true
			}
		}
		return nil
	})
	if err == nil {
		k.checked = end
	}
	return err
}

func (l *lane) hold(it *item, seq uint64) {
	e := &early{key: it.Key, trigger: it.Trigger, seq: seq, bytes: len(it.Body), time: it.Time, root: it.Root, began: it.Began}
	var target trigger.Target
	if _, chosen := l.chosen[it.Key]; !chosen && (it.waits || it.answers()) {
		e.aim, target = it.aim(), it.effect.Target
	}
	g := l.kept.groups[e.aim]
	if g == nil {
		g = &group{target, map[*early]struct{}{}}
		l.kept.groups[e.aim] = g
		l.count(1, e.aim)
	}
	g.members[e], l.kept.byKey[e.key] = struct{}{}, e
	l.kept.counts[e.trigger]++
}

func (l *lane) release(e *early) {
	g := l.kept.groups[e.aim]
	delete(g.members, e)
	if len(g.members) == 0 {
		delete(l.kept.groups, e.aim)
		l.count(-1, e.aim)
	}
	delete(l.kept.byKey, e.key)
	l.kept.counts[e.trigger]--
	l.kept.needless = append(l.kept.needless, e.seq)
}

// keep stores the messages of a round that must wait. It fails only if the term ends.
func (l *lane) keep(items []*item) error {
	if err := l.Term.Err(); err != nil {
		return err
	}
	items = slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return !it.waits || it.early != nil })
	writes := make([]streams.Write, len(items))
	for i, it := range items {
		writes[i] = streams.Write{Subject: topology.Early(l.Namespace, l.name), Data: codec.Pack(&it.Delivery)}
	}
	return l.keepTrying("keeping a trigger's early messages", func() error {
		seqs, err := l.early.Append(l.Term, writes...)
		if errors.Is(err, streams.ErrShareFull) { // to wait would hold up the very starts that make room
			for _, it := range items {
				it.waits, it.refusal = false, fmt.Errorf("no run of %s has %s, and the message cannot wait for one: %w", l.name, it.effect.Target, err)
			}
			return nil
		}
		for i := 0; i < len(items) && err == nil; i++ {
			l.hold(items[i], seqs[i])
		}
		return err
	})
}

func (l *lane) expired(e *early) bool { return l.Clock.Now().Sub(e.time) >= trigger.EarlyAge }

func (l *lane) expire() {
	limit := l.Clock.Now().Add(-trigger.EarlyAge)
	for _, e := range l.kept.byKey {
		if e.time <= limit {
			l.markDue(e.aim)
		}
	}
}

// takeEarly takes a round of the messages whose runs have come, or whose time is up. It fails only if the term ends.
func (l *lane) takeEarly() error {
	sought := l.takeDue()
	if len(sought) == 0 {
		return nil
	}
	known, err := l.find(sought, map[aim]match{unaimed: {}})
	if err != nil {
		return err
	}
	var ripe []*early
	for a, found := range known {
		for e := range l.kept.groups[a].members {
			if a == unaimed || !found.none() || l.expired(e) {
				ripe = append(ripe, e)
			}
		}
	}
	slices.SortFunc(ripe, func(a, b *early) int { return cmp.Or(cmp.Compare(a.time, b.time), cmp.Compare(a.seq, b.seq)) })
	n := 0
	for size := 0; n < min(len(ripe), streams.MaxWrites) && size < streams.MaxWriteBytes; n++ {
		size += ripe[n].bytes
	}
	for _, e := range ripe[n:] {
		l.markDue(e.aim)
	}
	items, err := l.fetch(ripe[:n])
	if err != nil || items == nil {
		return err
	}
	return l.round(items, known)
}

func (l *lane) takeDue() map[aim]trigger.Target {
	l.mu.Lock()
	defer l.mu.Unlock()
	due := maps.Keys(l.due)
	if l.allDue {
		due = maps.Keys(l.kept.groups)
	}
	sought := map[aim]trigger.Target{}
	for a := range due {
		if g := l.kept.groups[a]; g != nil {
			sought[a] = g.target
		}
	}
	l.due, l.allDue = map[aim]bool{}, false
	return sought
}

func (l *lane) fetch(ripe []*early) (items []*item, _ error) {
	messages := make([]streams.Message, len(ripe))
	err := l.keepTrying("reading a trigger's early messages", func() error {
		var group errgroup.Group
		group.SetLimit(requestsAtOnce)
		for i, e := range ripe {
			group.Go(func() (err error) {
				messages[i], err = l.Store.Early.Get(l.Term, streams.Query{Seq: e.seq})
				return err
			})
		}
		return group.Wait()
	})
	if err != nil {
		return nil, err
	}
	for i, it := range l.read(messages) {
		if it.seq == 0 { // an earlier leader has dealt with it
			l.release(ripe[i])
		} else {
			it.early, items = ripe[i], append(items, it)
		}
	}
	return items, nil
}

// trimEarly cuts off the front that nothing is left of, and deletes the others one by one.
func (l *lane) trimEarly() error {
	if l.kept.needless == nil || l.kept.stale {
		return nil
	}
	front := slices.Max(l.kept.needless)
	for _, e := range l.kept.byKey {
		front = min(front, e.seq-1)
	}
	if slices.Min(l.kept.needless) <= front {
		if err := l.Store.Early.Purge(l.Term, topology.Early(l.Namespace, l.name), front); err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for _, seq := range l.kept.needless {
		if seq > front {
			group.Go(func() error { return l.Store.Early.Delete(l.Term, seq) })
		}
	}
	err := group.Wait()
	if err == nil {
		l.kept.needless = nil
	}
	return err
}
