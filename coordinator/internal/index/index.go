// Package index is the leader's table of all runs: one small row each, built from the heads of their
// records. It serves listings and holds the timers. Nothing in it is stored.
package index

import (
	"container/heap"
	"strings"
	"sync"

	"github.com/stagebell/stagebell/kvcontext"
	"github.com/stagebell/stagebell/schemas"
)

// Index is safe for concurrent use.
type Index struct {
	mu        sync.Mutex
	rows      map[string]*row
	places    map[Place]*place
	summons   int
	summoning map[*row]struct{}
	timers    timers
	sooner    chan struct{}
	complete  chan struct{}
	finished  bool
}

type row struct {
	id      string
	place   *place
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
	}
	x.setSummons(r, head.Summons)
	r.seq = seq
	r.move(x.placeOf(head))
	x.setDue(r, head.Due)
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
	r.move(nil)
	x.setSummons(r, 0)
}

// Finish says that every run has been seen.
func (x *Index) Finish() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.finished = true
	close(x.complete)
}

// Complete is closed by Finish.
func (x *Index) Complete() <-chan struct{} { return x.complete }

// Lacks reports whether the index is complete, and has no such run.
func (x *Index) Lacks(run string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.finished && x.rows[run] == nil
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
