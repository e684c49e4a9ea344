package scenario

import (
	"fmt"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/schemas"
)

func (p *play) step(m *Move) {
	switch {
	case m.Expect != nil:
		p.compare(m.Expect, false)
	case m.Wait != nil:
		end := p.world.Now.Add(time.Duration(*m.Wait))
		p.until(end)
		p.world.Now = end
	case m.Trigger != "":
		p.message(m)
	case m.Cancel:
		p.must(m, p.world.Apply(p.id, reducer.Cancel{}))
	case m.Retry:
		p.must(m, p.world.Apply(p.id, reducer.Retry{}))
	default:
		p.answer(m)
	}
}

// answer goes to the first run that waits for its first field, or else to the root.
func (p *play) answer(m *Move) {
	run, err := p.world.View(p.id)
	if !p.must(m, err) {
		return
	}
	id, open := p.id, slices.DeleteFunc(run.Waiting, func(w schemas.Waiting) bool { return w.From == schemas.FromAgent })
	if i := slices.IndexFunc(open, func(w schemas.Waiting) bool { return nameOf(w) == m.Answer[0].Name }); i >= 0 {
		id = open[i].Run
	}
	record, err := p.world.Record(id)
	if !p.must(m, err) {
		return
	}
	offers := p.offers(p.set.Callee(record.Machine).Runs(false), m.Answer)
	for _, w := range open {
		if offer, given := offers[w.Tool]; given && w.Run == id {
			offers[w.Field] = offer
			delete(offers, w.Tool)
		}
	}
	p.judge(m, "answer", p.world.Apply(id, reducer.Answer{Fields: offers, Stamp: p.world.Now}))
}

// judge compares what has come of a step's answer or message with what the step expects.
func (p *play) judge(m *Move, what string, refusal error) {
	switch {
	case m.Refused == nil && refusal != nil:
		p.must(m, fmt.Errorf("the %s was refused: %w", what, refusal))
	case m.Refused != nil && refusal == nil:
		p.report(&m.Refused, nil, "the %s was taken, and not refused", what)
		p.halted = true
	case refusal != nil:
		p.compareText(&m.Refused, "the reason for the refusal", m.Refused, refusal.Error())
	}
}
