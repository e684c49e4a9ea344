package index

import (
	"context"
	"slices"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/internal/codec"
	"github.com/stagebell/stagebell/internal/stored"
	"github.com/stagebell/stagebell/schemas"
)

// Mark is a tree that has been purged, with all that is needed to erase it.
type Mark struct {
	// Seq is the mark's own. Every entry of the root's id up to it is to be erased.
	Seq  uint64 `json:"seq"`
	Root string `json:"root"`
	Life string `json:"life,omitempty"`
	// Expired says that retention has purged it.
	Expired bool `json:"expired,omitempty"`
	// The tree lived from Started, and was purged at Purged. Last is the sequence of its last revision.
	Started schemas.Time `json:"started,omitempty"`
	Purged  schemas.Time `json:"purged,omitempty"`
	Last    uint64       `json:"last,omitempty"`
	// Places has a sequence in each segment that has entries of the tree.
	Places   []uint64 `json:"places,omitempty"`
	Children []string `json:"children,omitempty"`
	Uploads  []string `json:"uploads,omitempty"`
}

// mark removes a tree's rows, and keeps what they say of where it is stored.
func (b *batch) mark(e *stored.Entry) {
	m := Mark{Seq: e.Seq, Root: e.Key}
	root := b.find(e.Key)
	if root != nil && root.Child { // another program has deleted a child's key
		b.forget(root)
		return
	}
	if record, _ := stored.Decode(e.Key, e.Data); record != nil {
		m.Life, m.Expired, m.Started, m.Purged = record.Life, record.Expired, record.Started, record.Updated
	} else if root != nil {
		m.Life, m.Started, m.Purged = root.Life, root.Started, root.Updated
	}
	b.removeTree(root, &m)
	b.run("insert or replace into marks values (?, ?)", m.Seq, codec.Pack(&m))
}

// forget removes a run that is no longer in the archive, with its tree if it is a root.
func (b *batch) forget(r *Run) {
	if r.Child {
		b.remove(r)
	} else {
		b.removeTree(r, &Mark{Seq: r.Seq, Root: r.ID, Life: r.Life})
	}
}

// removeTree fills in a mark as it goes. The root may be nil, if an erasure was cut short.
func (b *batch) removeTree(root *Run, m *Mark) {
	runs := b.runs("root = +? and born <= +?", m.Root, m.Seq)
	for _, child := range runs {
		m.Children = append(m.Children, child.ID)
	}
	if root != nil {
		runs = append(runs, root)
	}
	for _, r := range runs {
		m.Places, m.Last = append(m.Places, r.Places()...), max(m.Last, r.Seq)
		b.remove(r)
	}
	b.each("delete from parts where root = ? and seq <= ? returning seq", func(row *sqlite.Stmt) {
		m.Places = append(m.Places, uint64(row.ColumnInt64(0)))
	}, hash(m.Root), m.Seq)
	b.each("delete from uploads where root = ? and life = ? returning id", func(row *sqlite.Stmt) {
		m.Uploads = append(m.Uploads, row.ColumnText(0))
	}, m.Root, m.Life)
	slices.Sort(m.Places)
}

func (b *batch) remove(r *Run) {
	b.run("delete from runs where born = ?", r.born)
	b.inputs.removed = append(b.inputs.removed, r.born)
	b.move(r, nil)
	b.removed = true
}

// Marks returns up to limit marks before a sequence, oldest first.
func (x *Index) Marks(ctx context.Context, before uint64, limit int) (marks []Mark, err error) {
	err = x.search(ctx, func(db *db) {
		db.each("select details from marks where seq < ? order by seq limit ?", func(row *sqlite.Stmt) {
			marks = append(marks, Mark{})
			db.unpack(row, 0, &marks[len(marks)-1])
		}, before, limit)
	})
	return marks, err
}

// LastMark returns the sequence of the newest mark, or 0.
func (x *Index) LastMark(ctx context.Context) (seq uint64, err error) {
	err = x.use(ctx, x.lookups, func(db *db) { seq = uint64(db.number("select max(seq) from marks")) })
	return seq, err
}

// Expired returns up to limit runs whose retention is over by a time, oldest first.
func (x *Index) Expired(ctx context.Context, by schemas.Time, limit int) (runs []*Run, err error) {
	err = x.search(ctx, func(db *db) { runs = db.runs("expires <= +? order by expires limit ?", by, limit) })
	return runs, err
}
