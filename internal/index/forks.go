package index

import (
	"context"

	"zombiezen.com/go/sqlite"

	"github.com/stagebell/stagebell/internal/stored"
)

// Forks returns the newest of the runs that were forked from one.
func (x *Index) Forks(ctx context.Context, of stored.Original, limit int) (forks []*Run, err error) {
	err = x.use(ctx, x.lookups, func(db *db) {
		db.each(selectRun+"forks cross join runs using (born)"+withStand+"where original = +? and began = +? order by forks.born desc limit ?",
			func(row *sqlite.Stmt) { forks = append(forks, db.readRun(row)) }, of.Run, of.Started, limit)
	})
	return forks, err
}

// moveFork is the part of [batch.move] for a fork's link.
func (b *batch) moveFork(old, r *Run) {
	if old == nil && r.ForkOf != nil {
		b.run("insert or ignore into forks values (?, ?, ?)", r.ForkOf.Run, r.ForkOf.Started, r.born)
	} else if r == nil && old.ForkOf != nil {
		b.run("delete from forks where original = ? and began = ? and born = ?", old.ForkOf.Run, old.ForkOf.Started, old.born)
	}
}
