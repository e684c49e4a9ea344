package index

import (
	"context"

	"github.com/stagebell/stagebell/schemas"
)

// Oldest is when the oldest of the live runs in one state of a machine started.
type Oldest struct {
	Machine, State string
	Started        schemas.Time
}

// Oldest takes one lookup for each place where live runs stand. A state may be listed more than once.
func (x *Index) Oldest(ctx context.Context) (all []Oldest, err error) {
	err = x.search(ctx, func(db *db) {
		stands, _ := db.allowed(&Query{Filter: schemas.Filter{Live: true}})
		for id, s := range stands {
			if started := db.number("select min(started) from runs where stand = +?", id); started != 0 {
				all = append(all, Oldest{s.Machine, s.State, schemas.Time(started)})
			}
		}
	})
	return all, err
}
