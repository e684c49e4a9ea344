// Package live is the leader's table of the runs that are live, or not yet in the index: one small row each, built
// from the heads of their records. It holds the timers, knows the shape of each tree, and knows what must stay in
// the bucket. Nothing in it is stored.
package live

import (
	"cmp"
	"context"
	"slices"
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
	ended     []*row // that may be forgotten once the index has them, about in the order of the bucket
	live      int
	parts     map[stored.Tree][]uint64 // the sequences of each tree's small values
	keptParts int                      // as last counted
	summons   int
	timers    timers
	sooner    chan struct{}
	complete  chan struct{}
	finished  bool
	joined    bool
	open      map[string]int             // descendants that have not ended, by root
	grown     map[*row]uint64            // the last revision of any descendant, by root
	moved     map[string][]chan struct{} // by root
	watched   task.Mark
	moves     Moves
}

// row has its pointers first, since the collector reads no further than the last.
type row struct {
	link  *link // nil for a root
	place Place
	// seq is where its newest revision is in the bucket, and origin where that was first written.
	seq, origin uint64
	started     schemas.Time
	life        uint32 // a hash
	summons     int32
	timer       int32 // its place in the heap, from 1, or 0 for none
	flags       stored.Flags
	ended       bool
	unread      bool // its revision has no head
}

func (r *row) id() string { return r.place.Run }

// New returns an empty table.
func New() *Table {
	return &Table{
		rows: map[string]*row{}, parts: map[stored.Tree][]uint64{},
		open: map[string]int{}, grown: map[*row]uint64{}, moved: map[string][]chan struct{}{},
		sooner: make(chan struct{}, 1), complete: make(chan struct{}),
	}
}

// Update takes the head of one of a run's revisions, unless a later one is known.
func (t *Table) Update(run string, seq, origin uint64, head stored.Head) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.rows[run]
	if r != nil && r.seq > seq {
		return
	}
	if r != nil && r.place.Line != nil && head.Status == "" { // a revision with no head keeps its place until it has been read
		head.Started, head.Ticket = r.started, r.place.Ticket()
	}
	if r != nil && r.started != head.Started {
		t.remove(r)
		r = nil
	}
	if r == nil {
		r = &row{place: Place{Run: strings.Clone(run)}, started: head.Started, life: hashOf(head.Life), ended: true}
		t.rows[r.id()] = r
	}
	t.setSummons(r, head.Summons)
	before := r.origin
	if r.seq != seq { // else it has been read, which does not tell whether it is a copy
		r.origin = origin
	}
	r.seq, r.flags, r.unread = seq, head.Flags, head.Status == ""
	t.relate(r, head, r.origin > before)
	t.setTicket(r, head.Machine, head.Ticket)
	t.setEnded(r, !head.Lives())
	if r.ended {
		head.Due, t.ended = 0, append(t.ended, r)
	}
	t.setDue(r, head.Due)
}

func (t *Table) setEnded(r *row, ended bool) {
	if r.ended && !ended {
		t.live++
	} else if ended && !r.ended {
		t.live--
	}
	r.ended = ended
}

// Gone says that a run did not exist at a sequence, or with 0, has no key.
func (t *Table) Gone(run string, seq uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.rows[run]; r != nil && seq == 0 {
		t.remove(r)
	} else if r != nil && r.seq <= seq { // it stays until the index knows too
		t.setEnded(r, true)
		t.setSummons(r, 0)
		t.setDue(r, 0)
		t.setTicket(r, "", stored.Ticket{})
		t.ended = append(t.ended, r)
	}
}

func (t *Table) remove(r *row) {
	delete(t.rows, r.id())
	delete(t.grown, r)
	t.setOpen(r, false)
	t.setTicket(r, "", stored.Ticket{})
	t.setDue(r, 0)
	t.setEnded(r, true)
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

// Join says that the index has every run that the complete table has missed, since it had left the bucket.
func (t *Table) Join() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.joined = true
	slices.SortFunc(t.ended, func(a, b *row) int { return cmp.Compare(a.seq, b.seq) })
}

// Known is what the table knows of one run.
type Known struct {
	// Lacks means that the table is Complete, and has no such run. Joined means that it is then in the index, or nowhere.
	Complete, Has, Lacks, Joined bool
	// Seq and Origin are those of a live run's newest revision.
	Seq, Origin uint64
}

// Look returns what the table knows of a run.
func (t *Table) Look(run string) Known {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.rows[run]
	known := Known{Complete: t.finished, Has: r != nil, Lacks: t.finished && r == nil, Joined: t.joined}
	if r != nil && !r.ended && t.finished {
		known.Seq, known.Origin = r.seq, r.origin
	}
	return known
}

// Summons is how many summons all records have out.
func (t *Table) Summons() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.summons
}

func (t *Table) setSummons(r *row, n int) {
	t.summons, r.summons = t.summons+n-int(r.summons), int32(n)
}
