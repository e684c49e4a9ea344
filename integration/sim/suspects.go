package sim

import (
	"time"

	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// An attempt fails when this many workers have been lost with it. From aloneFrom on, it has its worker to itself.
const (
	maxLosses = 5
	aloneFrom = 3
)

// suspects has one attempt kill each worker that takes it, while healthy runs keep coming.
var suspects = feature{
	reaches: []string{"worker poisoned", "poison ran alone", "poison failed alone", "healthy call outlived the poison"},
	begin: func(m *mesh) {
		if !m.storm.poison {
			return
		}
		p := &poison{mesh: m, gentle: m.storm.gentle(), spared: m.IntN(4), arrived: map[arrival]time.Time{}}
		m.onJob(p.begun)
		m.onNote(inmemory.Delivered, "", func(n *inmemory.Note) {
			if kindOf(n.Subject) == "summon" {
				p.arrived[arrival{n.Conn, n.Subject}] = time.Now()
			}
		})
		m.onEvent(p.follow)
	},
}

type poison struct {
	*mesh
	// gentle means that workers are lost to nothing else, so that the ledger knows who is to blame.
	gentle  bool
	spared  int // calls, before one is chosen
	attempt *attempt
	deaths  int
	arrived map[arrival]time.Time
	// alone is its job, while that must have its worker to itself.
	alone      *job
	aloneSince time.Time
}

type arrival struct {
	at     *inmemory.Conn
	summon string
}

func (p *poison) begun(j *job) {
	_, t := p.ledger.find(j.Run, j.Token)
	p.spared--
	if p.attempt == nil && p.spared < 0 && j.TimeoutMS == 0 {
		p.attempt = t
	}
	if t != p.attempt {
		p.checkApart(j)
		return
	}
	if p.gentle && p.deaths >= aloneFrom {
		p.reach("poison ran alone")
		p.alone, p.aloneSince = j, time.Now()
	}
	must(!p.gentle || p.deaths < maxLosses, apart, "a call is begun after it has killed %d workers", p.deaths)
	j.takes, j.stubborn = 2*time.Second, true
	p.after(p.within(time.Second), func() {
		p.fault(1000, "worker poisoned")
		p.deaths++
		j.worker.trouble(0)
		j.worker.crash()
	})
	p.after(p.within(p.lease), p.startRun)
}

func (p *poison) checkApart(j *job) {
	if p.alone != nil && p.alone.worker == j.worker {
		arrived := p.arrived[arrival{j.worker.conn, topology.Summon(ns, j.Agent, j.Run, j.Token)}]
		must(!arrived.After(p.aloneSince), apart, "%s takes a new call beside one that has killed %d workers", j.worker.conn.Name, p.deaths)
	}
}

func (p *poison) follow(r revision, e *schemas.Event) {
	t := r.attempts[e.Call]
	switch {
	case t == nil || !p.gentle:
	case e.Error != nil && e.Error.Kind == schemas.KindWorkerLost && t.child == "":
		must(t == p.attempt, apart, "a healthy call to %s fails with the poison", e.Agent)
		p.reach("poison failed alone")
	case e.Type == schemas.EventWritten && len(t.jobs) > 1:
		p.reach("healthy call outlived the poison")
	}
}
