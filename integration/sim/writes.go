package sim

import (
	"slices"
	"strings"
	"time"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/protocol"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/testkit/inmemory"
	"github.com/stagebell/stagebell/internal/topology"
	"github.com/stagebell/stagebell/schemas"
)

// holder is one delivery of a summon, as its writes show it.
type holder struct {
	name   string
	worker *worker
	since  time.Time
	tokens int64 // the most that it has reported
	// troubled is when the verdict on a claim was last dropped or delayed.
	troubled time.Time
	// again means that it has claimed a call which another may have had.
	again bool
	// claims counts those that have arrived, and denials those that were not granted.
	claims, denials int
	// settled means that a leader has told it to go on, and it has not given the call back.
	settled, released bool
}

// write is one that has reached a coordinator.
type write struct {
	protocol.Write
	agent   string
	account *account
	attempt *attempt // or nil, if the write is an impostor's
	holder  *holder
}

// writes tells the ledger what workers send, checks the verdicts, and has impostors send more.
var writes = feature{
	reaches: []string{
		"impostor", "foreign write refused", "former holder refused", "late write refused", "worker stopped by an ancestor",
		"claim held back for a live worker", "claim told to wait", "summon given back", "old summon claimed",
	},
	begin: func(m *mesh) {
		type asker struct {
			of      *inmemory.Conn
			replyTo string
		}
		open, senders, claims := map[asker]*write{}, map[string]*worker{}, map[string]*holder{}
		m.onNote(inmemory.Sent, "", func(n *inmemory.Note) {
			if w := m.workers[n.Conn]; w != nil {
				senders[n.Reply] = w
			} else if w := open[asker{n.Conn, n.Subject}]; w != nil {
				var reply protocol.Reply
				sound(codec.Unpack(n.Data, &reply))
				m.checkVerdict(w, &reply, n.Conn)
			}
		})
		m.onNote(inmemory.Delivered, "", func(n *inmemory.Note) {
			if kindOf(n.Subject) == "write" {
				if w := m.ledger.wrote(n, senders[n.Reply]); w.Holder != memoryHolder {
					open[asker{n.Conn, n.Reply}] = w
					if w.Op == protocol.OpClaim {
						claims[n.Reply] = w.holder
					}
				}
			}
		})
		m.onNote(inmemory.Struck, "", func(n *inmemory.Note) {
			if kindOf(n.Subject) == "write" && n.Fault != inmemory.MessageRepeated {
				m.ledger.accounts[topology.Split(n.Subject)[2]].troubled = time.Now()
			} else if h := claims[n.Subject]; h != nil && n.Fault != inmemory.MessageRepeated { // it gives no sign of life until it has its verdict
				h.troubled = time.Now()
			}
		})
		m.onJob(func(j *job) {
			if m.fault(3*m.storm.stray, "impostor") {
				m.impersonate(j)
			}
		})
	},
}

// impersonate answers a call as another agent, or with the token of an earlier run of the same id.
func (m *mesh) impersonate(j *job) {
	w, agent := protocol.Write{V: schemas.Version, Token: j.Token, Holder: "impostor", Output: &schemas.Value{Inline: "forged"}}, "stranger"
	if m.chance(50) {
		agent, w.Token = j.Agent, "0-"+number(j.Token)
	}
	sound(m.client.PublishRequest(topology.Write(ns, agent, j.Run), m.client.NewInbox()+".1", codec.Pack(&w)))
}

func (l *ledger) wrote(n *inmemory.Note, sender *worker) *write {
	tokens := topology.Split(n.Subject)
	w := &write{agent: tokens[1]}
	sound(codec.Unpack(n.Data, &w.Write))
	w.account, w.attempt = l.find(tokens[2], w.Token)
	t := w.attempt
	if t == nil || t.call.callee != w.agent || w.Holder == memoryHolder {
		w.attempt = nil
		return w
	}
	if i := slices.IndexFunc(t.holders, func(h *holder) bool { return h.name == w.Holder }); i >= 0 {
		w.holder = t.holders[i]
	} else {
		w.holder = &holder{name: w.Holder, worker: sender, since: time.Now()}
		t.holders = append(t.holders, w.holder)
	}
	h := w.holder
	w.account.spend(max(w.Usage.Tokens()-h.tokens, 0))
	h.tokens = max(h.tokens, w.Usage.Tokens())
	switch w.Op {
	case protocol.OpResult:
		t.results = append(t.results, &w.Write)
	case protocol.OpClaim:
		// This is the one exception to counting once. A record knows the total of a call's present holder
		// only, so a former holder whose old claim arrives again has its total counted again.
		if t.claimant != nil && t.claimant != h {
			w.account.spend(h.tokens)
			t.granted = nil
		}
		t.claimant, h.again, h.claims = h, h.again || w.Again, h.claims+1
		t.call.unsure = t.call.unsure || w.Again
	case protocol.OpRelease:
		l.reach("summon given back")
		h.released, t.call.unsure = true, true
	}
	return w
}

func (m *mesh) checkVerdict(w *write, reply *protocol.Reply, from *inmemory.Conn) {
	t, h, claim := w.attempt, w.holder, w.Op == protocol.OpClaim
	if t == nil {
		must(reply.Verdict != protocol.VerdictGo, owners, "an impostor is told to go on")
		if reply.Verdict == protocol.VerdictInvalid {
			m.reach("foreign write refused")
		}
		return
	}
	m.trace.about = w.account.id
	if w.Op != protocol.OpAlive && w.Op != protocol.OpGet && reply.Verdict != protocol.VerdictLater || reply.Verdict == protocol.VerdictTaken {
		m.logf(w.account.id, "%s says %s to the %s of %s (again: %t) for #%s of %s",
			from.Name, reply.Verdict, opName(w.Op), nameOf(h.worker.conn)+h.name[strings.IndexByte(h.name, '-'):], w.Again, number(w.Token), short(w.account.id))
	}
	stalled := reply.Verdict == protocol.VerdictLater && reply.Reason != "" // the claim's commit may yet find room
	// One that is in the record bars the former holder, even if an ancestor then has it wait.
	recorded := slices.ContainsFunc(slices.Concat(w.account.record.Calls, w.account.record.Stopping), func(c stored.Call) bool { return c.Holder == h.name })
	if claim && reply.Verdict != protocol.VerdictGo && !stalled && !recorded {
		h.denials++
	}
	switch reply.Verdict {
	case protocol.VerdictDone:
		must(!t.open, durable, "a worker is told that its call is closed, and the record has it open")
		if w.Op != protocol.OpResult || t.taken != h.name {
			m.reach("late write refused")
		}
	case protocol.VerdictLater:
		m.reach(map[bool]string{true: "claim told to wait", false: "worker stopped by an ancestor"}[claim])
	case protocol.VerdictTaken:
		m.reach(map[bool]string{true: "claim held back for a live worker", false: "former holder refused"}[claim])
		m.ledger.checkTaken(w)
	case protocol.VerdictGo:
		h.settled = h.settled || w.Op == protocol.OpAlive || claim
		if claim && w.Again && t.claimant == h {
			t.granted = h
		} else if claim {
			m.reach("old summon claimed")
		}
	}
}

func opName(op protocol.Op) protocol.Op {
	if op == protocol.OpResult {
		return "result"
	}
	return op
}

// checkTaken has no excuse in a change of leader, or in a lost queue.
func (l *ledger) checkTaken(w *write) {
	h := w.holder
	troubled := slices.ContainsFunc([]time.Time{h.troubled, h.worker.troubled, w.account.troubled, l.leaderHeld}, func(until time.Time) bool {
		return until.After(h.since.Add(-l.mesh.lease))
	})
	must(!h.settled || h.released || troubled || l.clockMoved, slow, "%s has lost its call, though it never missed a sign of life", h.name)
}
