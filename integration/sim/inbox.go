package sim

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// letter is a message for the inbox: a start, an answer or, with neither, one that must be refused.
type letter struct {
	start  *start
	answer *answer

	// These are set once it is stored.
	seq              uint64
	stamp            schemas.Time
	subject, body    string
	refused, trimmed bool
	// refuser has refused it, while ledThen led.
	refuser, ledThen *inmemory.Conn
}

// letterHeader tells the ledger which letter a stored message is.
const letterHeader = "Sim-Letter"

// inbox holds that a message leaves the inbox only when it has taken effect or is among the refusals, and that each does leave.
var inbox = feature{
	reaches: []string{"start refused", "answer refused", "nonsense refused", "inbox replayed"},
	begin: func(m *mesh) {
		l := &m.ledger
		m.onNote(inmemory.Stored, topology.InboxStream(ns), func(n *inmemory.Note) {
			item := l.letters[n.Header.Get(letterHeader)]
			item.seq, item.stamp, item.subject, item.body = n.Seq, n.Time, n.Subject, string(n.Data)
			l.inbox = append(l.inbox, item)
			m.logf(item.run(), "the inbox stores %d: %s %s", n.Seq, n.Subject, n.Data)
			if item.start != nil {
				item.start.sent++
			}
		})
		m.onNote(inmemory.Stored, topology.RefusedStream(ns), func(n *inmemory.Note) {
			var r schemas.Refusal
			sound(json.Unmarshal(n.Data, &r))
			for _, item := range l.inbox {
				if item.stamp == r.Time && item.subject == r.Subject && item.body == string(r.Body) {
					m.logf(item.run(), "message %d is refused: %s", item.seq, r.Reason)
					item.refused, item.refuser, item.ledThen = true, n.Conn, m.leader
					m.reach(item.kind() + " refused")
				}
			}
		})
		m.onRevision(func(r revision) {
			for _, item := range l.inbox {
				isItsOnly := item.start != nil && item.start == r.start && item.start.sent == 1 && len(r.past) == 1
				must(!isItsOnly || !item.refused || l.clockWentBack || item.refuser != item.ledThen, posted, "start %d is refused, and then takes effect", item.seq)
			}
		})
		waiting := func(seq uint64) int {
			return slices.IndexFunc(l.inbox, func(item *letter) bool { return item.seq == seq })
		}
		removed := uint64(0)
		m.onNote(inmemory.Removed, topology.InboxStream(ns), func(n *inmemory.Note) {
			item := l.inbox[waiting(n.Seq)]
			m.trace.about, removed, item.trimmed = item.run(), max(removed, n.Seq), true
			must(item.dealtWith(), posted, "%s %d is trimmed from the inbox, and has neither taken effect nor been refused", item.kind(), n.Seq)
		})
		m.onTakeover(func() {
			if i := waiting(removed + 1); i >= 0 && l.inbox[i].dealtWith() {
				m.reach("inbox replayed")
			}
		})
		m.owes(func() { must(waiting(removed+1) < 0, posted, "message %d stays in the inbox", removed+1) })
		if m.chance(2 * m.storm.stray) {
			m.after(m.within(m.storm.lasts), func() {
				subject := pick(m.dice, ns.Start(machines[0]), ns.Input("nothing", ""), ns.Answer("nobody", "ok"))
				m.submit(&nats.Msg{Subject: subject, Data: []byte("{")}, &letter{})
			})
		}
	},
}

func (item *letter) kind() string {
	switch {
	case item.start != nil:
		return "start"
	case item.answer != nil:
		return "answer"
	}
	return "nonsense"
}

func (item *letter) run() string {
	switch {
	case item.start != nil:
		return item.start.ID
	case item.answer != nil:
		return item.answer.run
	}
	return ""
}

func (item *letter) dealtWith() bool {
	return item.refused || item.start != nil && item.start.lives > 0 || item.answer != nil && item.answer.landed != nil
}

// submit sends a message to the inbox, once.
func (m *mesh) submit(message *nats.Msg, item *letter) {
	name := m.name("")
	m.ledger.letters[name] = item
	if message.Header == nil {
		message.Header = nats.Header{}
	}
	message.Header.Set(letterHeader, name)
	m.goes(func() func() {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		var ack struct{ Seq uint64 }
		if reply, err := m.client.RequestMsgWithContext(ctx, message); err == nil {
			_ = json.Unmarshal(reply.Data, &ack) // then it has no sequence
		}
		return func() {
			must(ack.Seq == 0 || ack.Seq == item.seq, durable, "a message is acknowledged that is not stored")
		}
	})
}
