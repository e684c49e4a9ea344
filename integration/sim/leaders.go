package sim

import (
	"bytes"
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/stagebell/stagebell/coordinator"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/streams"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/internal/web"
	"github.com/stagebell/stagebell/schemas"
	"github.com/stagebell/stagebell/subjects"
)

// seatLease is how long a leader may act after it has written its seat.
const seatLease = 5 * time.Second

// process is one life of a coordinator.
type process struct {
	conn    *inmemory.Conn
	stop    context.CancelFunc
	stopped bool
	ports   *web.Ports
	// seated is when the server last stored its claim to lead.
	seated time.Time
}

// found starts the first coordinator, which applies the definitions.
func (m *mesh) found(sources []schemas.Source) {
	leading := make(chan struct{})
	first := m.startCoordinator(sources, leading)
	select {
	case <-leading:
		first.seated, m.leader = time.Now(), first.conn
	case <-time.After(patience):
		must(false, ends, "the first coordinator does not come to lead")
	}
}

func (m *mesh) startCoordinator(sources []schemas.Source, leading chan<- struct{}) *process {
	ctx, stop := context.WithCancel(context.Background())
	p, live := &process{conn: m.net.Connect(m.name("coordinator")), stop: stop, ports: new(web.Ports)}, m.chance(10)
	m.coordinators[p.conn] = p
	config := coordinator.Config{
		Ports: p.ports, Lease: m.lease, Sources: sources, Heard: func(string) bool { return live }, Log: zerolog.New(processLog{m, p.conn}).Level(zerolog.InfoLevel),
	}
	opened := p.conn.Streams(ns)
	if until := m.ledger.rebuiltAt; time.Now().Before(until) {
		opened.Archive = slowArchive{opened.Archive, until}
	} else if m.folder != "" && m.chance(85) {
		m.reach("index kept in a folder")
		config.Index = m.folder
	}
	m.processes.Go(func() {
		defer p.conn.Crash()
		c, err := coordinator.StartOn(ctx, p.conn, config, opener(opened))
		if err != nil {
			m.post(func() { must(p.stopped, ends, "a coordinator cannot start: %v", err) })
			return
		}
		defer c.Close()
		if leading != nil {
			select {
			case <-c.Leading():
				close(leading)
			case <-ctx.Done():
			}
		}
		<-ctx.Done()
	})
	return p
}

func opener(opened *streams.Streams) func(context.Context, subjects.Namespace) (*streams.Streams, error) {
	return func(context.Context, subjects.Namespace) (*streams.Streams, error) { return opened, nil }
}

// processLog puts a process's log into the trace.
type processLog struct {
	m    *mesh
	conn *inmemory.Conn
}

func (l processLog) Write(line []byte) (int, error) { return l.WriteLevel(zerolog.NoLevel, line) }

func (l processLog) WriteLevel(level zerolog.Level, line []byte) (int, error) {
	text := string(bytes.TrimSpace(line))
	if !crashed(l.conn) {
		l.m.post(func() {
			l.m.logf("", "%s logs %s", l.conn.Name, text)
			must(level != zerolog.ErrorLevel || l.m.coordinators[l.conn] == nil, intact, "a coordinator has given up on something: %s", text)
		})
	}
	return len(line), nil
}

// leaders has coordinators stand by, and strikes the one that leads when it has most to lose.
var leaders = feature{
	reaches: []string{
		"leader crashed", "leader crashed before a commit", "leader crashed between commit and dispatch", "leader crashed while it dispatched",
		"leader stopped", "leader frozen", "leader cut off", "leader disconnected", "takeover", "rival leader wrote", "rival leader's summon queued",
		"summon resent", "summon handed straight to a worker", "post lost with its leader", "index kept in a folder",
	},
	begin: func(m *mesh) {
		for range pick(m.dice, 0, 1, 1, 1) {
			m.startCoordinator(nil, nil)
		}
		m.onNote(inmemory.Stored, topology.MetaStream(ns), func(n *inmemory.Note) {
			if n.Subject != topology.Meta(ns, "leader") || bytes.Contains(n.Data, []byte(`"holder":""`)) {
				return
			}
			m.coordinators[n.Conn].seated = time.Now()
			if m.leader != nil && m.leader != n.Conn {
				m.reach("takeover")
				for _, hear := range m.on.takeover {
					hear()
				}
			}
			m.leader = n.Conn
		})
		m.onNote(inmemory.Sent, topology.RunStream(ns), func(n *inmemory.Note) {
			p := m.coordinators[n.Conn]
			if p != nil && n.Conn != m.leader {
				m.reach("rival leader wrote")
			}
			if p != nil && m.fault(m.storm.leader/8, "leader crashed before a commit") {
				m.end(p, true)
			}
		})
		m.onNote(inmemory.Stored, topology.RunStream(ns), func(n *inmemory.Note) {
			switch p := m.coordinators[n.Conn]; {
			case p == nil:
			case m.fault(m.storm.leader/8, "leader crashed between commit and dispatch"):
				m.end(p, true)
			case m.IntN(1000) < m.storm.leader/3:
				m.strike(p)
			case m.IntN(1000) < m.storm.leader/3:
				m.after(m.within(pick(m.dice, 2*m.latency, time.Second)), func() { m.strike(p) })
			}
		})
		m.onNote(inmemory.Stored, topology.SummonStream(ns), func(n *inmemory.Note) {
			if n.Conn != m.leader {
				m.reach("rival leader's summon queued")
			}
		})
		m.onNote(inmemory.Sent, "", m.dispatched)
		m.onNote(inmemory.Sent, topology.SummonStream(ns), m.dispatched)
	},
}

// dispatched checks what a coordinator sends on the strength of a record.
func (m *mesh) dispatched(n *inmemory.Note) {
	p := m.coordinators[n.Conn]
	switch kind := kindOf(n.Subject); {
	case p == nil:
		return
	case kind == "summon", strings.HasSuffix(n.Subject, ".direct") && n.Reply != "":
		if kind != "summon" {
			m.reach("summon handed straight to a worker")
		}
		s := new(schemas.Summon)
		sound(codec.Unpack(n.Data, s))
		if s.Resent {
			m.reach("summon resent")
		}
		m.ledger.checkSummon(s, n.Conn)
		if m.fault(m.storm.leader/5, "leader crashed while it dispatched") {
			m.after(m.within(m.latency), func() { m.end(p, true) })
		}
	case kind == "event":
		var e schemas.Event
		sound(json.Unmarshal(n.Data, &e))
		if e.Seq == 0 { // it is of no run
			return
		}
		must(m.ledger.accounts[e.Run] != nil && e.Seq <= m.ledger.accounts[e.Run].seq, durable, "an event is published that is not stored")
	case kind != "cancel", strings.HasPrefix(topology.Split(n.Subject)[3], protocol.RepeatPrefix): // any coordinator may ask for a reset
		return
	}
	must(time.Since(p.seated) < seatLease, seated, "%s sends %s, %s after it last wrote its seat", n.Conn.Name, n.Subject, time.Since(p.seated))
}

func (m *mesh) strike(p *process) {
	d := m.within(pick(m.dice, 2*time.Second, 12*time.Second, 12*time.Second))
	switch {
	case m.fault(400, "leader frozen"):
		p.conn.Freeze(d)
	case m.fault(300, "leader cut off"):
		p.conn.Cut(d)
	case m.fault(400, "leader disconnected"):
		d /= 3
		p.conn.Disconnect(d)
	case m.fault(600, "leader crashed"):
		m.end(p, true)
		return
	case m.fault(1000, "leader stopped"):
		m.end(p, false)
		return
	}
	m.logf("", "       %s, for %s", p.conn.Name, d)
	m.ledger.leaderHeld = time.Now().Add(d)
	m.after(d, func() {})
}

// end stops a coordinator, and has another started soon.
func (m *mesh) end(p *process, crash bool) {
	if crash {
		p.conn.Crash()
	}
	if !p.stopped {
		m.logf("", "       %s", p.conn.Name)
		p.stopped = true
		p.stop()
		m.after(m.within(pick(m.dice, 100*time.Millisecond, 4*time.Second)), func() { m.startCoordinator(nil, nil) })
	}
}
