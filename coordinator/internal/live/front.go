package live

import (
	"hash/maphash"
	"slices"
	"strings"

	"github.com/stagebell/stagebell/internal/stored"
)

var seed = maphash.MakeSeed()

func hashOf(life string) uint32 { return uint32(maphash.String(seed, life)) }

// Part notes where a small value's part is in the bucket, or a revision that carries some.
func (t *Table) Part(tree stored.Tree, seq uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	seqs, known := t.parts[tree]
	if !known {
		tree.Root, tree.Life = t.name(tree.Root), strings.Clone(tree.Life)
	}
	t.parts[tree] = append(seqs, seq)
}

// Forget drops the runs that have ended, as far as the index has them.
func (t *Table) Forget(through uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.joined { // the scan could bring an older revision back
		return
	}
	for ; len(t.ended) > 0; t.ended[0], t.ended = nil, t.ended[1:] {
		r := t.ended[0]
		if t.rows[r.id()] != r || !r.ended {
			continue
		}
		if r.seq > through {
			return
		}
		t.remove(r)
	}
}

// Kept is about how many entries of the bucket are still needed.
func (t *Table) Kept() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.live + t.keptParts
}

// Standing is one entry that must stay in the bucket: a live run's newest revision or, with no Run, a tree's part.
type Standing struct {
	Seq  uint64
	Run  string
	Tree *stored.Tree
}

// Lives reports whether a tree's root has not ended.
func (t *Table) Lives(tree *stored.Tree) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lives(tree)
}

func (t *Table) lives(tree *stored.Tree) bool {
	root := t.rows[tree.Root]
	// Of a revision with no head, nothing is known until it has been read.
	return root != nil && !root.ended && (root.life == hashOf(tree.Life) || root.started == 0)
}

// Front returns what stands in the bucket up to a sequence, in no order, and all the runs that have children. It
// forgets the parts there: those that stand are to be copied.
func (t *Table) Front(through uint64) (standing []Standing, parents []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, r := range t.rows {
		if !r.ended && r.seq <= through {
			standing = append(standing, Standing{Seq: r.seq, Run: r.id()})
		}
		if r.flags.Has(stored.HasChildren) {
			parents = append(parents, r.id())
		}
	}
	t.keptParts = 0
	for tree, seqs := range t.parts {
		lives := t.lives(&tree)
		if lives {
			t.keptParts += len(seqs)
		}
		seqs = slices.DeleteFunc(seqs, func(seq uint64) bool {
			if seq <= through && lives {
				standing = append(standing, Standing{Seq: seq, Tree: &tree})
			}
			return seq <= through
		})
		t.parts[tree] = seqs
		if len(seqs) == 0 {
			delete(t.parts, tree)
		}
	}
	return standing, parents
}
