package sim

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/engine/reducer"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/spec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// answer gives one field. No other has its text, which is also its request's id.
type answer struct {
	run, field, text string
	visit            int
	letter           *letter // or nil, if it goes by the API
	landed           *account
	// read is the record by whose basis it goes, in place of its visit, and seq is that of the event in which it has landed.
	read *stored.Record
	seq  int
	// verdict is set for an approval. If it is unfit, its arguments are.
	verdict map[string]any
	unfit   bool
}

// answers is what people and other systems send, when they are asked and when they are not.
var answers = feature{
	reaches: []string{
		"person's answer taken", "event taken", "answer by the API", "answer passed to a descendant", "answer beat a deadline that had passed",
		"answer by its basis taken",
	},
	begin: func(m *mesh) {
		m.onEvent(func(r revision, e *schemas.Event) {
			switch {
			case e.Type == schemas.EventWaiting:
				for _, field := range e.Fields {
					m.oblige(r, e, field)
				}
			case e.Type == schemas.EventDelegate && slices.Contains(hookNames, e.Agent) && r.chart.hears() && m.chance(50):
				m.after(m.within(20*time.Millisecond), func() { m.answer(r.id, "pings", 0) })
			}
		})
		m.onRevision(func(r revision) {
			if m.chance(m.storm.stray / 2) {
				m.after(m.within(time.Second), func() {
					m.answer(r.id, pick(m.dice, "ok", "ok", "pings", "pings", "verdict"), pick(m.dice, 0, 0, 1, 2))
				})
			}
		})
	},
}

// oblige answers a run that asks, in most cases, and at times by way of an ancestor.
func (m *mesh) oblige(r revision, e *schemas.Event, field string) {
	to, visit := r.account, pick(m.dice, 0, e.Visit)
	for to.parent != nil && m.chance(50) {
		to, visit = to.parent, 0
	}
	wait := m.within(pick(m.dice, 100*time.Millisecond, time.Second, 6*time.Second))
	if left := e.Due.Sub(m.clock()); left > 0 && left < 6*time.Second && m.chance(50) {
		wait = left - m.within(4*m.latency)
	}
	if m.chance(85) {
		m.after(wait, func() { m.answerTo(r.record, to.id, field, visit) })
	}
}

func (m *mesh) answer(run, field string, visit int) { m.answerTo(nil, run, field, visit) }

// answerTo may name the basis of the record that has asked, if the answer names a visit.
func (m *mesh) answerTo(asked *stored.Record, run, field string, visit int) {
	const most = 60
	l := &m.ledger
	if len(l.answers) >= most {
		return
	}
	a := &answer{run: run, field: field, visit: visit, text: m.name(pick(m.dice, "a", "b"))}
	l.answers = append(l.answers, a)
	body := m.reply(a)
	if m.chance(30) {
		m.reach("answer by the API")
		request := protocol.AnswerRequest{Run: run, Visit: visit, Request: a.text, Who: "by " + a.text, Given: protocol.Given{Text: map[string]string{field: body}}}
		if asked != nil && visit != 0 && len(l.answers)%2 == 0 {
			a.read, request.Visit, request.Basis = asked, 0, reducer.Basis(asked)
			a.visit = asked.Path.Count // the run may have moved on since it asked
		}
		m.ask(run, topology.APIAnswer, &request, func(err error) {
			must(err != nil || a.landed != nil, durable, "answer %s is acknowledged, and has not been taken", a.text)
		})
		return
	}
	message := &nats.Msg{Subject: ns.Answer(run, field), Data: []byte(body)}
	if visit != 0 {
		message.Header = nats.Header{protocol.VisitHeader: {strconv.Itoa(visit)}}
	}
	a.letter = &letter{answer: a}
	m.submit(message, a.letter)
}

// whichAnswer finds the one that an event tells of. An event names a request, or a place in the inbox if the answer
// has been passed on. Otherwise it is among those up to which the record has now read the inbox.
func (r revision) whichAnswer(e *schemas.Event) (found *answer) {
	written := codec.Text(e.Written[e.Fields[0]].Inline)
	for _, a := range r.answers {
		switch item := a.letter; {
		case item == nil:
			if a.text == e.Request {
				return a
			}
		case e.Request != "":
			if strings.HasPrefix(e.Request, "inbox-") && number(e.Request) == strconv.FormatUint(item.seq, 10) {
				return a
			}
		case a.run != r.id || a.field != e.Fields[0] || a.landed != nil || item.seq <= r.inboxRead || item.seq > r.record.Inbox.Seq:
		case a.visit != 0 && a.visit != r.number || a.field == "ok" && item.stamp < r.entered:
		default:
			inEvent := func(a *answer) bool { return written == a.text || strings.Contains(written, strconv.Quote(a.text)) }
			if found == nil || inEvent(a) && !inEvent(found) || inEvent(a) == inEvent(found) && item.seq < found.letter.seq {
				found = a
			}
		}
	}
	return found
}

func (r revision) answered(e *schemas.Event) {
	a := r.whichAnswer(e)
	must(a != nil && a.field == e.Fields[0], once, "an answer lands twice, or where it may not")
	// A request that is sent again after a purge is new to the next run with that id.
	must(a.landed == nil || a.letter == nil && a.landed.root() != r.root(), once, "answer %s lands twice", a.text)
	must(r.under(a.run), owners, "answer %s lands outside the run that it names", a.text)
	must(a.visit == 0 || a.visit == r.number, owners, "an answer lands in another visit than it names")
	must(a.letter != nil || e.Who == "by "+a.text, readable, "the history does not say who gave answer %s", a.text)
	must(strings.Contains(schemas.JSON(e.Written[a.field].Inline), strconv.Quote(a.text)), readable, "the history does not have answer %s", a.text)
	if a.read != nil {
		r.reach("answer by its basis taken")
		unread := func(other *answer) bool {
			return other.landed == r.account && other.field == "pings" && other.seq > a.read.Seq
		}
		must(!slices.ContainsFunc(r.answers, unread), owners, "answer %s lands after an event that its sender has not read", a.text)
	}
	a.landed, a.seq = r.account, e.Seq
	if a.run != r.id {
		r.reach("answer passed to a descendant")
	}
	if spec.IsQuestion(a.field) {
		r.replied(a)
		return
	}
	if a.field == "pings" && r.chart.hears() {
		r.reach("event taken")
	} else {
		r.reach("person's answer taken")
		must(r.state.asks("user", a.field), owners, "a person writes %s, which the state does not ask for", a.field)
		must(!r.wasAnswered && (a.letter == nil || a.letter.stamp >= r.entered), owners, "an answer lands that is not the visit's first, or is older than the visit")
		r.wasAnswered = true
		if slices.ContainsFunc(r.state.edges, func(timed edge) bool { return timed.after > 0 && r.entered.Add(timed.after) < e.Time }) {
			r.reach("answer beat a deadline that had passed")
		}
	}
	r.write(a.field, a.text, "")
	r.decided = ""
}

// checkAnswersBefore looks for an answer that a timed edge has passed over.
func (r revision) checkAnswersBefore(due schemas.Time) {
	if r.asked == 0 || r.wasAnswered || r.migrated || r.clockWentBack {
		return
	}
	for _, a := range r.answers {
		meant := a.run == r.id && (a.visit == 0 || a.visit == r.number) || a.visit == 0 && r.under(a.run) && r.root().askers() == 1
		must(!meant || a.field != "ok" || a.letter == nil || a.letter.stamp <= r.asked || a.letter.stamp >= due, onTime, "a timed edge passes over answer %s", a.text)
	}
}

// askers counts the runs of a tree that have ever waited for a person.
func (a *account) askers() (count int) {
	if a.hasAsked {
		count++
	}
	for _, child := range a.children {
		count += child.askers()
	}
	return count
}
