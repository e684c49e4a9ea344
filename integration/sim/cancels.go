package sim

import (
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// cancels has operators cancel runs at any depth. Once that is acknowledged, nothing beneath is begun but to undo.
var cancels = feature{
	reaches: []string{"cancel acknowledged", "tree cancelled at work"},
	begin: func(m *mesh) {
		m.onRevision(func(r revision) {
			chance := m.storm.operator / 5
			if r.parent != nil {
				chance *= 2
			}
			if !r.background() && m.meddles(chance) {
				m.after(m.soon(), func() { m.cancelWith(pick(m.dice, r.account, r.root()), m.chance(25)) })
			}
		})
		m.onEvent(func(r revision, e *schemas.Event) {
			if e.Type != schemas.EventDelegate || r.attempts[e.Call].call.forUndo() || !r.attempts[e.Call].left || r.clockWentBack {
				return
			}
			for a := r.account; a.parent != nil && !a.undoes; a = a.parent {
				at := a.parent.cancelled
				must(at == 0 || e.Time <= at, halted, "%s calls %s after the cancel of %s was acknowledged", short(r.id), e.Agent, short(a.parent.id))
			}
		})
	},
}

func (m *mesh) cancel(a *account) { m.cancelWith(a, false) }

func (m *mesh) cancelWith(a *account, noUndo bool) {
	a.doomed, m.ledger.cancelAsked[a.id] = true, m.ledger.cancelAsked[a.id] || noUndo
	m.ask(a.id, topology.APICancel, &protocol.CancelRequest{Run: a.id, NoUndo: noUndo}, func(err error) {
		if err != nil || len(m.ledger.lives[a.id]) > 1 {
			return
		}
		m.reach("cancel acknowledged")
		must(a.wasCancelled || noUndo && a.leftIn != 0, durable, "a cancel is acknowledged that is not stored")
		if a.record.Ending == schemas.StatusCancelled && a.cancelled == 0 {
			a.cancelled = m.clock()
		}
		if noUndo && a.record.Fate == stored.FateLeave {
			a.leftAt = m.clock()
		}
		if len(a.children) > 0 && !a.ended {
			m.reach("tree cancelled at work")
		}
	})
}

// cancelAll ends the runs of a quiet mesh that still wait, or are held, each once. It reports whether there were any.
func (m *mesh) cancelAll() (found bool) {
	for _, a := range m.ledger.order {
		if a.parent == nil && (!a.ended || a.held) && !a.background() && !a.swept {
			m.reach("run left waiting")
			m.cancel(a)
			a.swept, found = true, true
		}
	}
	return found
}
