// Package index is the leader's table of all runs: one small row each, built from the heads of their
// records. It serves listings and holds the timers. Nothing in it is stored.
package index

import (
	"cmp"
	"container/heap"
	"slices"
	"strings"
	"sync"

	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// Index is safe for concurrent use.
type Index struct {
	mu        sync.Mutex
	rows      map[string]*row
	ordered   []*row // by start, once the index is complete
	removed   int    // rows in ordered that are no longer in rows
	places    map[Place]*place
	summons   int
	summoning map[*row]struct{}
	timers    timers
	sooner    chan struct{}
	complete  chan struct{}
	sorted    bool
}

// Place is where runs can stand.
type Place struct {
	Machine, State string
	Status         schemas.Status
}

type place struct {
	Place
	runs int
}

type row struct {
	id      string
	place   *place // nil once removed
	seq     uint64
	started schemas.Time
	due     schemas.Time
	summons int32
	timer   int32 // place in the heap, while due is set
}

// New returns an empty index.
func New() *Index {
	return &Index{
		rows: map[string]*row{}, places: map[Place]*place{}, summoning: map[*row]struct{}{},
		sooner: make(chan struct{}, 1), complete: make(chan struct{}),
	}
}

// Update takes the head of one of a run's revisions, unless a later one is known.
func (x *Index) Update(run string, seq uint64, head kvcontext.Head) {
	x.mu.Lock()
	defer x.mu.Unlock()
	r := x.rows[run]
	if r != nil && r.seq > seq {
		return
	}
	if r != nil && r.started != head.Started {
		x.remove(r)
		r = nil
	}
	if r == nil {
		r = &row{id: strings.Clone(run), started: head.Started}
		x.rows[r.id] = r
		x.insert(r)
	} else {
		r.place.runs--
	}
	x.setSummons(r, head.Summons)
	r.seq, r.place = seq, x.placeOf(head)
	r.place.runs++
	x.setDue(r, head.Due)
}

func (x *Index) placeOf(head kvcontext.Head) *place {
	p := x.places[Place{head.Machine, head.State, head.Status}]
	if p == nil {
		p = &place{Place: Place{strings.Clone(head.Machine), strings.Clone(head.State), schemas.Status(strings.Clone(string(head.Status)))}}
		x.places[p.Place] = p
	}
	return p
}

func compare(a, b *row) int {
	if a.started != b.started {
		return cmp.Compare(a.started, b.started)
	}
	return strings.Compare(a.id, b.id)
}

func (x *Index) insert(r *row) {
	i := len(x.ordered)
	if x.sorted && i > 0 && compare(x.ordered[i-1], r) > 0 {
		i, _ = slices.BinarySearchFunc(x.ordered, r, compare)
	}
	x.ordered = slices.Insert(x.ordered, i, r)
}

// Remove forgets a run that no longer exists.
func (x *Index) Remove(run string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if r := x.rows[run]; r != nil {
		x.remove(r)
	}
}

func (x *Index) remove(r *row) {
	delete(x.rows, r.id)
	x.setDue(r, 0)
	r.place.runs--
	r.place = nil
	x.setSummons(r, 0)
	if x.removed++; x.removed > len(x.rows) {
		x.ordered, x.removed = slices.DeleteFunc(x.ordered, func(r *row) bool { return r.place == nil }), 0
	}
}

// Finish says that every run has been seen.
func (x *Index) Finish() {
	x.mu.Lock()
	defer x.mu.Unlock()
	slices.SortFunc(x.ordered, compare)
	x.sorted = true
	close(x.complete)
}

// Complete is closed by Finish.
func (x *Index) Complete() <-chan struct{} { return x.complete }

// Lacks reports whether the index is complete, and has no such run.
func (x *Index) Lacks(run string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.sorted && x.rows[run] == nil
}

// Summons is how many summons all records have out.
func (x *Index) Summons() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.summons
}

// Summoning lists the runs that have a summon out, and have not changed since before a revision.
func (x *Index) Summoning(before uint64) (runs []string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for r := range x.summoning {
		if r.seq < before {
			runs = append(runs, r.id)
		}
	}
	return runs
}

// List returns up to limit runs of a complete index, newest first, that match the non-empty parts of
// filter. If after is not nil, they follow that one.
func (x *Index) List(filter Place, after *schemas.Summary, limit int) []schemas.Summary {
	x.mu.Lock()
	defer x.mu.Unlock()
	matching, left := map[*place]bool{}, 0
	for _, p := range x.places {
		if p.runs > 0 && cmp.Or(filter.Machine, p.Machine) == p.Machine && cmp.Or(filter.State, p.State) == p.State &&
			cmp.Or(filter.Status, p.Status) == p.Status {
			matching[p], left = true, left+p.runs
		}
	}
	end := len(x.ordered)
	if after != nil {
		end, _ = slices.BinarySearchFunc(x.ordered, &row{id: after.ID, started: after.Started}, compare)
	}
	list := []schemas.Summary{}
	var last *place
	var matches bool
	for i := end - 1; i >= 0 && len(list) < min(limit, left); i-- {
		r := x.ordered[i]
		if r.place != last {
			last, matches = r.place, matching[r.place]
		}
		if matches {
			list = append(list, schemas.Summary{ID: r.id, Machine: last.Machine, Status: last.Status, State: last.State, Started: r.started})
		}
	}
	return list
}

func (x *Index) setSummons(r *row, n int) {
	if n > 0 && r.summons == 0 {
		x.summoning[r] = struct{}{}
	} else if n == 0 && r.summons > 0 {
		delete(x.summoning, r)
	}
	x.summons, r.summons = x.summons+n-int(r.summons), int32(n)
}

func (x *Index) setDue(r *row, due schemas.Time) {
	if r.due == due {
		return
	}
	if r.due != 0 {
		heap.Remove(&x.timers, int(r.timer))
	}
	if r.due = due; due == 0 {
		return
	}
	if heap.Push(&x.timers, r); r.timer == 0 {
		select {
		case x.sooner <- struct{}{}:
		default:
		}
	}
}
