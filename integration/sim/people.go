package sim

import (
	"strconv"
	"time"

	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/schemas"
)

const maxErrands = 5

// react is what people, other systems and operators do on seeing a revision.
func (m *mesh) react(record *schemas.Record, events []schemas.Event) {
	id := record.ID
	for i := range events {
		e := &events[i]
		if e.Type == schemas.EventWaiting && len(m.inbox) < 12 {
			for _, field := range e.Fields {
				if visit := pick(m.dice, 0, e.Visit); m.chance(80) {
					m.after(m.within(pick(m.dice, time.Second, 6*time.Second, 90*time.Second)), func() { m.answer(id, field, visit) })
				}
			}
		}
		if e.Type == schemas.EventFailed && record.Parent == nil && m.errands < maxErrands && m.chance(65) {
			m.errands++
			m.command(letter{run: id, message: reducer.Retry{Fields: m.overrides(), Failed: record.Updated}})
		}
	}
	if m.chance(m.storm.stray) {
		m.after(m.within(time.Second), func() { m.answer(id, pick(m.dice, "ok", "ok", "pings", "pings", "verdict"), pick(m.dice, 0, 0, 1, 2)) })
	}
	if m.errands < maxErrands && m.chance(m.storm.operator) {
		m.errands++
		m.after(m.within(pick(m.dice, 50*time.Millisecond, 2*time.Second)), func() { m.meddle(m.ledger.accounts[id]) })
	}
}

func (m *mesh) answer(run, field string, visit int) {
	seq := len(m.inbox)
	request, text := strconv.Itoa(seq), "p"+strconv.Itoa(seq)
	if field != "pings" {
		text = pick(m.dice, "a", "b")
	}
	a := &answer{field: field, text: text, request: request, visit: visit, stamp: m.clock()}
	m.ledger.accounts[run].answers = append(m.ledger.accounts[run].answers, a)
	m.submit(letter{run: run, message: reducer.Answer{
		Fields: map[string]reducer.Offer{field: {Value: schemas.Value{Inline: text}, Text: true}},
		Stamp:  a.stamp, Visit: visit, Request: request, Place: schemas.Place{Stream: 1, Seq: uint64(seq + 1)},
	}})
}

func (m *mesh) overrides() map[string]reducer.Offer {
	if m.chance(30) {
		return nil
	}
	return map[string]reducer.Offer{"x": {Value: schemas.Value{Inline: "1"}, Text: true}}
}

func (m *mesh) command(item letter) {
	m.send(func() {
		if m.leader != nil {
			m.leader.post(item)
		}
	})
}

func (m *mesh) meddle(a *account) {
	switch m.IntN(5) {
	case 0:
		a.doomed = true
		m.command(letter{run: a.id, message: reducer.Cancel{}})
	case 1:
		m.fork(a)
	default:
		m.command(letter{run: a.id, message: reducer.Migrate{Catalog: 1, Reason: "migrated"}})
	}
}

func (m *mesh) fork(a *account) {
	if len(a.parks) == 0 {
		return
	}
	park, id := pick(m.dice, a.parks...), "fork"+strconv.Itoa(m.serial)
	from := m.unpack(park.packed)
	if reducer.CheckFork(from, m.unpack(m.runs[a.id].packed)) != nil {
		m.tally["fork refused"]++
		return
	}
	load := m.loader(from.Root())
	sound(reducer.Reach(from, func(value string, part int) (data []byte, err error) {
		data, err = load(value, part)
		m.values[valueKey{id, value}] = data
		return data, err
	}))
	m.ledger.expectFork(id, park)
	m.command(letter{run: id, message: reducer.Fork{From: from, Fields: m.overrides()}})
}
