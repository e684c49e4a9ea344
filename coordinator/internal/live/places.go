package live

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/btree"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Place is where runs can stand. As a filter, it matches the places that agree with its non-zero parts.
type Place struct {
	Machine, State string
	Status         schemas.Status
	Asking         bool
}

func (f Place) matches(p Place) bool {
	return cmp.Or(f.Machine, p.Machine) == p.Machine && cmp.Or(f.State, p.State) == p.State &&
		cmp.Or(f.Status, p.Status) == p.Status && (p.Asking || !f.Asking)
}

// place keeps its own runs in order, so that a listing never goes through those that it leaves out.
type place struct {
	Place
	rows *btree.BTreeG[*row]
}

func (t *Table) placeOf(head stored.Head) *place {
	key := Place{head.Machine, head.State, head.Status, head.Flags.Has(stored.Asks)}
	p := t.places[key]
	if p == nil {
		key.Machine, key.State, key.Status = strings.Clone(key.Machine), strings.Clone(key.State), schemas.Status(strings.Clone(string(key.Status)))
		p = &place{key, btree.NewG(32, func(a, b *row) bool { return compare(a, b) < 0 })}
		t.places[key] = p
	}
	return p
}

func compare(a, b *row) int {
	if a.started != b.started {
		return cmp.Compare(a.started, b.started)
	}
	return strings.Compare(a.id, b.id)
}

// move takes a row to a place, or to none.
func (r *row) move(to *place) {
	if r.place == to {
		return
	}
	if r.place != nil {
		r.place.rows.Delete(r)
	}
	if r.place = to; to != nil {
		to.rows.ReplaceOrInsert(r)
	}
}

// List returns up to limit runs, newest first. If after is not nil, they follow that one.
func (t *Table) List(filter Place, after *schemas.Summary, limit int) []schemas.Summary {
	t.mu.Lock()
	defer t.mu.Unlock()
	var newest []*row
	for _, p := range t.places {
		if !filter.matches(p.Place) {
			continue
		}
		had := len(newest)
		take := func(r *row) bool {
			if had == limit && compare(r, newest[limit-1]) < 0 {
				return false
			}
			if after == nil || r.id != after.ID || r.started != after.Started {
				newest = append(newest, r)
			}
			return len(newest) < had+limit
		}
		if after == nil {
			p.rows.Descend(take)
		} else {
			p.rows.DescendLessOrEqual(&row{id: after.ID, started: after.Started}, take)
		}
		if len(newest) > had {
			slices.SortFunc(newest, func(a, b *row) int { return compare(b, a) })
			newest = newest[:min(len(newest), limit)]
		}
	}
	list := make([]schemas.Summary, len(newest))
	for i, r := range newest {
		list[i] = schemas.Summary{ID: r.id, Machine: r.place.Machine, Status: r.place.Status, State: r.place.State, Started: r.started}
	}
	return list
}

// Census counts the runs in each place that has any, in no order.
func (t *Table) Census(filter Place) (counts []schemas.Count) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, p := range t.places {
		if p.rows.Len() > 0 && filter.matches(p.Place) {
			counts = append(counts, schemas.Count{Machine: p.Machine, State: p.State, Status: p.Status, Asking: p.Asking, Runs: p.rows.Len()})
		}
	}
	return counts
}
