package admission

import (
	"cmp"
	"slices"

	"github.com/stagebell/stagebell/internal/stored"
)

// member is a run in a line.
type member struct {
	stored.Arrival
	run string
	// stand is as its newest revision has it, and is Outside until there is one.
	stand    stored.Stand
	replaced bool
}

func compareArrivals(a, b stored.Arrival) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Seq, b.Seq))
}

func compareMembers(a, b member) int {
	return cmp.Or(compareArrivals(a.Arrival, b.Arrival), cmp.Compare(a.run, b.run))
}

// members are in the order of their arrival. Changes at either end take no time.
type members []member

func (ms members) find(m member) (int, bool) { return slices.BinarySearchFunc(ms, m, compareMembers) }

func (ms *members) add(m member) {
	i, _ := ms.find(m)
	*ms = slices.Insert(*ms, i, m)
}

func (ms *members) cut(i int) member {
	all := *ms
	m := all[i]
	if i < len(all)/2 {
		copy(all[1:], all[:i])
		all[0], *ms = member{}, all[1:]
	} else {
		*ms = slices.Delete(all, i, i+1)
	}
	if len(*ms) == 0 {
		*ms = nil
	}
	return m
}
