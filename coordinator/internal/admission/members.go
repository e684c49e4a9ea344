package admission

import (
	"cmp"
	"slices"

	"github.com/stagebell/stagebell/coordinator/internal/live"
	"github.com/stagebell/stagebell/internal/stored"
)

// member names a run in a line.
type member struct {
	stored.Arrival
	run string
}

func memberAt(p *live.Place) member { return member{p.Arrival, p.Run} }

// place returns one for a member that has no row in the table yet.
func (m member) place() *live.Place { return &live.Place{Run: m.run, Arrival: m.Arrival} }

func compareArrivals(a, b stored.Arrival) int {
	return cmp.Or(cmp.Compare(a.Time, b.Time), cmp.Compare(a.Seq, b.Seq))
}

func compareMembers(a *live.Place, b member) int {
	return cmp.Or(compareArrivals(a.Arrival, b.Arrival), cmp.Compare(a.Run, b.run))
}

// members are in the order of their arrival. Changes at either end take no time.
type members []*live.Place

func (ms members) find(m member) (int, bool) { return slices.BinarySearchFunc(ms, m, compareMembers) }

func (ms *members) add(p *live.Place) {
	i, _ := ms.find(memberAt(p))
	*ms = slices.Insert(*ms, i, p)
}

func (ms *members) cut(i int) *live.Place {
	all := *ms
	p := all[i]
	if i < len(all)/2 {
		copy(all[1:], all[:i])
		all[0], *ms = nil, all[1:]
	} else {
		*ms = slices.Delete(all, i, i+1)
	}
	if len(*ms) == 0 {
		*ms = nil
	}
	return p
}
