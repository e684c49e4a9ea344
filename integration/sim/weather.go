package sim

import (
	"context"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
)

// storm is the chance of each kind of trouble. Each schedule leaves some kinds out, so that the others get far.
type storm struct {
	inmemory.Faults
	// These are in thousandths, for each revision or each call.
	leader, worker, server, clock int
	// These are in percent.
	failure, stray, operator int
	// poison has one call kill each worker that takes it.
	poison bool
	lasts  time.Duration
}

func (m *mesh) brew() storm {
	some := func(most int) int { return pick(m.dice, 0, most/3, most) }
	s := storm{failure: some(36), stray: some(15), operator: some(15), poison: m.chance(12), lasts: 10*time.Second + m.within(15*time.Second)}
	if m.chance(20) { // long enough for the bucket to be trimmed with no purge to urge it
		s.lasts += 25 * time.Second
	}
	if s.poison && m.chance(60) {
		return s
	}
	s.Faults = inmemory.Faults{Drop: some(12), Delay: some(12), Repeat: some(12), Unknown: some(6), Slow: some(6), Gap: some(24), Stale: some(60)}
	s.leader, s.worker, s.server, s.clock = some(36), some(90), some(24), pick(m.dice, 0, 0, 15)
	return s
}

// gentle reports whether nothing goes wrong but calls.
func (s storm) gentle() bool {
	return s.Faults == (inmemory.Faults{}) && s.leader+s.worker+s.server+s.clock == 0
}

func (m *mesh) calmed() bool { return m.storm == storm{} }

func (m *mesh) calm() {
	if !m.calmed() {
		m.logf("", "the faults stop")
		m.storm, m.moved = storm{}, time.Now()
		m.net.SetFaults(inmemory.Faults{})
	}
}

// weather is the faults of the network and the server.
var weather = feature{
	reaches: []string{
		string(inmemory.MessageDropped), string(inmemory.MessageDelayed), string(inmemory.MessageRepeated), string(inmemory.RequestSlow),
		string(inmemory.WriteLost), string(inmemory.WriteInFlight), string(inmemory.WriteUnsynced), string(inmemory.StoreFull),
		string(inmemory.ListenGap), string(inmemory.PageStale),
		"commit lost", "commit stored with no reply", "commit stored late", "summon dropped", "ack dropped", "inbox behind",
		"queue lost", "queue purged", "queue rolled back", "consumers lost", "server restarted", "clock set back", "clock set forward",
	},
	begin: func(m *mesh) {
		m.net.SetFaults(m.storm.Faults)
		time.AfterFunc(m.storm.lasts, func() { m.post(m.calm) })
		m.onNote(inmemory.Struck, "", m.struck)
		old := m.net.Copy(topology.SummonStream(ns))
		m.onRevision(func(revision) {
			if m.storm.server > 0 && m.chance(10) {
				old = m.net.Copy(topology.SummonStream(ns))
			}
			if m.IntN(1000) < m.storm.server {
				m.after(m.within(pick(m.dice, 3*m.latency, time.Second)), func() { m.spoilServer(old) })
			}
			if m.IntN(1000) < m.storm.clock {
				m.after(m.within(time.Second), m.spoilClock)
			}
		})
		m.onNote(inmemory.Sent, topology.RunStream(ns), func(*inmemory.Note) {
			if m.fault(m.storm.server/4, "server restarted") { // about when it syncs
				m.after(m.within(2*m.latency), func() { m.restart() })
			}
		})
	},
}

var commitFaults = map[inmemory.Fault]string{
	inmemory.RequestLost: "commit lost", inmemory.ReplyLost: "commit stored with no reply", inmemory.RequestLate: "commit stored late",
}

func (m *mesh) struck(n *inmemory.Note) {
	m.reach(string(n.Fault))
	switch subject := n.Subject; {
	case n.Fault == inmemory.MessageDropped && strings.HasPrefix(subject, "$JS.ACK."):
		m.reach("ack dropped")
		return
	case n.Fault == inmemory.MessageDropped && kindOf(subject) == "summon":
		m.reach("summon dropped")
	case strings.HasPrefix(subject, topology.Record(ns, "")) && commitFaults[n.Fault] != "":
		m.reach(commitFaults[n.Fault])
	case subject == topology.InboxStream(ns)+" follow":
		m.reach("inbox behind")
	case strings.HasPrefix(subject, "$JS."), strings.HasPrefix(subject, "_INBOX."), kindOf(subject) == "worker", kindOf(subject) == "coordinator":
		return
	}
	m.logf("", "FAULT: %s: %s, at %s", n.Fault, n.Subject, nameOf(n.Conn))
}

func (m *mesh) spoilServer(old inmemory.Copy) {
	switch queue := topology.SummonStream(ns); {
	case m.fault(200, "queue lost"):
		m.net.Delete(queue)
	case m.fault(200, "consumers lost"):
		m.net.DropConsumers(queue)
	case m.fault(200, "queue purged"):
		m.goes(func() func() {
			_ = m.client.Streams(ns).Queue.Purge(context.Background(), "", 0) // if it fails, there is one fault less
			return func() {}
		})
	case m.fault(350, "queue rolled back"):
		m.restart(old)
	default:
		streams := pick(m.dice, nil, []string{topology.RunStream(ns)}, []string{topology.OutboxStream(ns), topology.RefusedStream(ns), topology.ValueStream(ns)})
		d := m.within(8 * time.Second)
		m.logf("", "FAULT: the store is full for %s %v", d, streams)
		m.net.Fill(d, streams...)
		m.after(d, func() {})
	}
}

func (m *mesh) restart(rollBack ...inmemory.Copy) {
	down := m.within(3 * time.Second)
	m.net.Restart(down, rollBack...)
	for _, w := range m.workers {
		w.trouble(down)
	}
}

func (m *mesh) spoilClock() {
	if m.fault(300, "clock set back") {
		m.moveClock(-m.within(5 * time.Second))
	} else if m.fault(1000, "clock set forward") {
		m.moveClock(m.within(pick(m.dice, 10*time.Second, 2*time.Hour)))
	}
}

// kindOf returns the token after the namespace, or "".
func kindOf(subject string) string {
	rest, ours := strings.CutPrefix(subject, string(ns)+".")
	if !ours {
		return ""
	}
	kind, _, _ := strings.Cut(rest, ".")
	return kind
}

func nameOf(c *inmemory.Conn) string {
	if c == nil {
		return "the server"
	}
	return c.Name
}
