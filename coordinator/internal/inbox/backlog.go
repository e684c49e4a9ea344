package inbox

import (
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/streams"
)

// backlog is the stretch of the inbox in which one machine's starts have been passed over, because it had
// more than its share under way. A reader of its own takes them, in order, while the rest moves on.
type backlog struct{ first, last uint64 }

// passOver takes a share for a start, or else leaves the start to its machine's backlog.
func (in *Inbox) passOver(m *message) bool {
	machine := m.about.Machine
	in.mu.Lock()
	defer in.mu.Unlock()
	b := in.backlogs[machine]
	if b == nil {
		m.shared = in.shares.TryAcquire(machine, m.weight)
		if m.shared {
			return false
		}
		b = &backlog{first: m.place.Seq}
		in.backlogs[machine] = b
		in.parts.Keys.Expect(machine, "", m.arrival())
		in.parts.Tasks.Go(func() { in.catchUp(machine, b, m.arrival()) })
	}
	b.last = m.place.Seq
	if m.named() {
		in.passed[m.about.Run] = m.place.Seq
	}
	return true
}

// catchUp returns once a backlog is empty.
func (in *Inbox) catchUp(machine string, b *backlog, front stored.Arrival) {
	p := &in.parts
	defer func() { p.Keys.Forget(machine, "", front) }()
	// reach notes that the backlog has been taken up to a sequence, and reports whether there is more.
	reach := func(seq uint64) bool {
		in.mu.Lock()
		defer in.mu.Unlock()
		b.first = max(b.first, seq+1)
		in.signal(change{backlog: machine})
		if b.first > b.last {
			delete(in.backlogs, machine)
		}
		return b.first <= b.last
	}
	filters := []string{p.Namespace.Input(machine, ""), p.Namespace.Input(machine, "*"), p.Namespace.Start(machine)}
	// It fails only when the term ends.
	_ = p.Stream.Follow(p.Tasks, streams.Cursor{From: front.Seq, Filters: filters}, func(msg *streams.Message) bool {
		if msg == nil {
			state, err := p.Stream.State(p.Tasks)
			return err != nil || reach(max(state.First, 1)-1) // someone else may have trimmed it
		}
		if !reach(msg.Seq - 1) { // the rest has been deleted
			return false
		}
		// One that cannot be read was refused at once, and never passed over.
		if m := in.read(msg); m.err == nil {
			if in.shares.Acquire(p.Tasks, machine, m.weight) != nil {
				return false
			}
			m.shared = true
			if !in.claim(m) {
				in.shares.Release(machine, m.weight)
			}
			p.Keys.Expect(machine, "", m.arrival())
			p.Keys.Forget(machine, "", front)
			front = m.arrival()
		}
		return p.Tasks.Err() == nil && reach(msg.Seq)
	})
}

// claim posts a start that was passed over, and reports false if that has been done.
func (in *Inbox) claim(m *message) bool {
	if in.posting.Acquire(in.parts.Tasks, 1) != nil {
		return false
	}
	defer in.posting.Release(1)
	in.mu.Lock()
	waits := !m.named() || in.passed[m.about.Run] == m.place.Seq
	in.mu.Unlock()
	if waits {
		in.post(m)
		in.forget(m.about.Run)
	}
	return waits
}

func (in *Inbox) forget(run string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	delete(in.passed, run)
}

// postPassed posts a run's start out of turn, if that was passed over, so that no later message overtakes it.
func (in *Inbox) postPassed(run string) {
	in.mu.Lock()
	seq := in.passed[run]
	in.mu.Unlock()
	if seq == 0 {
		return
	}
	p := &in.parts
	// It fails only when the term ends.
	_ = p.Tasks.Persist(p.Tasks, "reading the inbox", func() error {
		msg, err := p.Stream.Get(p.Tasks, streams.Query{Seq: seq})
		if err == nil && msg.Seq == 0 { // it has been dealt with, or someone else has removed it
			in.forget(run)
		} else if err == nil {
			in.claim(in.read(&msg))
		}
		return err
	})
}
