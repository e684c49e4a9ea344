// Package live is the leader's table of the bucket's runs: one small row each, built from the heads of their
// records. It serves listings, holds the timers, and knows the shape of each tree. Nothing in it is stored.
package live

import (
	"container/heap"
	"context"
	"strings"
	"sync"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// Table is safe for concurrent use.
type Table struct {
	mu        sync.Mutex
	rows      map[string]*row
	places    map[Place]*place
	summons   int
	summoning map[*row]struct{}
	timers    timers
	sooner    chan struct{}
	complete  chan struct{}
	finished  bool
	open      map[string]int             // descendants that have not ended, by root
	moved     map[string][]chan struct{} // by root
	watched   task.Mark
}

type row struct {
	id    string
	place *place
	seq   uint64
	// treeSeq is the last revision of any run in the tree. Only a root has it.
	treeSeq uint64
	link    *link // nil for a root
	started schemas.Time
	due     schemas.Time
	summons int32
	timer   int32 // place in the heap, while due is set
	flags   stored.Flags
}

// New returns an empty table.
func New() *Table {
	return &Table{
		rows: map[string]*row{}, places: map[Place]*place{}, summoning: map[*row]struct{}{},
		open: map[string]int{}, moved: map[string][]chan struct{}{},
		sooner: make(chan struct{}, 1), complete: make(chan struct{}),
	}
}

// Update takes the head of one of a run's revisions, unless a later one is known.
func (t *Table) Update(run string, seq uint64, head stored.Head) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.rows[run]
	if r != nil && r.seq > seq {
		return
	}
	if r != nil && r.started != head.Started {
		t.remove(r)
		r = nil
	}
	if r == nil {
		r = &row{id: strings.Clone(run), started: head.Started}
		t.rows[r.id] = r
	}
	t.setSummons(r, head.Summons)
	r.seq, r.flags = seq, head.Flags
	t.relate(r, head)
	r.move(t.placeOf(head))
	t.setDue(r, head.Due)
}

// Remove forgets a run that no longer exists.
func (t *Table) Remove(run string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.rows[run]; r != nil {
		t.remove(r)
	}
}

func (t *Table) remove(r *row) {
	delete(t.rows, r.id)
	t.setOpen(r, false)
	t.setDue(r, 0)
	r.move(nil)
	t.setSummons(r, 0)
}

// Advance says that the table has every revision up to a sequence that the watch was to bring.
func (t *Table) Advance(seq uint64) { t.watched.Advance(seq) }

// Watched is that sequence.
func (t *Table) Watched() uint64 { return t.watched.Reached() }

// Await returns once the watch has brought a revision.
func (t *Table) Await(ctx context.Context, seq uint64) error { return t.watched.Await(ctx, seq) }

// Finish says that every run has been seen.
func (t *Table) Finish() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.finished = true
	close(t.complete)
}

// Complete is closed by Finish.
func (t *Table) Complete() <-chan struct{} { return t.complete }

// Lacks reports whether the table is complete, and has no such run.
func (t *Table) Lacks(run string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.finished && t.rows[run] == nil
}

// Summons is how many summons all records have out.
func (t *Table) Summons() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.summons
}

// Summoning lists the runs that have a summon out, and have not changed since before a revision.
func (t *Table) Summoning(before uint64) (runs []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for r := range t.summoning {
		if r.seq < before {
			runs = append(runs, r.id)
		}
	}
	return runs
}

func (t *Table) setSummons(r *row, n int) {
	if n > 0 && r.summons == 0 {
		t.summoning[r] = struct{}{}
	} else if n == 0 && r.summons > 0 {
		delete(t.summoning, r)
	}
	t.summons, r.summons = t.summons+n-int(r.summons), int32(n)
}

func (t *Table) setDue(r *row, due schemas.Time) {
	if r.due == due {
		return
	}
	if r.due != 0 {
		heap.Remove(&t.timers, int(r.timer))
	}
	if r.due = due; due == 0 {
		return
	}
	if heap.Push(&t.timers, r); r.timer == 0 {
		task.Signal(t.sooner)
	}
}
