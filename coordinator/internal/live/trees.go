package live

import (
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/internal/task"
	"github.com/stagebell/stagebell/schemas"
)

// link ties a child's row to its tree.
type link struct {
	parent, root string
	takes        stored.Names
	open         bool
}

// relate takes a head into a run's tree. Newer means that it is of a revision that the row did not have.
func (t *Table) relate(r *row, head stored.Head, newer bool) {
	if r.link == nil && head.Parent != "" {
		r.link = &link{parent: t.name(head.Parent), root: t.name(head.Root)}
	}
	if r.link != nil {
		t.setOpen(r, !head.Status.Ended())
		r.link.takes = head.Takes
		if root := t.rows[r.link.root]; root != nil && t.grown[root] < r.origin {
			t.grown[root] = r.origin
			t.signal(root.id())
		}
	} else if newer {
		t.signal(r.id())
	}
	if r.flags.Has(stored.Asks) {
		t.signalAsked(r)
	}
}

func (t *Table) signal(key string) {
	for _, moved := range t.moved[key] {
		task.Signal(moved)
	}
}

// askedKey is where those who listen for a run's questions are, among those who listen for moves. It is no run's id.
func askedKey(run string) string { return "?" + run }

func (t *Table) signalAsked(r *row) {
	for depth := 0; r != nil && depth <= schemas.MaxNesting; r, depth = t.rows[r.link.parent], depth+1 {
		t.signal(askedKey(r.id()))
		if r.link == nil {
			break
		}
	}
}

// name returns a run's id in memory that the table may keep.
func (t *Table) name(run string) string {
	if r := t.rows[run]; r != nil {
		return r.id()
	}
	return strings.Clone(run)
}

func (t *Table) setOpen(r *row, open bool) {
	if r.link == nil || r.link.open == open {
		return
	}
	r.link.open = open
	if open {
		t.open[r.link.root]++
	} else {
		t.open[r.link.root]--
		if t.open[r.link.root] == 0 {
			delete(t.open, r.link.root)
		}
	}
}

// Open counts the runs of a live tree that have not ended.
func (t *Table) Open(root string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return 1 + t.open[root]
}

// Ancestors returns a run's, nearest first.
func (t *Table) Ancestors(run string) []string {
	ancestors, _ := t.Lineage(run)
	return ancestors
}

// Lineage is [Table.Ancestors], and says whether those are all. A table that is not complete may lack some, and
// none is known beyond a revision with no head until that has been read.
func (t *Table) Lineage(run string) (ancestors []string, whole bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.rows[run]
	for ; r != nil && !r.unread && r.link != nil && len(ancestors) <= schemas.MaxNesting; r = t.rows[r.link.parent] {
		ancestors = append(ancestors, r.link.parent)
	}
	return ancestors, r != nil && !r.unread || r == nil && t.finished
}

// Doomed reports whether the work of a run's children is to be cancelled, since it or an ancestor is ending.
// A compensation is not, nor is anything beneath it. Seq is a revision in which such work was under way:
// a table that has not come so far may not know of a retry.
func (t *Table) Doomed(run string, seq uint64) bool {
	if t.Watched() < seq {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for r, depth := t.rows[run], 0; r != nil && depth <= schemas.MaxNesting; r, depth = t.rows[r.link.parent], depth+1 {
		if r.flags.Has(stored.Ending) {
			return true
		}
		if r.link == nil || r.flags.Has(stored.Undo) {
			break
		}
	}
	return false
}

// Undoes reports whether a run is a compensation, or is beneath one.
func (t *Table) Undoes(run string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for r, depth := t.rows[run], 0; r != nil && r.link != nil && depth <= schemas.MaxNesting; r, depth = t.rows[r.link.parent], depth+1 {
		if r.flags.Has(stored.Undo) {
			return true
		}
	}
	return false
}

// Takes returns the fields that a child could take, if the table is sure of them and it has no children.
func (t *Table) Takes(run string) stored.Names {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.rows[run]; r != nil && r.link != nil && t.finished && !r.flags.Has(stored.HasChildren) {
		return r.link.takes
	}
	return 0
}

// Moved is signalled whenever a tree has a revision after the one given, until stop is called.
func (t *Table) Moved(root string, after uint64) (_ <-chan struct{}, stop func()) {
	moved := make(chan struct{}, 1)
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.rows[root]; r != nil && max(r.origin, t.grown[r]) > after {
		task.Signal(moved)
	}
	t.moved[root] = append(t.moved[root], moved)
	return moved, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if rest := slices.DeleteFunc(t.moved[root], func(c chan struct{}) bool { return c == moved }); len(rest) > 0 {
			t.moved[root] = rest
		} else {
			delete(t.moved, root)
		}
	}
}

// Asked is signalled whenever a run or a descendant has a revision in which it asks a person, until stop is called.
func (t *Table) Asked(run string) (_ <-chan struct{}, stop func()) { return t.Moved(askedKey(run), 0) }

// AsksNobody reports whether the table is sure that a live run has no question for a person, and no child that could.
func (t *Table) AsksNobody(run string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.rows[run]
	return r != nil && t.finished && !r.ended && !r.flags.Has(stored.Asks) && !r.flags.Has(stored.HasChildren)
}
