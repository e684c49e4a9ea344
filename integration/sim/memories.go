package sim

import (
	"context"
	"slices"
	"time"

	"github.com/stagebell/stagebell/internal/bus"
	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// note is an entry that a call has been made to remember in its root's own thread.
type note struct {
	key string
	// visit is the root's when the call went out. Sure means that the entry has been acknowledged.
	visit int
	sure  bool
}

// memories has some calls of root runs remember an entry, and those of forks recall. A fork must have what its
// source had remembered before the visit that it begins in, and nothing of that visit or a later one.
var memories = feature{
	reaches: []string{"fork recalls its source", "fork is spared a later entry"},
	begin: func(m *mesh) {
		m.onJob(func(j *job) {
			a, t := m.ledger.find(j.Run, j.Token)
			if a.parent != nil || a.background() || j.Thread != a.id || !t.open || !m.chance(90) {
				return
			}
			if fork := m.ledger.forks[a.id]; fork != nil {
				m.useMemory(j, protocol.OpRecall, func(reply *protocol.Reply) { m.checkRecalled(a, fork, reply.Entries) })
				return
			}
			n := &note{key: j.Key, visit: a.number}
			a.notes = append(a.notes, n)
			m.useMemory(j, protocol.OpRemember, func(*protocol.Reply) { n.sure = true })
		})
	},
}

// useMemory makes one request for a call, and hands over the reply if it is carried out.
func (m *mesh) useMemory(j *job, op protocol.Op, done func(*protocol.Reply)) {
	w := protocol.Write{V: schemas.Version, Op: op, Token: j.Token, Holder: memoryHolder}
	w.Memory = &protocol.MemoryRequest{Namespace: "notes", Last: schemas.MaxMemoryEntries, Input: j.id}
	m.goes(func() func() {
		var reply protocol.Reply
		message, err := bus.Request(context.Background(), m.client, topology.Write(ns, j.Agent, j.Run), codec.Pack(&w), time.Second)
		return func() {
			if err == nil && codec.Unpack(message.Data, &reply) == nil && reply.Verdict == protocol.VerdictGo {
				m.trace.about = j.Run
				done(&reply)
			}
		}
	})
}

// memoryHolder sends those requests. It is no worker.
const memoryHolder = "memory"

func (m *mesh) checkRecalled(a *account, fork *repair, entries []protocol.MemoryEntry) {
	if m.ledger.clockWentBack || len(m.ledger.lives[fork.source.id]) > 1 || m.ledger.forks[fork.source.id] != nil || fork.source.parent != nil {
		return
	}
	for _, e := range entries {
		earlier := func(n *note) bool { return n.key == e.Key && n.visit < fork.visit }
		must(slices.ContainsFunc(fork.source.notes, earlier), remembered, "%s recalls what is not older than its visit", a.id)
		m.reach("fork recalls its source")
	}
	for _, n := range fork.notes {
		if n.visit >= fork.visit {
			m.reach("fork is spared a later entry")
			continue
		}
		must(slices.ContainsFunc(entries, func(e protocol.MemoryEntry) bool { return e.Key == n.key }), remembered, "%s has forgotten an entry", a.id)
	}
}
