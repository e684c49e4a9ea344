package sim

import (
	"slices"
	"time"

	"github.com/stagebell/stagebell/schemas"
)

// queued is a summon in the work queue.
type queued struct {
	*schemas.Summon
	deliveries int
	due        time.Duration // of the next delivery
	gone       bool
}

// enqueue stores a summon. A first one may be lost; one that is resent is stored only if the first is gone.
func (m *mesh) enqueue(s *schemas.Summon) {
	if s.Resent && m.find(s.Run, s.Token) != nil || !s.Resent && m.fault(m.storm.drop, "summon dropped") {
		return
	}
	if s.Resent {
		m.tally["summon resent"]++
	}
	q := &queued{Summon: s}
	m.queue = append(m.queue, q)
	if m.fault(m.storm.delay, "no free worker") {
		m.offer(q, m.within(8*time.Second))
	} else {
		m.offer(q, m.within(5*time.Millisecond))
	}
}

func (m *mesh) find(run, token string) *queued {
	if i := slices.IndexFunc(m.queue, func(q *queued) bool { return !q.gone && q.Token == token && q.Run == run }); i >= 0 {
		return m.queue[i]
	}
	return nil
}

// offer hands a summon out after a wait, unless it is acked or offered anew before then.
func (m *mesh) offer(q *queued, wait time.Duration) {
	q.due = m.now + wait
	m.after(wait, func() {
		if !q.gone && q.due == m.now {
			q.deliveries++
			m.offer(q, leaseLength)
			m.hire(q)
		}
	})
}

func (m *mesh) ack(q *queued) {
	q.gone = q.gone || !m.fault(m.storm.drop, "ack dropped")
}

// withdraw purges a cancelled call's summon, and tells its worker. Neither needs to arrive.
func (m *mesh) withdraw(run, token string) {
	m.send(func() {
		for q := m.find(run, token); q != nil; q = m.find(run, token) {
			q.gone = true
		}
		for _, j := range m.jobs {
			if j.Token == token && j.Run == run {
				j.later(0, j.stop)
			}
		}
	})
}

// loseQueue makes the stream anew, which ends the term. Busy workers know nothing of it.
func (m *mesh) loseQueue() {
	m.fault(100, "queue lost")
	for _, q := range m.queue {
		q.gone = true
	}
	if m.leader != nil {
		m.crash()
	}
}
