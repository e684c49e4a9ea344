package triggers

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/compiled"
	"github.com/stagebell/stagebell/internal/engine"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/trigger"
	"github.com/stagebell/stagebell/schemas"
)

// requestsAtOnce is how many refusals are stored, revisions read, or messages deleted at a time.
const requestsAtOnce = 16

// item is a message in a round.
type item struct {
	stored.Delivery
	seq   uint64
	early *early // if it is in that stream, and not in the tray

	trigger *compiled.Trigger
	effect  *trigger.Effect // nil if it is passed over
	// run is the one that it is for, as far as that is known, and others those that it fits besides. Top is its root, if it is a child.
	run, life, top string
	others         []string

	waits     bool // for its run
	refusal   error
	inHistory bool
}

func (it *item) starts() bool { return it.refusal == nil && it.effect != nil && !it.trigger.Answers }
func (it *item) answers() bool {
	return it.refusal == nil && it.effect != nil && it.trigger.Answers && !it.waits
}

// round deals with some messages for good, or has them wait. Known has what has just been found for some aims. It fails
// only if the term ends.
func (l *lane) round(all []*item, known map[aim]match) error {
	items, receipted, err := l.unseen(all)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(items, func(it *item) bool { return l.trigger(it) == nil }) { // a standby may have read an apply first
		err = l.keepTrying("reading the definitions", func() error { return l.Catalog.Refresh(l.Term) })
		if err == nil && all[0].early == nil {
			err = l.keepTrying("reading the definitions", l.refresh)
		}
		if err != nil {
			return err
		}
	}
	for _, it := range items {
		l.decide(it)
	}
	if err := l.start(items); err != nil {
		return err
	}
	unwant := l.want(items)
	defer unwant()
	if err := l.choose(items, known); err != nil {
		return err
	}
	if err := cmp.Or(l.answer(items), l.keep(items), l.refuse(items)); err != nil {
		return err
	}
	for _, it := range items {
		if !it.waits && (it.effect != nil || it.refusal != nil) {
			receipted = append(receipted, it.Key)
		}
	}
	if err := l.keepTrying("storing a trigger's receipts", func() error { return l.Receipts.add(l.Term, receipted) }); err != nil {
		return err
	}
	for _, it := range all {
		if it.early != nil && !it.waits {
			l.release(it.early)
		}
	}
	return nil
}

// unseen returns the messages that have not been dealt with, and the keys of those that an earlier term has refused.
func (l *lane) unseen(all []*item) (items []*item, refused []stored.MessageKey, err error) {
	keys := make([]stored.MessageKey, len(all))
	for i, it := range all {
		keys[i] = it.Key
	}
	var seen map[stored.MessageKey]bool
	err = l.keepTrying("reading the receipts", func() (err error) {
		seen, err = l.Receipts.among(l.Term, keys)
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	for _, it := range all {
		switch {
		case seen[it.Key], it.early == nil && l.kept.byKey[it.Key] != nil:
		case l.refused[it.Key.String()]:
			refused = append(refused, it.Key)
		default:
			items = append(items, it)
		}
		seen[it.Key] = true
	}
	return items, refused, nil
}

func (l *lane) trigger(it *item) *compiled.Trigger {
	if l.machine == nil {
		return nil
	}
	return l.machine.Trigger(it.Trigger)
}

func (l *lane) decide(it *item) {
	defer engine.Contain(&it.refusal)
	it.trigger = l.trigger(it)
	switch {
	case it.Fault != "":
		it.refusal = errors.New(it.Fault)
		return
	case it.trigger == nil:
		it.refusal = fmt.Errorf("%s no longer has this trigger", l.name)
		return
	}
	body, err := trigger.ReadBody(it.Body)
	if err == nil {
		it.effect, err = trigger.Decide(l.machine, it.trigger, trigger.Message{Body: body, Headers: it.Headers, Time: it.Time})
	}
	it.refusal = err
	if it.effect != nil {
		it.run = it.effect.Run
	}
}

// post hands some of the messages to their runs, in order, and returns once each has its verdict.
func (l *lane) post(items []*item, input func(*item) (engine.Input, bool), done func(*item, engine.Verdict)) error {
	verdicts, posted := make(chan struct{}, len(items)), 0
	for _, it := range items {
		if in, ok := input(it); ok {
			posted++
			l.Admission.Tend("triggers of "+l.name, it.run, in, func(verdict engine.Verdict) {
				it.refusal = verdict.Err(it.run)
				done(it, verdict)
				verdicts <- struct{}{}
			})
		}
	}
	for range posted {
		select {
		case <-verdicts:
		case <-l.Term.Done():
			return l.Term.Err()
		}
	}
	return nil
}

func (l *lane) start(items []*item) error {
	starting := map[string]bool{}
	for _, it := range items {
		if it.starts() {
			it.run = cmp.Or(it.run, generatedID(it.Trigger, it.Key))
			starting[it.run] = true
		}
	}
	l.moving.Store(&starting)
	arrival := func(it *item) stored.Arrival { return stored.Arrival{Time: it.Time, Seq: it.seq} }
	return l.post(items, func(it *item) (engine.Input, bool) {
		if !it.starts() {
			return engine.Input{}, false
		}
		l.Admission.Keys.Expect(l.name, it.run, arrival(it))
		return engine.Input{Message: it.effect.Start(l.name), Arrival: arrival(it)}, true
	}, func(it *item, _ engine.Verdict) { l.Admission.Keys.Forget(l.name, it.run, arrival(it)) })
}

func generatedID(trigger string, key stored.MessageKey) string {
	suffix := "-" + key.String()[:24]
	return trigger[:min(len(trigger), schemas.MaxNameLength-len(suffix))] + suffix
}

// inboxPatience is how long answers wait for the starts and answers that the inbox has acknowledged.
const inboxPatience = time.Second

// choose finds each answer's run and stores that, or has it wait, or refuses it.
func (l *lane) choose(items []*item, known map[aim]match) error {
	var open []*item
	sought := map[aim]trigger.Target{}
	for _, it := range items {
		choice, chosen := l.chosen[it.Key]
		switch {
		case !it.answers():
		case chosen:
			it.run, it.life, it.top = choice.Run, choice.Life, choice.Root
		default:
			open, sought[it.aim()] = append(open, it), it.effect.Target
		}
	}
	matches, err := l.find(sought, known)
	if err != nil {
		return err
	}
	var choices []stored.Choice
	added := map[string]int{} // to those that wait, by trigger
	for _, it := range open {
		l.settle(it, matches[it.aim()], added)
		if it.answers() {
			choices = append(choices, stored.Choice{Key: it.Key, Run: it.run, Life: it.life, Root: it.top})
		}
	}
	if choices != nil {
		err = l.keepTrying("storing a trigger's choices", func() error {
			seqs, err := l.choices.Append(l.Term, streams.Write{Subject: topology.Chosen(l.Namespace, l.name), Data: codec.Pack(choices)})
			if err == nil {
				l.choicesEnd.Advance(seqs[0])
			}
			return err
		})
	}
	if err == nil && (choices != nil || slices.ContainsFunc(items, func(it *item) bool { return it.refusal != nil })) {
		err = l.keepTrying("confirming the lead", l.Term.Confirm)
	}
	return err
}

func (l *lane) settle(it *item, found match, added map[string]int) {
	target := it.effect.Target
	behind := it.early == nil && l.kept.groups[it.aim()] != nil
	switch {
	case behind && !found.none(): // it must not overtake those that have waited for the same run
		it.waits = true
		l.markDue(it.aim())
	case len(found.live) == 1:
		it.run, it.life, it.top = found.live[0].ID, found.live[0].Life, found.live[0].Root
	case len(found.live) > 1:
		it.others = idsOf(found.live)
		it.refusal = trigger.Ambiguous(l.name, target, it.others)
	case found.ended != nil:
		it.run, it.others = found.ended[0].ID, idsOf(found.ended[1:])
		it.refusal = trigger.Late(l.name, target, it.run, found.ended[0].Status)
	case l.Clock.Now().Sub(it.Time) >= trigger.EarlyAge:
		it.refusal = trigger.Unclaimed(l.name, target)
	case it.early == nil && l.kept.counts[it.Trigger]+added[it.Trigger] >= trigger.MaxEarly:
		it.refusal = fmt.Errorf("no run of %s has %s, and the trigger already keeps its limit of %d messages that wait for one", l.name, target, trigger.MaxEarly)
	default:
		it.waits = true
	}
	if it.waits {
		added[it.Trigger]++
	}
}

func (l *lane) answer(items []*item) error {
	moving := maps.Clone(*l.moving.Load())
	for _, it := range items {
		if it.answers() {
			moving[cmp.Or(it.top, it.run)] = true
		}
	}
	l.moving.Store(&moving)
	return l.post(items, func(it *item) (engine.Input, bool) {
		if !it.answers() {
			return engine.Input{}, false
		}
		answer := reducer.Answer{Fields: it.effect.Fields, Stamp: it.Time, Request: it.Key.String(), Who: "trigger " + it.Trigger}
		return engine.Input{Message: reducer.Signal{Answer: answer, Life: it.life}}, true
	}, func(it *item, verdict engine.Verdict) {
		it.inHistory = verdict.Run.ID != "" && verdict.Tree.Life == it.life && !verdict.Run.Status.Ended()
	})
}

func (l *lane) refuse(items []*item) error {
	if err := l.Term.Err(); err != nil { // verdicts may be missing
		return err
	}
	var group errgroup.Group
	group.SetLimit(requestsAtOnce)
	for _, it := range items {
		if it.refusal != nil {
			about := schemas.Refusal{Time: it.Time, Subject: it.Subject, Machine: l.name, Run: it.run, Body: it.Body}
			cause := fmt.Errorf("trigger %s: %w", it.Trigger, it.refusal)
			if it.Root != "" {
				it.others = append(it.others, it.Root)
			}
			group.Go(func() error {
				return l.Refusals.Keep(l.Term, about, cause, it.Key.String(), it.inHistory, it.others...)
			})
		}
	}
	return group.Wait()
}
