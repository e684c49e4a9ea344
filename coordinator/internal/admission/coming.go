package admission

import (
	"slices"

	"github.com/stagebell/stagebell/internal/stored"
)

// A start's key is known only in its step, and steps overtake each other. So the inbox says which starts it has
// acknowledged, and none that came later is given a place until those have theirs in line.

// Expect notes a start that the inbox has taken or, with no run, the first of some that it has passed over.
func (ks *Keys) Expect(machine, run string, arrival stored.Arrival) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.machine(machine).coming.add(member{arrival, run}.place())
}

// Forget undoes [Keys.Expect], once the start has been dealt with.
func (ks *Keys) Forget(machine, run string, arrival stored.Arrival) {
	ks.mu.Lock()
	defer ks.mu.Unlock()
	ks.arrived(ks.machine(machine), member{Arrival: arrival, run: run})
}

func (ks *Keys) arrived(m *machineKeys, start member) {
	if i, found := m.coming.find(start); found {
		m.coming.cut(i)
	}
	for len(m.blocked) > 0 && !m.blocks(m.blocked[0].Arrival) {
		first := m.blocked[0]
		m.blocked[0], m.blocked = blocked{}, m.blocked[1:]
		first.then()
	}
}

func (m *machineKeys) blocks(arrival stored.Arrival) bool {
	return len(m.coming) > 0 && compareArrivals(m.coming[0].Arrival, arrival) < 0
}

func (m *machineKeys) block(arrival stored.Arrival, then func()) {
	i, _ := slices.BinarySearchFunc(m.blocked, arrival, func(b blocked, a stored.Arrival) int { return compareArrivals(b.Arrival, a) })
	m.blocked = slices.Insert(m.blocked, i, blocked{arrival, then})
}

// blocks reports whether a line's first must wait, and then has the line looked at again when it need not.
func (ks *Keys) blocks(m *machineKeys, k *key, first stored.Arrival) bool {
	if k.Digest == 0 || !m.blocks(first) {
		return false
	}
	if k.blocked != first {
		k.blocked = first
		m.block(first, func() {
			k.blocked = stored.Arrival{}
			ks.pump(m, k, "")
		})
	}
	return true
}
