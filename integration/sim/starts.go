package sim

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// start is what somebody wants run. No other has its input.
type start struct {
	protocol.StartRequest
	submitter string // or none
	// sent counts the times that it has reached the mesh, and lives the runs that it has made.
	sent, lives int
}

// starts begins runs by the API and through the inbox, and sends some starts twice, or with another input.
var starts = feature{
	reaches: []string{"start by the API", "start through the inbox", "id made by the inbox", "start repeated", "rival start", "outer run", "start of an id in the archive"},
	begin: func(m *mesh) {
		m.onNote(inmemory.Delivered, "", func(n *inmemory.Note) {
			if n.Subject == topology.API(ns, topology.APIStart) || n.Subject == topology.SubmitterAPI(ns, owner, topology.APIStart) {
				var request protocol.StartRequest
				sound(json.Unmarshal(n.Data, &request))
				m.ledger.starts[request.Input].sent++
			}
		})
		m.onArchived(func(a *account) {
			if s := a.start; s != nil && s.ID != "" && !m.calmed() && m.chance(40) {
				m.reach("start of an id in the archive")
				if m.chance(70) {
					m.send(s)
				} else {
					m.startAs(s.ID)
				}
			}
		})
		// Some come in a burst, and so share their commits.
		burst := m.within(m.storm.lasts / 2)
		for range 4 + m.IntN(5) {
			m.after(pick(m.dice, burst, m.within(m.storm.lasts/2), m.within(time.Second)), m.startRun)
		}
	},
}

func (m *mesh) startRun() { m.startAs(pick(m.dice, "", m.name("run"), m.name("run"), m.name("run"))) }

// startAs leaves an empty id to the inbox.
func (m *mesh) startAs(id string) {
	s := &start{StartRequest: protocol.StartRequest{Machine: machines[0], ID: id, Input: m.name("in")}}
	if m.chance(15) {
		s.Machine = preset
	}
	if id != "" && m.chance(20) {
		s.submitter = owner
	}
	m.ledger.starts[s.Input] = s
	m.send(s)
	switch {
	case id == "":
	case m.fault(10*m.storm.stray, "start repeated"):
		m.after(m.within(pick(m.dice, m.latency, 10*time.Second)), func() { m.send(s) })
	case m.fault(5*m.storm.stray, "rival start"):
		m.after(m.within(pick(m.dice, m.latency, 3*time.Second)), func() { m.startAs(id) })
	}
}

func (m *mesh) send(s *start) {
	if s.submitter != "" || s.ID != "" && m.chance(40) {
		m.reach("start by the API")
		m.readAs(s.submitter, s.ID, topology.APIStart, &s.StartRequest, new(json.RawMessage), func(err error) {
			a := m.ledger.accounts[s.ID]
			must(err != nil || s.lives > 0, durable, "a start is acknowledged that is not stored")
			if err != nil && m.program.catalogs[0].charts[s.Machine].keys.busy == "reject" && strings.Contains(err.Error(), "is busy") {
				m.reach("start rejected")
				return
			}
			must(err == nil || a != nil && (a.start != s || len(m.ledger.lives[s.ID]) > 1), once, "a start is refused that no other is in the way of: %v", err)
		})
		return
	}
	m.reach("start through the inbox")
	message := &nats.Msg{Subject: ns.Input(s.Machine, s.ID), Data: []byte(s.Input)}
	if m.chance(50) {
		message = &nats.Msg{Subject: ns.Start(s.Machine), Data: []byte(schemas.JSON(&s.StartRequest))}
	}
	m.submit(message, &letter{start: s})
}

// started opens the account of a root run that a start has made.
func (l *ledger) started(a *account, record *stored.Record) {
	input, _ := record.Input.Inline.(string)
	s := l.starts[input]
	must(s != nil && s.Machine == record.Machine && (s.ID == "" || s.ID == a.id), once, "a run begins that nobody has started")
	must(record.Submitter == s.submitter, owners, "a run belongs to %q, who has not started it", record.Submitter)
	s.lives++
	must(s.lives <= s.sent, once, "a start that was sent %d times has made %d runs", s.sent, s.lives)
	a.start, a.runInput = s, input
	if s.ID == "" {
		l.reach("id made by the inbox")
	}
	if outer := l.charts(record)[outerOf(record.Machine)]; outer != nil {
		l.reach("outer run")
		a.chart = outer
	}
}
